"""Refusing times in another unit or on another clock, and settling when trials timed out."""

import math

import pandas as pd

from ...errors import CamrankError
from ..experiment.log import Log

_USUAL_MS = (100, 300_000)  # an observer's median time
_RISING_TRIALS, _RISING_TO_MS = 6, 30_000
_FRAMES_MS = 50  # a trial that runs out ends a few frames after its limit
_FEWEST_TIED = 3


def check_times(log: Log, rows: pd.DataFrame, clock: str | None) -> None:
    """`rows` are in the files' order."""
    longest = rows["time"] == rows["time"].max()  # if shared, it may be a code such as 99999
    rows = rows[~rows["timed_out"] & ~(longest & (1 < longest.sum() < len(rows)))]
    keys = [rows["source"], rows["observer"]]
    own = rows["time"].groupby(keys)
    rising = (own.diff().fillna(1) > 0).groupby(keys).transform("all")
    running = rising & (own.transform("size") >= _RISING_TRIALS)
    running &= own.transform("max") > _RISING_TO_MS
    if clock is None and running.any():
        raise CamrankError(
            f"{log.whose(rows[running])}: every time is later than the one before, as on the "
            "experiment's clock. Name the column of reaction times with --column time=NAME, or add "
            "--column stimulus_onset=NAME, or pass --clock stimulus if the times are right"
        )
    usual = own.transform("median")
    if (odd := ~usual.between(*_USUAL_MS)).any():
        raise CamrankError(
            f"{log.whose(rows[odd])}: the median time would be {usual[odd].iloc[0] / 1000:,g} s. "
            "Check --time-unit, which must hold for every row, and --column time=NAME"
        )


def with_limit(log: Log, rows: pd.DataFrame, limit_ms: float | None) -> pd.DataFrame:
    """The rows with a `time` for every time-out. `limit_ms` is infinite if trials had no limit."""
    if limit_ms is None:
        _check_pile(log, rows[~rows["timed_out"] & ~rows["wrong"]])
    limit_ms = limit_ms or math.inf
    if math.isinf(limit_ms) and rows["time"].isna().any():
        raise CamrankError(
            f"{log.place(rows[rows['time'].isna()].iloc[0])} has no response time. If the trial "
            "timed out, say after how long, as in --time-limit 10s; if not, remove the row"
        )
    time = rows["time"].fillna(limit_ms)
    return rows.assign(
        time=time.clip(upper=limit_ms), timed_out=rows["timed_out"] | (time >= limit_ms)
    )


def _check_pile(log: Log, rows: pd.DataFrame) -> None:
    """Many programs write the limit, or a code, as the time of a trial that ran out."""
    time = rows["time"]
    gap = time.max() - time
    tied, others = (gap <= _FRAMES_MS).sum(), time[gap > _FRAMES_MS]
    nearby = gap.between(_FRAMES_MS, 6 * _FRAMES_MS, "right").sum()
    if tied >= _FEWEST_TIED and tied > max(nearby, others.value_counts().to_numpy().max(initial=0)):
        raise CamrankError(
            f"{log.sources[0].name}: {tied:,} responses share the longest time, about "
            f"{time.max() / 1000:g} s. If those trials timed out, pass their limit, as in "
            "--time-limit 10s; if they are finds, pass --time-limit none"
        )
