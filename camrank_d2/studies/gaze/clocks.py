"""Refusing onsets that are in another unit, or on another clock, than they are taken to be.

One table may join recordings that were exported in different ways. So each observer in it is
held to narrow limits, and each of their images to limits that no real viewing passes.
"""

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ..experiment.columns import some
from ..experiment.log import Log
from ..experiment.table import changes

_PACE_MS = (35, 30_000)  # the median time from one fixation to the next
_ANY_PACE_MS = (5, 100_000)
_LATEST_START_MS = 5000  # the median first onset; later, and this is not the stimulus's clock
_ANY_START_MS = 60_000
_PROMPT_START_MS, _LAG_MS, _LAG_IMAGES = 500, 1000, 4
_RECORDING = ["source", "observer"]


def check_pace(log: Log, rows: pd.DataFrame) -> None:
    """`rows` are fixations, in time order within each viewing and eye."""
    gap = np.diff(rows["onset"], prepend=0)
    follows = ~changes(rows["viewing"].to_numpy(), rows["eye"].to_numpy())
    moves = rows[[*_RECORDING, "viewing", "image"]].assign(gap=gap)[follows & (gap > 0)]
    for keys, limits, fewest in ((_RECORDING, _PACE_MS, 1), (["viewing"], _ANY_PACE_MS, 2)):
        gaps = moves.groupby(keys)["gap"]
        pace = gaps.transform("median")
        odd = ~pace.between(*limits) & (gaps.transform("size") >= fewest)
        if odd.any():
            raise CamrankError(
                f"{_whose(log, moves[odd], keys)}: fixations would follow one another every "
                f"{pace[odd].iloc[0]:,g} ms; check --time-unit, which must hold for every row, "
                "and that the rows are fixations, not raw samples"
            )
    clash = follows & ((gap == 0) | (gap < np.roll(rows["duration"], 1) / 2))
    if clash.any():
        earlier, row = rows.iloc[clash.argmax() - 1], rows.iloc[clash.argmax()]
        raise CamrankError(
            f"{log.place(row)}: {row['observer']!r} is still in another fixation on "
            f"{row['image']!r} ({log.place(earlier)}); check the time units, or tell the two apart "
            "with --column observer=NAME, eye=NAME or trial=NAME"
        )


def check_starts(log: Log, rows: pd.DataFrame) -> None:
    """Somebody is looking somewhere at about the time that an image appears."""
    since = rows["onset"] - rows["zero"].fillna(0)
    nearest = since.abs().groupby(rows["viewing"]).idxmin()
    starts = rows.loc[nearest].assign(start=since[nearest], unknown=rows["zero"][nearest].isna())
    running = np.array([source.recording_clock for source in log.sources])[starts["source"]]
    # A start that the recording itself marks is on the fixations' own clock.
    starts = starts.assign(running=running)[starts["unknown"] | ~running]
    own = starts.groupby([*_RECORDING, "unknown"])["start"]
    usual = own.transform("median")
    late = starts["running"] | (usual.abs() > _LATEST_START_MS)
    if usual.abs().min() < _PROMPT_START_MS:  # the others show that first fixations are listed
        late |= (own.transform("min") > _LAG_MS) & (own.transform("size") >= _LAG_IMAGES)
    for keys, odd in ((_RECORDING, late), (["viewing"], starts["start"].abs() > _ANY_START_MS)):
        if odd.any():
            found = starts[odd]
            unknown = found["unknown"].iloc[0]
            raise CamrankError(
                f"{_whose(log, found, keys)}: first fixations start around "
                f"{found['start'].median():,.0f} ms, "
                + (
                    "and the table does not say when each image appeared. Pass --clock "
                    "first-fixation to count from each first fixation, or"
                    if unknown
                    else "counted from the image's onset, so the two are on different clocks. Pass"
                )
                + " --column stimulus_onset=NAME for a time on the fixations' clock (such as "
                "EyeLink's IP_START_TIME), or --clock stimulus if the times are right"
            )


def _whose(log: Log, rows: pd.DataFrame, keys: list[str]) -> str:
    return log.whose(rows) + ("" if keys is _RECORDING else f", on {some(rows['image'].unique())}")
