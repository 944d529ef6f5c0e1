"""From logged rows to fixations: each once, timed from stimulus onset, first showing only."""

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ..experiment.log import Log
from ..experiment.options import LogOptions
from ..experiment.table import changes, last_number
from .clocks import check_pace, check_starts
from .logs import BOTH, LEFT, RIGHT

_SAMPLE_GAP_MS = 35  # rows this close at one position are samples; the slowest trackers are 30 Hz
_EYE_GAP_MS = 50  # without durations, how far apart two eyes may start one fixation


def tidy_fixations(
    log: Log, rows: pd.DataFrame, options: LogOptions, notes: list[str]
) -> pd.DataFrame:
    """The rows that are fixations, in time order within each `viewing`.

    The rows need a `viewing` column, which numbers the pairs of observer and image.
    """
    rows = _first_showings(rows, notes)
    rows = rows[rows["x"].notna()]
    if rows.empty:
        raise CamrankError(f"{log.sources[0].name} has no fixation on any of the images")
    if options.clock == "durations":
        keys = ["viewing", "eye", "x", "y", "duration"]
        rows = rows[changes(*_columns(rows, *keys))].drop_duplicates(
            [*keys, "line"]
        )  # a copied file
        elapsed = rows.groupby(["viewing", "eye"])["duration"].cumsum() - rows["duration"]
        rows = rows.assign(onset=elapsed, zero=0.0)
    rows = _without_repeats(rows.sort_values(["viewing", "eye", "onset"], kind="stable"))
    check_pace(log, rows)
    rows = _one_gaze(rows, options.eye, notes)
    return _from_stimulus_onset(log, rows, options.clock, notes)


def _columns(rows: pd.DataFrame, *names: str) -> list[np.ndarray]:
    return [rows[name].to_numpy() for name in names]


def _first_showings(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Somebody who has seen an image knows where to look, so later showings say nothing."""
    trial = rows["trial"].to_numpy()
    keys = pd.DataFrame(
        {
            "viewing": rows["viewing"].to_numpy(),
            "bare": (trial == "") & rows["x"].isna().to_numpy(),  # says only that it was seen
            # Without trial numbers, a viewing may go on in the next file.
            "source": np.where(trial == "", 0, rows["source"]),
            "number": last_number(trial),
            "zero": rows["zero"].to_numpy(),
            "trial": pd.factorize(trial)[0],
        }
    )
    keys["zero"] = keys["zero"].fillna(np.inf)
    showing = keys.groupby(list(keys)).ngroup()
    first = showing.groupby(keys["viewing"]).transform("min")
    later = (showing != first).to_numpy()
    if repeats := showing[later & rows["x"].notna().to_numpy()].nunique():
        notes.append(f"{repeats:,} repeat showings of an image to an observer are left out.")
    return rows[~later]


def _without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Exports list a fixation again for each of its samples, and for each area that it hits."""
    viewing, eye, x, y, onset, index = _columns(
        rows, "viewing", "eye", "x", "y", "onset", "fixation"
    )
    same_place = ~changes(x, y) & (np.diff(onset, prepend=0) <= _SAMPLE_GAP_MS)
    repeats = ~changes(viewing, eye, index) & ((index != "") | same_place)
    repeats |= ~changes(viewing, eye, x, y, onset)
    if (repeats & changes(x, y)).any():  # samples with positions of their own
        centres = rows[["x", "y"]].groupby(np.cumsum(~repeats)).transform("mean")
        rows = rows.assign(x=centres["x"], y=centres["y"])
    return rows[~repeats]


def _one_gaze(rows: pd.DataFrame, choice: str, notes: list[str]) -> pd.DataFrame:
    """Take the chosen eye where it was tracked. Otherwise fixations that two eyes share are one."""
    if rows["eye"].nunique() == 1:
        return rows
    preferred = rows["eye"] == {"left": LEFT, "right": RIGHT, "both": BOTH}[choice]
    rows = rows[preferred | ~preferred.groupby(rows["viewing"]).transform("any")]
    rows = rows.sort_values(["viewing", "onset"], kind="stable")
    viewing, eye, onset, duration = _columns(rows, "viewing", "eye", "onset", "duration")
    reach = np.nan_to_num(np.roll(duration, 1) - 1, nan=_EYE_GAP_MS).clip(0)
    overlaps = ~changes(viewing) & changes(eye) & (np.diff(onset, prepend=0) <= reach)
    # In a chain of overlaps, pair the first with the second, the third with the fourth.
    position = np.arange(len(rows))
    second = (position - np.maximum.accumulate(np.where(overlaps, 0, position))) % 2 == 1
    if not second.any():
        return rows
    notes.append(f"{second.sum():,} fixations listed for each eye count once, at their midpoint.")
    points = rows[["x", "y"]].to_numpy(copy=True)
    first = np.roll(second, -1)
    points[first] = (points[first] + points[second]) / 2
    return rows.assign(x=points[:, 0], y=points[:, 1])[~second]


def _from_stimulus_onset(
    log: Log, rows: pd.DataFrame, clock: str | None, notes: list[str]
) -> pd.DataFrame:
    first = rows.groupby("viewing")["onset"].transform("min")
    zero = rows["zero"].fillna(first if clock == "first-fixation" else 0)
    if clock is None:
        check_starts(log, rows)
    onset = (rows["onset"] - zero).round(3)
    before = (onset < 0) & ~(onset + rows["duration"] > 0)
    if before.all():
        raise CamrankError(f"{log.whose(rows)}: every fixation ends before its image appears")
    if before.any():
        notes.append(f"{before.sum():,} fixations from before the image appeared are left out.")
    return rows.assign(onset=onset.clip(lower=0))[~before]
