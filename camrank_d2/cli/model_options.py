"""Options of the commands that read or write a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ..predictor import BatchPredictor

Model = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="small, base, r50, a model file or a run's folder.")
]
Device = Annotated[str | None, typer.Option(help="cpu or cuda.  [default: a GPU if any]")]
Backbone = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The model's frozen backbone, instead of a download."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


def load_predictor(model: str, device: str | None, backbone: Path | None) -> "BatchPredictor":
    from ..predictor import BatchPredictor  # torch takes seconds

    return BatchPredictor(model, device=device, backbone=backbone)
