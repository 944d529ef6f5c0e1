"""`camrank label`: an eye-tracker study in, a ranked dataset out."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ..errors import CamrankError
from .convert import AllowMissing, Images, RankMap, parse_rank_map

CONTEXT = {"allow_extra_args": True}  # the files after the first in `--gaze *.csv`


def command(
    context: Context,
    src: Annotated[Path, Argument(help="Photos with instances: a dataset, or what convert takes.")],
    gaze: Annotated[
        list[Path], Option(metavar="FILE...", help="Fixation tables, or folders of them.")
    ],
    output: Annotated[Path, Option(help="The dataset folder to write.")],
    cuts_from: Annotated[
        Path | None, Option(metavar="DATASET", help="Reuse a training set's cut points.")
    ] = None,
    cuts: Annotated[
        str | None, Option(metavar="MS,MS,...", help="Your own cut points, such as 800,1600.")
    ] = None,
    num_ranks: Annotated[int | None, Option(help="How many ranks to make (3).")] = None,
    first_fixation: Annotated[
        bool,
        Option("--first-fixation", help="Time an object by its first fixation, not the median."),
    ] = False,
    tolerance: Annotated[
        float | None, Option(help="Image pixels around an object that count as on it (0).")
    ] = None,
    sigma: Annotated[
        float | None, Option(help="The fixation map's blur in pixels (3% of the longer side).")
    ] = None,
    screen: Annotated[str | None, Option(metavar="WxH", help="The screen in pixels.")] = None,
    placement: Annotated[
        str | None,
        Option(
            metavar="HOW",
            help="How images were shown: centred, fit, shrink, stretch, WxH or WxH+X+Y. "
            "Or image, if x and y are image pixels.",
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The column that holds observer, image, x, y, onset, duration, stimulus_onset, "
            "trial, eye, event, fixation, left, top, width or height. Repeat for each.",
        ),
    ] = None,
    time_unit: Annotated[
        str | None, Option(metavar="s|ms|us|ns", help="The unit of the onsets.")
    ] = None,
    clock: Annotated[
        str | None,
        Option(
            metavar="FROM",
            help="Where the files do not say when images appeared: stimulus (onsets count from "
            "it), first-fixation (count from that), or durations (add them up).",
        ),
    ] = None,
    eye: Annotated[
        str, Option(metavar="both|left|right", help="Which to use where two are listed.")
    ] = "both",
    everyone_saw_all: Annotated[
        bool,
        Option("--everyone-saw-all", help="An observer with no row for an image found nothing."),
    ] = False,
    decimal: Annotated[
        str | None, Option(metavar="point|comma", help="The decimal mark, if it is in doubt.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="Of text files that are not Unicode, such as cp1252.")
    ] = None,
    images: Images = None,
    rank_map: RankMap = None,
    allow_missing: AllowMissing = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
) -> None:
    """Rank objects by how long an eye-tracker study's observers took to find them."""
    from ..labels.gaze import Display, LogOptions, label_dataset
    from ..labels.gaze.sheets import SUFFIXES
    from ..labels.readers import SourceOptions
    from ..report.label import REPORT, write_label_report

    if src.suffix.lower() in SUFFIXES and src.is_file():
        raise CamrankError(f"{src} is a table; name the photos first: label SRC --gaze FILE...")
    summary = label_dataset(
        src,
        [*gaze, *map(Path, context.args)],
        output,
        cuts_from=cuts_from,
        cuts_ms=None if cuts is None else _parse_cuts(cuts),
        num_ranks=num_ranks,
        first_fixation=first_fixation or None,
        tolerance=tolerance,
        sigma=sigma,
        display=Display.parse(placement, screen),
        options=LogOptions(
            _parse_columns(column or []), time_unit, clock, eye, decimal, encoding, everyone_saw_all
        ),
        source_options=SourceOptions(images, parse_rank_map(rank_map), None, allow_missing),
        report=write_label_report,
        overwrite=overwrite,
    )
    print(f"{summary}\nWrote {output}. Check that gaze lands on the objects: {output / REPORT}")


def _parse_cuts(text: str) -> list[float]:
    try:
        return [float(cut.removesuffix("ms")) for cut in re.findall(r"[^,;\s]+", text)]
    except ValueError:
        raise CamrankError(f"--cuts {text}: give delays in ms, such as 800,1600") from None


def _parse_columns(given: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in (pair for text in given for pair in re.split(r",(?=\s*\w+=)", text)):
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise CamrankError(f"--column {pair}: give ROLE=NAME, such as image=page_name")
        role = role.lower().removesuffix("_ms")
        if columns.setdefault(role, name) != name:
            raise CamrankError(f"--column names two columns for {role}")
    return columns
