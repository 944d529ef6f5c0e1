"""`camrank compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .model_options import Backbone, Device, Model, Overwrite, load_predictor


def command(
    targets: Annotated[
        list[Path],
        typer.Argument(
            metavar="TARGET...", help="Cut-outs with a transparent background, or folders of them."
        ),
    ],
    grounds: Annotated[Path, typer.Option(metavar="DIR", help="Photos with no target in them.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")],
    size: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Give each target the area of a square this share of the ground's width.  "
            "[default: 0.05]",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        typer.Option(min=0, help="Or keep their own sizes: ground pixels to a cut-out's pixel."),
    ] = None,
    places: Annotated[int, typer.Option(min=5, max=1000, help="How many on each ground.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Of the places and angles.")] = 0,
    model: Model = "small",
    device: Device = None,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Lay each cut-out on every ground, and say which would take people longest to find."""
    from ..rating.compare import compare
    from ..rating.placement import Sizing

    if size is not None and scale is not None:
        raise CamrankError("--size and --scale both set the targets' size; choose one")
    sizing = Sizing(scale=scale) if size is None else Sizing(size)
    load = partial(load_predictor, model, device, backbone)
    verdict = compare(load, targets, grounds, output, sizing, places, seed, overwrite)
    typer.echo(f"{verdict}\nOpen {output / 'report.html'}")
