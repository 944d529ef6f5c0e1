"""`camrank rate`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .convert import Images, RankMap, parse_rank_map
from .model_options import Backbone, Device, Model, Overwrite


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
    images: Images = None,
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
    from ..inference.startup import quick_imports
    from ..io.findings import Findings
    from ..io.folders import check_folder, new_folder
    from ..io.images import read_photo
    from ..io.progress import track
    from ..labels.readers import SourceOptions
    from ..labels.targets import read_targets
    from ..report.ratings import RatedPhoto, write_ratings

    if not gabrat_sigma >= 1:
        raise typer.BadParameter("--gabrat-sigma must be a number")
    inputs, findings = [src, *(outline or ()), *filter(None, [images])], Findings()
    check_folder(output, overwrite, inputs, command="rate")
    with tempfile.TemporaryDirectory() as scratch:
        options = SourceOptions(
            images,
            parse_rank_map(rank_map),
            allow_missing=True,
            resize_labels=resize_labels,
            as_targets=True,
            scratch=Path(scratch),
        )
        given = read_targets(src, options, findings, outline or (), [*map(_box, box or ())])
        photos = [photo for photo in given if photo.targets]
        if not photos:
            findings.raise_faults()
            raise CamrankError(f"{src} outlines no target; give masks, boxes, COCO or ImageJ ROIs")
        with quick_imports():
            from ..inference.predictor import Predictor
            from ..inference.rater import rate, timer_of

        predictor = Predictor(model, device=device, backbone=backbone)
        cuts = timer_of(predictor).cuts.tolist()

        def rated() -> Iterator[RatedPhoto]:
            for one in track(photos, "Rating"):
                try:
                    pixels = read_photo(one.photo)
                    yield RatedPhoto(
                        one, pixels, rate(predictor, pixels, one.targets, gabrat_sigma)
                    )
                except (CamrankError, OSError) as error:
                    yield RatedPhoto(one, error=str(error))

        inputs += [one.photo for one in photos]
        with new_folder(output, overwrite, inputs, command="rate") as folder:
            errors = write_ratings(
                folder, rated(), predictor.about, cuts, gabrat_sigma, findings.faults
            )
    for error in (*findings.faults, *errors):
        typer.echo(f"error: {error}", err=True)
    count = sum(len(one.targets) for one in photos)
    typer.echo(f"Rated {count - len(errors)} of {count} targets. Open {output / 'report.html'}")
    raise typer.Exit(1 if errors or findings.faults else 0)


def _box(text: str) -> tuple[float, float, float, float]:
    try:
        x0, y0, x1, y1 = map(float, text.replace(",", " ").split())
    except ValueError:
        raise CamrankError(f"--box takes two corners, as in 40,60,120,150; not {text}") from None
    return x0, y0, x1, y1
