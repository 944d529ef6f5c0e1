"""The server of `camrank review`. Only a page at its secret address on this machine can use it."""

import asyncio
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Event, Thread
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
)
from starlette.routing import Mount, Route

from ..errors import CamrankError
from ..results.previews import jpeg
from ..visualization.drawing import shrink
from .review import Review

HOST = "127.0.0.1"
_LONGEST_SIDE = 8192  # of an original, as it is sent
_PUBLISH_AFTER_S, _RETRY_AFTER_S = 1.0, 30.0
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(review: Review, port: int, announce: Callable[[str], None]) -> None:
    """Run until Ctrl-C. `announce` is given the page's address, once it can be opened."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise CamrankError(f"cannot use port {port} ({error.strerror}); leave --port out") from None
    secret = secrets.token_urlsafe(12)  # other users of this machine can reach the port too
    config = uvicorn.Config(
        create_app(review, secret), log_level="warning", ws="none", timeout_graceful_shutdown=5
    )
    stopped = Event()
    Thread(target=_keep_publishing, args=(review, stopped), daemon=True).start()
    # Uvicorn raises the signal again once it has stopped, and the tables are still to be written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{secret}/")
        uvicorn.Server(config).run([listener])
    stopped.set()
    review.publish()


def _keep_publishing(review: Review, stopped: Event) -> None:
    wait = _PUBLISH_AFTER_S
    while not stopped.wait(wait):
        start = time.monotonic()
        try:
            review.publish()
        except (CamrankError, OSError) as error:  # as when a spreadsheet holds a table open
            print(f"warning: the tables are not up to date: {error}", file=sys.stderr)
            wait = _RETRY_AFTER_S
        else:  # a large folder takes seconds, which must not slow the review
            wait = _PUBLISH_AFTER_S + 10 * (time.monotonic() - start)


def create_app(review: Review, secret: str) -> Starlette:
    deciding, decoding = asyncio.Lock(), asyncio.Lock()
    actions = {
        action.__name__: action
        for action in (review.decide, review.dismiss, review.restore, review.rename, review.undo)
    }

    def perform(name: str, body: Mapping[str, Any]) -> Response:
        since, reply = int(body["since"]), dict[str, Any]()
        try:
            if name != "changes":
                actions[name](body)
        except (CamrankError, OSError) as error:
            reply["error"] = str(error)
        reply |= review.state(since)
        return JSONResponse(reply, 409 if "error" in reply else 200)

    async def act(request: Request) -> Response:
        try:
            body = await request.json()
            async with deciding:
                return await run_in_threadpool(perform, request.path_params["action"], body)
        except (ValueError, LookupError, TypeError) as error:
            return JSONResponse({"error": f"The request makes no sense ({error!r})."}, 400)

    def original(number: int) -> Response:
        photo = shrink(review.original(review.entry(number)), _LONGEST_SIDE)
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(jpeg(photo, 92), headers=headers, media_type="image/jpeg")

    async def file(request: Request) -> Response:
        kind, number = request.path_params["kind"], request.path_params["number"]
        try:
            if kind != "original":
                return FileResponse(review.file(kind, number))
            async with decoding:  # one at a time, as a photo can be huge
                return await run_in_threadpool(original, number)
        except (CamrankError, OSError, IndexError) as error:
            return PlainTextResponse(str(error), 404)

    routes = [
        Route("/", lambda _: HTMLResponse(review.page)),
        Route("/files/{kind}/{number:int}", file),
        Route("/{action}", act, methods=["POST"]),
    ]
    elsewhere = PlainTextResponse("Open the whole address that `camrank review` printed.", 404)
    return Starlette(
        routes=[Mount(f"/{secret}", routes=routes)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=_only_our_page)],
        exception_handlers={404: lambda *_: elsewhere},
    )


async def _only_our_page(request: Request, proceed: RequestResponseEndpoint) -> Response:
    """Another site can point its own name at this machine, or send requests from its page."""
    host = request.headers.get("host", "")
    if (
        host.partition(":")[0] not in (HOST, "localhost")
        or request.headers.get("origin") not in (None, f"http://{host}")
        or request.headers.get("sec-fetch-site") not in (None, "none", "same-origin")
    ):
        return PlainTextResponse("Paste the address that `camrank review` printed.", 403)
    response = await proceed(request)
    response.headers.update(_HEADERS)
    return response
