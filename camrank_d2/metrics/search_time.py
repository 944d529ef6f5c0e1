"""Predicted search times against people's, some of which are only lower bounds."""

import numpy as np

from .tally import Totals, spearman


def summarise(totals: Totals) -> dict[str, float | None]:
    pairs = np.concatenate([np.empty((0, 5)), *(image.times for image in totals.matches)])
    if not len(pairs):
        return {}
    true, timed_out, predicted, low, high = pairs.T
    exact = timed_out == 0
    # A lower bound can prove a prediction too short. It never proves one right.
    errors = np.abs(np.log(predicted / true))[exact | (predicted < true)]
    inside = ((low <= true) & (true <= high))[~np.isnan(high) & (exact | (high < true))]
    return {
        "timed_instances": len(pairs),
        "timed_out_instances": int((~exact).sum()),
        "time_spearman": spearman(predicted, _known_order(true, exact), rank_second=False),
        "time_error_factor": np.exp(np.median(errors)) if len(errors) else None,
        "time_in_interval": inside.mean() if len(inside) else None,
    }


def _known_order(times: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """(N,) Gehan's scores: how many are surely faster, less how many are surely slower.

    Without lower bounds they are the ranks, up to scale and offset.
    """
    known, bounds = np.sort(times[exact]), np.sort(times[~exact])
    below, up_to = np.searchsorted(known, times), np.searchsorted(known, times, "right")
    slower = len(known) - up_to + len(bounds) - np.searchsorted(bounds, times)
    return np.where(exact, below - slower, up_to)
