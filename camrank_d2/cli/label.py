"""`camrank label`: gaze or reaction times in, a ranked dataset out."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ..errors import CamrankError
from .convert import AllowMissing, Folder, Images, RankMap, parse_folders, parse_rank_map

CONTEXT = {"allow_extra_args": True}  # the files after the first in `--gaze *.csv`


def command(
    context: Context,
    src: Annotated[Path, Argument(help="Photos with instances: a dataset, or what convert takes.")],
    output: Annotated[Path, Option(help="The dataset folder to write.")],
    gaze: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="Fixation tables, or folders of them.")
    ] = None,
    times: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Tables of click or reaction times, in place of gaze."),
    ] = None,
    time_limit: Annotated[
        str | None, Option(metavar="10s|none", help="With --times: when a trial timed out.")
    ] = None,
    repeats: Annotated[
        str | None,
        Option(metavar="first|all", help="With --times: which showings of an image count (first)."),
    ] = None,
    cuts_from: Annotated[
        Path | None, Option(metavar="DATASET", help="Reuse a training set's cut points.")
    ] = None,
    cuts: Annotated[
        str | None,
        Option(metavar="MS,MS,...", help="Your own cut points, such as 800,1600 or 2s,4s."),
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
    origin: Annotated[
        str | None,
        Option(
            metavar="WHERE",
            help="Where x and y are 0: top-left (the default), bottom-left, centre (y runs up), "
            "or centre-down.",
        ),
    ] = None,
    units: Annotated[
        str | None,
        Option(
            metavar="OF_XY",
            help="pixels, fractions (0 to 1 across the screen), or PsychoPy's height or norm.",
        ),
    ] = None,
    trust_positions: Annotated[
        bool,
        Option("--trust-positions", help="Go on even if another geometry fits the objects better."),
    ] = False,
    leave_out: Annotated[
        list[str] | None, Option(metavar="NAME", help="An observer to leave out. Repeat for each.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The column that holds observer, image, x, y, trial, stimulus_onset, left, top, "
            "width or height; for gaze, onset, duration, eye, event or fixation; for times, time, "
            "instance, correct or timed_out. Repeat for each.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Read only the rows with this value. May be repeated."),
    ] = None,
    time_unit: Annotated[
        str | None, Option(metavar="s|ms|us|ns", help="The unit of the onsets or times.")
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
    folder: Folder = None,
    rank_map: RankMap = None,
    instances_from_masks: Annotated[
        bool, Option("--instances-from-masks", help="Guess instances where there is only a mask.")
    ] = False,
    allow_missing: AllowMissing = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
) -> None:
    """Rank objects by how long people took to find them, from their gaze or reaction times."""
    from ..datasets.readers import SourceOptions
    from ..studies.experiment import Display, LogOptions
    from ..studies.experiment.sheets import SUFFIXES
    from ..studies.gaze import label_dataset
    from ..studies.report import write_label_report
    from ..studies.times import label_times
    from ..visualization.pages import REPORT

    if bool(gaze) == bool(times):
        raise CamrankError("give either --gaze FILE... or --times FILE...")
    if src.suffix.lower() in SUFFIXES and src.is_file():
        raise CamrankError(f"{src} is a table; name the photos first: label SRC --gaze FILE...")
    misplaced: dict[str, object] = {"--time-limit": time_limit, "--repeats": repeats}
    if times:
        misplaced = {
            "--first-fixation": first_fixation,
            "--sigma": sigma,
            "--eye": eye != "both",
            "--everyone-saw-all": everyone_saw_all,
            f"--clock {clock}": clock not in (None, "stimulus"),
        }
    for flag in filter(misplaced.__getitem__, misplaced):
        raise CamrankError(f"{flag} goes with {'--gaze' if times else '--times'}; leave it out")

    files = [*(gaze or times or ()), *map(Path, context.args)]
    shared: dict[str, Any] = {
        "cuts_from": cuts_from,
        "cuts_ms": None if cuts is None else _parse_cuts(cuts),
        "num_ranks": num_ranks,
        "tolerance": tolerance,
        "display": Display.parse(placement, screen, origin, units),
        "options": LogOptions(
            columns=_parse_columns(column or []),
            where=_parse_where(where or []),
            time_unit=time_unit,
            clock=clock,
            eye=eye,
            decimal=decimal,
            encoding=encoding,
            everyone_saw_all=everyone_saw_all,
            leave_out=leave_out or (),
            trust_positions=trust_positions,
            repeats=repeats,
        ),
        "source_options": SourceOptions(
            images, parse_rank_map(rank_map), None, allow_missing, folders=parse_folders(folder)
        ),
        "instances_from_masks": instances_from_masks,
        "report": write_label_report,
        "overwrite": overwrite,
    }
    if times:
        summary = label_times(src, files, output, limit_ms=_parse_limit(time_limit), **shared)
    else:
        first = first_fixation or None
        summary = label_dataset(src, files, output, first_fixation=first, sigma=sigma, **shared)
    advice = "See" if times else "Check that gaze lands on the objects:"
    print(f"{summary}\nWrote {output}. {advice} {output / REPORT}")


def _ms(text: str) -> float:
    """800, 800ms or 0.8s."""
    if text.endswith("s") and not text.endswith("ms"):
        return round(1000 * float(text[:-1]), 6)
    return float(text.removesuffix("ms"))


def _parse_cuts(text: str) -> list[float]:
    try:
        return [_ms(cut) for cut in re.findall(r"[^,;\s]+(?: m?s\b)?", text)]
    except ValueError:
        raise CamrankError(f"--cuts {text}: give times such as 800,1600 in ms, or 2s,4s") from None


def _parse_limit(text: str | None) -> float | None:
    if text is None:
        return None
    if text.lower() == "none":
        return math.inf
    if not re.fullmatch(r"\d+(\.\d+)? ?m?s", text):
        raise CamrankError(f"--time-limit {text}: give it with its unit, as in 10s or 10000ms")
    return _ms(text)


def _parse_where(given: list[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise CamrankError(f"--where {pair}: give COLUMN=VALUE, such as task=search")
        where.setdefault(name, []).append(value)
    return where


def _parse_columns(given: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in (pair for text in given for pair in re.split(r",(?=\s*\w+=)", text)):
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise CamrankError(f"--column {pair}: give ROLE=NAME, such as image=page_name")
        role = role.lower().removesuffix("_ms")
        role = "time" if role == "rt" else role
        if columns.setdefault(role, name) != name:
            raise CamrankError(f"--column names two columns for {role}")
    return columns
