"""How well an uncertainty map finds the mask's errors, beside the free baseline 2p(1 - p).

Pixels of all images are pooled through histograms over the 256 stored levels, which is exact.
A `table` is (3, 256): at each level of uncertainty, the pixels, the wrong pixels and the summed
error |p - y| in grey levels.
"""

import numpy as np

from .mask import FIRST_OBJECT_LEVEL
from .tally import Totals, spearman

_LEVELS = np.arange(256)
_KEPT = np.arange(1, 101) / 100  # shares of the pixels at which the sparsification curve is read


def uncertainty_scores(
    uncertainty: np.ndarray, prediction: np.ndarray, truth: np.ndarray
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """One image's values and pooled arrays, from (H, W) uint8, uint8 and bool."""
    error = np.where(truth, 255 - prediction, prediction)
    codes = uncertainty.astype(np.uint16) << 8 | error
    joint = np.bincount(codes.ravel(), minlength=256 * 256).reshape(256, 256)
    table, errors = _table(joint), joint.sum(axis=0)
    spread = 2 * _LEVELS * (255 - _LEVELS)  # 2p(1 - p) is symmetric, so the error stands in for p
    # Whole numbers until one division, so that equal means tie in the rank correlation.
    values = {
        "raw_MAE": errors @ _LEVELS / (255 * truth.size),
        "mean_uncertainty": table[0] @ _LEVELS / (255 * truth.size),
        "mean_uncertainty_baseline": errors @ spread / (255**2 * truth.size),
    }
    pooled = {"by_uncertainty": table, "by_error": errors}
    return {key: float(value) for key, value in values.items()}, pooled


def summarise(totals: Totals) -> dict[str, float | None]:
    mae = totals.column("raw_MAE")
    if not len(mae):
        return {}
    oracle = _table(np.diag(totals.pooled["by_error"]))
    baseline = oracle[:, :128] + oracle[:, :127:-1]  # errors e and 255 - e have one 2p(1 - p)
    metrics: dict[str, float | None] = {}
    for suffix, table in (("", totals.pooled["by_uncertainty"]), ("_baseline", baseline)):
        metrics[f"error_AUROC{suffix}"] = _auroc(table)
        metrics[f"AUSE{suffix}"] = _ause(table, oracle)
        metrics[f"quality_spearman{suffix}"] = spearman(
            totals.column(f"mean_uncertainty{suffix}"), mae
        )
    return metrics


def _table(joint: np.ndarray) -> np.ndarray:
    """From (256, 256) pixel counts, indexed [uncertainty, error]."""
    return np.stack([joint.sum(axis=1), joint[:, FIRST_OBJECT_LEVEL:].sum(axis=1), joint @ _LEVELS])


def _auroc(table: np.ndarray) -> float | None:
    """The chance that a wrong pixel is more uncertain than a right one; ties count half."""
    pixels, wrong, _ = table.astype(float)
    right = pixels - wrong
    if not wrong.any() or not right.any():
        return None
    return wrong @ (np.cumsum(right) - right / 2) / (wrong.sum() * right.sum())


def _ause(table: np.ndarray, oracle: np.ndarray) -> float | None:
    """Area under the sparsification error (Ilg et al. 2018), in units of the whole set's MAE."""
    if not oracle[2].any():
        return None
    return np.mean(_sparsification(table) - _sparsification(oracle))


def _sparsification(table: np.ndarray) -> np.ndarray:
    """The relative MAE of the most certain pixels. Tied pixels share their level's mean error."""
    pixels, _, error = np.pad(table, ((0, 0), (1, 0))).cumsum(axis=1)
    return np.interp(_KEPT, pixels / pixels[-1], error / error[-1]) / _KEPT
