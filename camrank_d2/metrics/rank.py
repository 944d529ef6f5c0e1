"""Rank metrics: over pixels (LSR eq. 5) and over matched instances."""

from pathlib import Path

import numpy as np

from ..errors import CamrankError
from ..io.dataset import Sample
from ..media.images import read_labels
from .matching import ANY_RANK, average_precision
from .tally import Totals, spearman


def is_ranked(sample: Sample) -> bool:
    """Whether every object has a rank. An empty scene counts."""
    return sample.annotations is not None and all(a.rank for a in sample.annotations)


def read_ranks(file: Path, num_ranks: int) -> np.ndarray:
    if (ranks := read_labels(file)).max() > num_ranks:
        raise CamrankError(
            f"{file} holds {', '.join(map(str, np.unique(ranks)[:10]))}, not ranks 0..{num_ranks}: "
            "give their number with --ranks, or their meaning with `camrank convert --rank-map`"
        )
    return ranks.astype(np.uint8)


def rank_map_scores(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """From two (H, W) maps in 0..K. `r_MAE_background` is the score of predicting nothing."""
    return {
        "r_MAE": float(np.abs(prediction.astype(np.int16) - truth).mean()),
        "r_MAE_background": float(truth.mean()),
        "rank_MAE": float(np.mean((prediction > 0) != (truth > 0))),
    }


def confusion_matrix(totals: Totals, num_ranks: int) -> np.ndarray:
    """(K, K) counts of matched instances, indexed [true rank - 1, predicted rank - 1]."""
    true, predicted = _matched_ranks(totals)[:2].astype(int) - 1
    cells = np.bincount(true * num_ranks + predicted, minlength=num_ranks**2)
    return cells.reshape(num_ranks, num_ranks)


def summarise(totals: Totals) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {}
    for category in sorted({key for image in totals.matches for key in image.detections}):
        ap = average_precision(
            [image.detections[category] for image in totals.matches if category in image.detections]
        )
        if ap is not None and category == ANY_RANK:
            metrics |= {"AP": ap.mean(), "AP50": ap[0], "AP75": ap[5]}
        elif ap is not None:
            metrics[f"AP_rank{category}"] = ap.mean()
    true, predicted, expected = _matched_ranks(totals)
    if len(true):
        metrics["matched_instances"] = len(true)
        metrics["rank_accuracy"] = np.mean(true == predicted)
        metrics["rank_spearman"] = spearman(expected, true)
    return metrics


def _matched_ranks(totals: Totals) -> np.ndarray:
    """(3, M) true, predicted and expected ranks."""
    return np.concatenate([np.empty((0, 3)), *(image.ranks for image in totals.matches)]).T
