"""Who saw what. Somebody whom the tracker lost did not miss the objects: nothing is known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..experiment.columns import some
from ..experiment.observers import copied, without_named
from ..experiment.options import LogOptions

_LOST_CODE = 9999  # some programs write x = y = 0, -1 or a huge number when they lose the eye
_FEWEST_ROWS = 3  # fewer rows with no gaze say only that the observer made no fixation


def tracked(
    rows: pd.DataFrame, options: LogOptions, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that count, and the pairs of `sample` and `observer` that do."""
    rows = without_named(rows, options.leave_out)
    left_out = _untracked(rows, notes)
    left_out[~left_out] = copied(rows[~left_out], ("x", "y", "onset"), notes)
    pair = ["sample", "observer"]
    unknown = pd.MultiIndex.from_frame(rows.loc[left_out, pair])
    rows = rows[~left_out] if left_out.any() else rows
    seen = rows[pair].drop_duplicates()
    if options.everyone_saw_all:
        everyone = pd.MultiIndex.from_product([seen[name].unique() for name in pair], names=pair)
        seen = everyone[~everyone.isin(unknown)].to_frame(index=False)
    return rows, seen


def _untracked(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """(N,) bool: the rows of observers with no gaze, and of images on which they were lost."""
    x, y = rows["x"], rows["y"]
    person, names = pd.factorize(rows["observer"].to_numpy())
    gaze = x.notna() & ~((x == y) & ((x <= 0) | (x >= _LOST_CODE)))
    signs = pd.DataFrame({"gaze": gaze, "timed": rows["timed"]})
    viewings = signs.groupby([person, rows["sample"].to_numpy()])
    lost = viewings["timed"].transform("any") & ~viewings["gaze"].transform("any")
    lost &= rows["sample"].where(lost).groupby(person).transform("nunique") > 1
    blind = ~gaze.groupby(person).transform("any")
    never = blind & (lost | (gaze.groupby(person).transform("size") >= _FEWEST_ROWS))

    def note(text: str, chosen: Sequence[bool]) -> None:
        if len(named := names[np.unique(person[chosen])]):
            notes.append(f"{text}: {some(named, 12)}")

    note("Observers who were never tracked are left out", never)
    note("Observers are left out of the images on which the tracker lost them", lost & ~never)
    note("Observers who made no fixation count as having found nothing", blind & ~never)
    return (never | lost).to_numpy(copy=True)
