"""`camrank demo`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from .model_options import Overwrite


def command(
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write everything.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY VALUE]...", help="Changes to demo.yaml.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Label, train, evaluate and predict on generated scenes."""
    from ..utils.folders import new_folder

    with new_folder(output, overwrite, command="demo") as staging:
        from ..demo import run_demo

        scores = run_demo(staging, settings or [])
    figures = "  ".join(
        f"{key} {scores[key]:.3f}"
        for key in ("S", "r_MAE", "r_MAE_background", "CC")
        if key in scores
    )
    program = "camrank" if shutil.which("camrank") else Path(sys.executable).with_name("camrank")
    typer.echo(
        f"\nOn {scores['images']} unseen generated scenes, which are not photographs:\n"
        f"  {figures}\n"
        f"See the pictures in {output / 'report.html'}\n\n"
        f"For your own photos, with the shipped model:\n  {program} predict photos/ --output out"
    )
    if sys.stdout.isatty():
        typer.launch(str(output / "report.html"))
