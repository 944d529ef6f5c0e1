"""People's mean search time for each object, when some searches ended before it was found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..experiment.agreement import Detections
from ..experiment.table import changes


class Searches(Detections):
    """By object, then time, with finds first at a tie. Unfound, a time is a lower bound."""

    @classmethod
    def gather(cls, objects: Sequence[np.ndarray]) -> "Searches":
        """From each object's (showings, 3) observer, time and found."""
        instance = np.repeat(np.arange(len(objects)), [len(rows) for rows in objects])
        observer, time, found = np.concatenate([np.empty((0, 3)), *objects]).T
        order = np.lexsort((-found, time, instance))
        who, finds = observer[order].astype(int), found[order].astype(bool)
        return cls(instance[order], who, time[order], finds, len(objects))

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
