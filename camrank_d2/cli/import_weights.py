"""`camrank import-weights`."""

from pathlib import Path
from typing import Annotated

import typer

from .model_options import Overwrite


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="LSR's checkpoint, or CANet's two.")
    ],
    output: Annotated[Path, typer.Option(metavar="MODEL", help="The .safetensors file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Turn a paper's released checkpoint into a model."""
    from ..utils.folders import claim_file

    claim_file(output, overwrite, files, mark=b"an imported ")

    from ..checkpoint.model_file import save_model
    from ..checkpoint.released import import_released

    save_model(output, *import_released(files))
    typer.echo(f"Wrote {output}. Use it with `camrank predict --model`.")
