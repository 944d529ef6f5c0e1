"""Percentile bootstrap over images: intervals, and paired comparisons of two methods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..utils.progress import track
from .catalogue import COUNTS
from .scoring import figures_of
from .tally import ImageScores, Tally, Totals

RESAMPLES = 1000
Draws = Mapping[str, np.ndarray]  # each metric in each resample; NaN where it is undefined


def resample(images: Sequence[ImageScores], resamples: int = RESAMPLES) -> Draws:
    """Recompute every metric, the pooled ones too, on images drawn with replacement.

    The draws depend only on the number of images, so two methods' draws on one set are paired.
    """
    images = sorted(images, key=lambda image: image.id)
    whole = Tally(images).totals()
    stacks = {
        key: np.array([image.pooled.get(key, 0 * total) for image in images], float)
        for key, total in whole.pooled.items()
    }
    random = np.random.default_rng(0)
    draws: dict[str, np.ndarray] = defaultdict(lambda: np.full(resamples, np.nan))
    for number in track(range(resamples), "Resampling"):
        drawn = np.sort(random.integers(len(images), size=len(images)))
        times = np.bincount(drawn, minlength=len(images))
        totals = Totals(
            {key: column[drawn] for key, column in whole.columns.items()},
            {key: np.tensordot(times, stack, 1) for key, stack in stacks.items()},
            [matches for index in drawn if (matches := images[index].matches) is not None],
        )
        for key, value in figures_of(totals).items():
            draws[key][number] = value
    return {key: values for key, values in draws.items() if key not in COUNTS}


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The central 95% of the draws."""
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return float(low), float(high)


def paired(draws: np.ndarray, reference: np.ndarray) -> tuple[float, float, float] | None:
    """The 95% interval of `draws - reference`, and the two-sided p-value of no difference."""
    differences = draws - reference
    differences = differences[~np.isnan(differences)]
    if not len(differences):
        return None
    tail = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return *interval(differences), min(1.0, float(2 * (tail + 1) / (len(differences) + 1)))
