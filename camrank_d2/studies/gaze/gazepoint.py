"""Gazepoint Analysis's exports: a file of samples and one of fixations for each observer."""

import re

import numpy as np

from ..experiment.table import Table, changes


def observer_name(stem: str) -> str:
    return re.sub(r"_(all_gaze|fixations)$", "", stem)


def fixation_rows(table: Table) -> np.ndarray:
    """(N,) bool: each fixation's last valid sample, which is the row of the fixations file."""
    valid = np.flatnonzero(table.numbers("valid") != 0)
    keys = (table.text(role)[valid] for role in ("observer", "image", "trial", "onset"))
    last = np.zeros(len(table), bool)
    last[valid] = np.roll(changes(*keys), -1)
    return last
