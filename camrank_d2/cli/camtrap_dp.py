"""`camrank camtrap-dp`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .model_options import Overwrite


class Design(str, Enum):
    simpleRandom = "simpleRandom"
    systematicRandom = "systematicRandom"
    clusteredRandom = "clusteredRandom"
    experimental = "experimental"
    targeted = "targeted"
    opportunistic = "opportunistic"


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `camrank predict`.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the package.")],
    title: Annotated[str, typer.Option(help="The project's title.")],
    contact: Annotated[str, typer.Option(metavar="NAME", help="Whom to ask about the data.")],
    design: Annotated[Design, typer.Option(help="How the cameras' places were chosen.")],
    sites: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Each camera's folder, latitude and longitude."),
    ] = None,
    utc_offset: Annotated[
        float | None,
        typer.Option(min=-14, max=14, metavar="HOURS", help="Of clocks that do not say theirs."),
    ] = None,
    time_lapse: Annotated[
        bool, typer.Option("--time-lapse", help="A timer set the cameras off, and not movement.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export a survey, with your decisions, as a Camtrap DP data package."""
    from ..io.predictions import PredictionFolder
    from ..survey.camtrap_dp import Project, write_package
    from ..survey.sites import read_sites
    from ..utils.folders import new_folder

    results, listed = PredictionFolder(folder), read_sites(sites) if sites else []
    method = "timeLapse" if time_lapse else "activityDetection"
    project = Project(title, contact, design.value, method)
    with new_folder(output, overwrite, [folder], command="camtrap-dp") as staging:
        timeless = write_package(results, staging, listed, utc_offset, project)
    typer.echo(f"Wrote {output / 'datapackage.json'}. It holds each camera's exact position.")
    if timeless:
        raise CamrankError(
            f"files without a time are not in the package: {len(timeless):,}, such as "
            f"{timeless[0]}. Give them a time in their EXIF, and predict with --resume"
        )
