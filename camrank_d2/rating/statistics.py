"""Which of T targets hides best, from their times at the same P places on each of G grounds."""

from typing import NamedTuple

import numpy as np

MARGIN = 1.1  # a smaller ratio of times is within the model's own error
_RESAMPLES, _ENDS = 2000, (0.025, 0.975)


class Difference(NamedTuple):
    slower: int
    faster: int
    ratio: float  # of their times, so at least 1
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 1 and self.ratio >= MARGIN


def ratio_text(ratio: float) -> str:
    """Two decimals, or as many more as show which side of 1 and of the margin it is on."""

    def sides(value: float) -> tuple[bool, bool]:
        return value > 1, value >= MARGIN

    digits = next((n for n in range(2, 6) if sides(round(ratio, n)) == sides(ratio)), 6)
    return f"{ratio:.{digits}f}"


def told_apart(intervals: np.ndarray) -> np.ndarray:
    """(T, T) bool from (T, 2): whether the intervals of two single targets lie apart."""
    above = intervals[:, None, 0] > intervals[:, 1]
    return above | above.T


class Comparison(NamedTuple):
    """Means are geometric. Intervals are 95% ones, over other such grounds and places."""

    order: list[int]  # the best hidden first
    by_ground: np.ndarray  # (T, G) seconds
    seconds: np.ndarray  # (T,)
    interval: np.ndarray  # (T, 2) seconds
    positions: np.ndarray  # (T, 2): the interval of its position in the order, from 1
    differences: list[Difference]  # of every pair


def compare_times(times: np.ndarray, seed: int = 0) -> Comparison:
    """From (T, G, P) seconds. Each resample is the same for all targets, so pairs stay paired."""
    count, grounds, places = times.shape
    logs, rng = np.log(times), np.random.default_rng(seed)
    resampled = np.zeros((_RESAMPLES, count))
    drawn = rng.multinomial(grounds, np.full(grounds, 1 / grounds), _RESAMPLES) / grounds
    for ground in range(grounds):
        weights = rng.multinomial(places, np.full(places, 1 / places), _RESAMPLES) / places
        resampled += drawn[:, ground, None] * (weights @ logs[:, ground].T)
    means = logs.mean((1, 2))
    order = np.argsort(-means, kind="stable").tolist()
    differences = []
    for place, slower in enumerate(order):
        for faster in order[place + 1 :]:
            low, high = np.exp(np.quantile(resampled[:, slower] - resampled[:, faster], _ENDS))
            ratio = float(np.exp(means[slower] - means[faster]))
            differences.append(Difference(slower, faster, ratio, float(low), float(high)))
    # A target could stand anywhere among those that it cannot be told from.
    positions = np.tile([1, count], (count, 1))
    for pair in differences:
        positions[pair.faster, 0] += pair.is_clear
        positions[pair.slower, 1] -= pair.is_clear
    interval = np.exp(np.quantile(resampled, _ENDS, axis=0)).T
    return Comparison(order, np.exp(logs.mean(2)), np.exp(means), interval, positions, differences)
