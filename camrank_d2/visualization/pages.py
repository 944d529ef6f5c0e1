"""What every report shares: the templates, their filters, and writing a page whole."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..utils.folders import atomic_write
from .drawing import Colour

REPORT = "report.html"


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def data_uri(kind: str, content: bytes) -> str:
    """A picture that a page holds itself. `kind` is as in "jpeg" or "svg+xml"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"css": css, "plural": plural}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, /, **context: Any) -> Iterator[bytes]:
    """A page in pieces, so that a long one is never in memory."""
    for piece in _TEMPLATES.get_template(template).generate(context):
        yield piece.encode(errors="replace")


def write_page(path: Path, template: str, /, **context: Any) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.writelines(render(template, **context))
