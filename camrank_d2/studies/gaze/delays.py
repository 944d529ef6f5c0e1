"""Detection delays by LSR's rule (eq. 1, 2). NaN stands for "not found"."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...structures import rle
from ..experiment.agreement import Detections
from ..experiment.geometry import on_instance
from ..experiment.study import Viewing


def _by_group(times: np.ndarray, group: np.ndarray, count: int, how: str) -> np.ndarray:
    """(count,) the median or min of each group's (N,) times."""
    return pd.Series(times).groupby(group).agg(how).reindex(range(count)).to_numpy()


def observer_times(
    masks: Sequence[rle.Rle], viewing: Viewing, *, tolerance: float, first_fixation: bool
) -> np.ndarray:
    """(instances, observers) ms: the median, or the first, onset on each instance."""
    shape, how = (len(masks), len(viewing.observers)), "min" if first_fixation else "median"
    hits = np.array([on_instance(rle.decode(mask), viewing.points, tolerance) for mask in masks])
    instance, point = np.nonzero(hits.reshape(len(masks), len(viewing.points)))
    cell = instance * shape[1] + viewing.observer[point]
    return _by_group(viewing.onset_ms[point], cell, shape[0] * shape[1], how).reshape(shape)


class ObserverTimes(Detections):
    @classmethod
    def gather(cls, images: Sequence[tuple[np.ndarray, np.ndarray]]) -> "ObserverTimes":
        """From each image's (O,) observers and (instances, O) times; instances keep their order."""
        rows = [(observers, row) for observers, times in images for row in times]
        instance = np.repeat(np.arange(len(rows)), [len(row) for _, row in rows])
        observer = np.concatenate([np.empty(0, int), *(observers for observers, _ in rows)])
        time_ms = np.concatenate([np.empty(0), *(row for _, row in rows)])
        return cls(instance, observer, time_ms, ~np.isnan(time_ms), len(rows))

    def delays(self) -> np.ndarray:
        """(count,) the median over those who found it; NaN when more than half did not."""
        medians = _by_group(self.time_ms, self.instance, self.count, "median")
        return np.where(2 * self.finders() >= self.viewers(), medians.round(6), np.nan)
