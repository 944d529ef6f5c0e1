"""Tobii's exports: a row for each sample, on the recording's clock; or for each fixation."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from ..experiment.table import Table, changes, recode

_OUT_OF_ORDER_MS = 1000  # rows from different sensors may be a little out of step
_STARTS = ("stimulusstart", "imagestart")  # Pro Lab's events, and Studio's


def first_samples(
    rows: Iterable[tuple[int, Sequence[str]]], time_column: int
) -> Iterator[tuple[int, Sequence[str]]]:
    """Drop rows that repeat the one above in all but time, so memory follows the fixations."""
    last = None
    for line, cells in rows:
        rest = (cells[:time_column], cells[time_column + 1 :])
        if rest != last:
            yield line, cells
        last = rest


def showings(table: Table, time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's image, showing and stimulus onset, all (N,).

    A showing starts at its start event or, without events, at its first sample. An export
    cut down to fixations has neither, and gets NaN.
    """
    image, message = table.text("image"), table.text("message", lower=True)
    new_recording = changes(table.text("observer"), table.text("recording"))
    table.refuse(
        (np.diff(time, prepend=0) < -_OUT_OF_ORDER_MS) & ~new_recording,
        "time runs backwards; keep the export's row order and its Recording name column",
    )
    is_start = recode(message, lambda text: text.endswith(_STARTS)).astype(bool)
    from_tracker = recode(table.text("sensor", lower=True), lambda s: s in ("", "eye tracker"))
    is_sample = (message == "") & from_tracker.astype(bool)
    # An event's row may leave the stimulus blank in the middle of a showing.
    rows = np.flatnonzero(is_sample | (image != ""))
    if not len(rows):
        return image, np.zeros(len(table), int), np.full(len(table), np.nan)
    marker = np.maximum.accumulate(np.where(is_start | new_recording, np.arange(len(table)), 0))
    begins = changes(image[rows], marker[rows])
    first = rows[begins]

    named = image[first] != ""
    marked = np.zeros(len(first), bool)
    if named.any():  # an event times only the first showing that follows it
        marked[named] = changes(marker[first[named]]) & is_start[marker[first[named]]]
    every_sample = np.isnan(table.numbers("x")[is_sample]).any() or (
        "event" in table and (table.text("event", lower=True)[is_sample] != "fixation").any()
    )
    onset = np.where(marked, time[marker[first]], time[first] if every_sample else np.nan)

    showing, zero = np.zeros(len(table), int), np.full(len(table), np.nan)
    showing[rows] = np.cumsum(begins)
    zero[rows] = onset[showing[rows] - 1]
    return image, showing, zero


def intervals(table: Table, needs_onsets: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's image and showing, both (N,), in Pro Lab's metrics export.

    Times count from the start of an interval of a time of interest. One that spans several images,
    such as Entire Recording, does not time them, and yields to those that show only one.
    """
    roles = ("observer", "recording", "period", "trial", "image")
    keys = pd.DataFrame({role: table.text(role) for role in roles})
    interval = keys.groupby(list(roles[:4]), sort=False)
    named = keys["image"].where(keys["image"] != "")
    spans = named.groupby(interval.ngroup()).transform("nunique") > 1
    replaced = spans & ~spans.groupby([keys["observer"], keys["image"]]).transform("all")
    table.refuse(
        (spans & ~replaced & named.notna() & needs_onsets).to_numpy(),
        "its interval shows several images, so their onsets are unknown. Export each image's own "
        "time of interest, or pass --clock first-fixation",
    )
    showing = interval.ngroup().to_numpy()
    return np.where(replaced, "", table.text("image")), recode(showing, str)
