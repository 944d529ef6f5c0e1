"""Detection delays by LSR's rule (eq. 1, 2). NaN stands for "not found"."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ... import rle


@dataclass(frozen=True)
class Viewing:
    """The fixations that landed on one image, from everybody who saw it."""

    observers: np.ndarray  # (O,) the study's numbers of those who saw it, with fixations or not
    observer: np.ndarray  # (N,) index into `observers`
    points: np.ndarray  # (N, 2) x, y in image pixels
    onset_ms: np.ndarray  # (N,) from stimulus onset
    off_image: np.ndarray  # (M, 2) the other fixations, which only the report shows


def on_instance(mask: np.ndarray, points: np.ndarray, tolerance: float) -> np.ndarray:
    """(N,) bool: is a point's pixel within `tolerance` of a pixel of the (H, W) bool mask?"""
    columns, rows = np.floor(points).astype(int).T
    if tolerance < 1 or not mask.any():
        return mask[rows, columns]
    outside = np.ascontiguousarray(~mask, np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distance[rows, columns] <= tolerance + 1e-3  # OpenCV's distances are float32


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
