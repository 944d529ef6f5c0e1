"""Options of the commands that read or write a model."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="small, base, a model file, or a run's folder.")
]
Device = Annotated[str | None, typer.Option(help="cpu or cuda.  [default: a GPU if any]")]
Backbone = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The model's frozen backbone, instead of a download."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
