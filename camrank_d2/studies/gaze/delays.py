"""Detection delays by LSR's rule (eq. 1, 2). NaN stands for "not found"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...structures import rle
from ..experiment.geometry import on_instance
from ..experiment.study import Viewing


def _medians(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count,) medians of (N,) values that are sorted by group and then by value."""
    sizes = np.bincount(group, minlength=count)
    starts = np.cumsum(sizes) - sizes
    padded = np.append(values, np.nan)
    low, high = (np.where(sizes, starts + middle // 2, -1) for middle in (sizes - 1, sizes))
    return (padded[low] + padded[high]) / 2


def observer_times(
    masks: Sequence[rle.Rle], viewing: Viewing, *, tolerance: float, first_fixation: bool
) -> np.ndarray:
    """(instances, observers) ms: the median, or the first, onset on each instance."""
    times = np.full((len(masks), len(viewing.observers)), np.nan)
    order = np.lexsort((viewing.onset_ms, viewing.observer))
    for row, mask in zip(times, masks, strict=True):
        hits = order[on_instance(rle.decode(mask), viewing.points[order], tolerance)]
        if first_fixation:
            np.fmin.at(row, viewing.observer[hits], viewing.onset_ms[hits])
        else:
            row[:] = _medians(viewing.observer[hits], viewing.onset_ms[hits], len(row))
    return times


@dataclass(frozen=True)
class ObserverTimes:
    """An entry for each instance and each observer who saw its image, by instance, then time."""

    instance: np.ndarray  # (M,) 0..count-1
    observer: np.ndarray  # (M,) the study's number
    time_ms: np.ndarray  # (M,)
    count: int

    @classmethod
    def gather(cls, images: Sequence[tuple[np.ndarray, np.ndarray]]) -> "ObserverTimes":
        """From each image's (O,) observers and (instances, O) times; instances keep their order."""
        rows = [(observers, row) for observers, times in images for row in times]
        instance = np.repeat(np.arange(len(rows)), [len(row) for _, row in rows])
        observer = np.concatenate([np.empty(0, int), *(observers for observers, _ in rows)])
        time_ms = np.concatenate([np.empty(0), *(row for _, row in rows)])
        order = np.lexsort((time_ms, instance))
        return cls(instance[order], observer[order], time_ms[order], len(rows))

    def among(self, chosen: np.ndarray) -> "ObserverTimes":
        """Only the observers that the (observers,) bool array marks."""
        keep = chosen[self.observer]
        return ObserverTimes(
            self.instance[keep], self.observer[keep], self.time_ms[keep], self.count
        )

    def viewers(self) -> np.ndarray:
        """(count,) how many saw each instance's image."""
        return np.bincount(self.instance, minlength=self.count)

    def delays(self) -> np.ndarray:
        """(count,) the median over those who found it; NaN when more than half did not."""
        found = ~np.isnan(self.time_ms)
        finders = np.bincount(self.instance[found], minlength=self.count)
        medians = _medians(self.instance[found], self.time_ms[found], self.count)
        return np.where(2 * finders >= self.viewers(), medians.round(6), np.nan)
