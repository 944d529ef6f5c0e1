"""People's mean search time for each object, when some searches ended before it was found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..experiment.table import changes


@dataclass(frozen=True)
class Searches:
    """An entry for each object and showing: by object, then time, with finds first at a tie."""

    instance: np.ndarray  # (M,) 0..count-1
    observer: np.ndarray  # (M,) the study's number
    time_ms: np.ndarray  # (M,) a lower bound where it was not found
    found: np.ndarray  # (M,) bool
    count: int

    @classmethod
    def gather(cls, objects: Sequence[np.ndarray]) -> "Searches":
        """From each object's (showings, 3) observer, time and found."""
        instance = np.repeat(np.arange(len(objects)), [len(rows) for rows in objects])
        observer, time, found = np.concatenate([np.empty((0, 3)), *objects]).T
        order = np.lexsort((-found, time, instance))
        who, finds = observer[order].astype(int), found[order].astype(bool)
        return cls(instance[order], who, time[order], finds, len(objects))

    def among(self, chosen: np.ndarray) -> "Searches":
        """Only the observers that the (observers,) bool array marks."""
        keep = chosen[self.observer]
        instance, observer = self.instance[keep], self.observer[keep]
        return Searches(instance, observer, self.time_ms[keep], self.found[keep], self.count)

    def viewers(self) -> np.ndarray:
        """(count,) how many showings each object had."""
        return np.bincount(self.instance, minlength=self.count)

    def finders(self) -> np.ndarray:
        return np.bincount(self.instance[self.found], minlength=self.count)

    def means(self) -> np.ndarray:
        """(count,) ms: the area under the Kaplan-Meier curve, up to the object's longest search.

        A search that ended early hands its weight to those that went on.
        """
        searching = np.cumsum(self.viewers())[self.instance] - np.arange(len(self.instance))
        unfound = pd.Series(1 - self.found / searching).groupby(self.instance).cumprod()
        first = changes(self.instance)
        before = np.where(first, 1, np.roll(unfound, 1))
        elapsed = np.where(first, self.time_ms, np.diff(self.time_ms, prepend=0))
        return np.bincount(self.instance, before * elapsed, self.count).round(3)

    def delays(self) -> np.ndarray:
        """(count,) the means; NaN for a lower bound, where half or more did not find it."""
        return np.where(2 * self.finders() > self.viewers(), self.means(), np.nan)
