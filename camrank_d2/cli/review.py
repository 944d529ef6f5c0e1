"""`camrank review`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .model_options import Backbone

if TYPE_CHECKING:
    from ..predictor import BatchPredictor


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `camrank predict`.")],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the photos are, if they have moved.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="It outlines and ranks your boxes.  [default: base if it made DIR, else small]",
        ),
    ] = None,
    backbone: Backbone = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    launch: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser.")] = True,
) -> None:
    """Check and correct a model's results in the browser."""
    from ..io.decisions import Decisions
    from ..io.predictions import PredictionFolder
    from ..survey.review import Review
    from ..survey.server import serve
    from ..utils.folders import locked

    about = PredictionFolder(folder).about  # any other folder is refused before it is locked

    @cache  # most photos need no box, so the review does not wait for torch
    def predictor() -> "BatchPredictor":
        from ..predictor import BatchPredictor

        return BatchPredictor(
            model or ("base" if about.name == "base" else "small"), backbone=backbone
        )

    def announce(address: str) -> None:
        typer.echo(f"Reviewing at {address}\nPress Ctrl-C here when you have finished.")
        if launch:
            typer.launch(address)

    with locked(folder):
        typer.echo(f"Reading {folder}", err=True)
        review = Review(
            folder,
            lambda *box: predictor().outline(*box),
            images,
            lambda *mask: predictor().rank(*mask),
        )
        serve(review, port, announce)
    decisions = list(map(Decisions(folder).of, review.entries))
    checked = sum(decision.checked for decision in decisions if decision)
    typer.echo(f"\n{checked:,} of {len(decisions):,} photos are checked.")
    if checked:
        typer.echo(f"The tables in {folder} show your decisions.")
