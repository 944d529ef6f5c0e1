"""Split-half agreement: would other observers have given the same ranks?"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from .scale import RankScale

SPLITS = 25


class Detections(Protocol):
    """Each observer's result on each of N instances."""

    def among(self, chosen: np.ndarray) -> "Detections":
        """Only the observers that the (observers,) bool array marks."""

    def viewers(self) -> np.ndarray:
        """(N,) how many saw each instance."""

    def delays(self) -> np.ndarray:
        """(N,) ms; NaN for one that too few found."""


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
