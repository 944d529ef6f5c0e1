"""Split-half agreement: would other observers have given the same ranks?"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .scale import RankScale

SPLITS = 25


@dataclass(frozen=True)
class Detections(ABC):
    """An entry for each instance and each showing of its image."""

    instance: np.ndarray  # (M,) 0..count-1
    observer: np.ndarray  # (M,) the study's number
    time_ms: np.ndarray  # (M,)
    found: np.ndarray  # (M,) bool
    count: int

    def among(self, chosen: np.ndarray) -> "Detections":
        """Only the observers that the (observers,) bool array marks."""
        keep = chosen[self.observer]
        columns = (self.instance, self.observer, self.time_ms, self.found)
        instance, observer, time_ms, found = (column[keep] for column in columns)
        return type(self)(instance, observer, time_ms, found, self.count)

    def viewers(self) -> np.ndarray:
        """(count,) how many showings each instance had."""
        return np.bincount(self.instance, minlength=self.count)

    def finders(self) -> np.ndarray:
        return np.bincount(self.instance[self.found], minlength=self.count)

    @abstractmethod
    def delays(self) -> np.ndarray:
        """(count,) ms; NaN for one that too few found."""


@dataclass(frozen=True)
class Agreement:
    """Means over random splits of the observers into two halves."""

    same_rank: float  # share of instances
    by_chance: float  # the same, were the halves' ranks unrelated
    spearman: float | None  # of the delays, hard samples last; None when they are all alike


def split_half(detections: Detections, observers: int, scale: RankScale) -> Agreement | None:
    """None when no instance was seen by two observers."""
    rng = np.random.default_rng(0)
    same, chance, spearman = [], [], []
    for _ in range(SPLITS):
        chosen = rng.permutation(observers) < observers // 2
        halves = detections.among(chosen), detections.among(~chosen)
        in_both = (halves[0].viewers() > 0) & (halves[1].viewers() > 0)
        if not in_both.any():
            continue
        delays = [half.delays()[in_both] for half in halves]
        one, other = map(scale.ranks, delays)
        same.append(np.mean(one == other))
        chance.append(sum(np.mean(one == k) * np.mean(other == k) for k in np.unique(one)))
        order = [pd.Series(half).rank(na_option="bottom") for half in delays]
        if all(half.nunique() > 1 for half in order):
            spearman.append(np.corrcoef(order)[0, 1])
    if not same:
        return None
    correlation = float(np.mean(spearman)) if spearman else None
    return Agreement(float(np.mean(same)), float(np.mean(chance)), correlation)
