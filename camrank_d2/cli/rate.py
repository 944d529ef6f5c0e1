"""`camrank rate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import CamrankError
from .convert import Folder, Images, RankMap, parse_folders, parse_rank_map
from .model_options import Backbone, Device, Model, Overwrite, load_predictor


def command(
    src: Annotated[
        Path,
        typer.Argument(
            help="A dataset, what `convert` takes, photos with ImageJ ROIs, or one photo."
        ),
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")],
    box: Annotated[
        list[str] | None,
        typer.Option(metavar="X0,Y0,X1,Y1", help="A target in one photo. May be repeated."),
    ] = None,
    outline: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A mask, .roi or RoiSet.zip for one photo."),
    ] = None,
    roi_frame: Annotated[
        Literal["shown", "stored"] | None,
        typer.Option(help="Whether ROIs were drawn on photos turned by their EXIF, or unturned."),
    ] = None,
    images: Images = None,
    folder: Folder = None,
    rank_map: RankMap = None,
    resize_labels: Annotated[
        bool, typer.Option("--resize-labels", help="Scale label images to their photos.")
    ] = False,
    gabrat_sigma: Annotated[
        float, typer.Option(min=1, max=50, help="The scale of GabRat's filters, in pixels.")
    ] = 3.0,
    model: Model = "small",
    device: Device = None,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Say how long people would take to find the targets that you have outlined, and why."""
    from ..datasets.readers import SourceOptions
    from ..rating.run import rate_photos

    if not gabrat_sigma >= 1:
        raise typer.BadParameter("--gabrat-sigma must be a number")
    options = SourceOptions(
        images,
        parse_rank_map(rank_map),
        allow_missing=True,
        resize_labels=resize_labels,
        folders=parse_folders(folder),
        as_targets=True,
    )
    load, boxes = partial(load_predictor, model, device, backbone), [*map(_box, box or ())]
    count, faults, errors = rate_photos(
        load, src, options, outline or [], boxes, output, gabrat_sigma, overwrite, roi_frame
    )
    for error in (*faults, *errors):
        typer.echo(f"error: {error}", err=True)
    typer.echo(f"Rated {count - len(errors)} of {count} targets. Open {output / 'report.html'}")
    raise typer.Exit(1 if errors or faults else 0)


def _box(text: str) -> tuple[float, float, float, float]:
    try:
        x0, y0, x1, y1 = map(float, text.replace(",", " ").split())
    except ValueError:
        raise CamrankError(f"--box takes two corners, as in 40,60,120,150; not {text}") from None
    return x0, y0, x1, y1
