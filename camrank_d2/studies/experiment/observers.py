"""Observers who must not count: those that the user names, and copies of others."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...media.photos import fold
from .columns import some

_NO_COINCIDENCE = 8  # distinct values that two people do not share by chance


def without_named(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if not names:
        return rows
    known = rows["observer"].unique()
    wanted = {fold(name.strip()) for name in names}
    if unknown := sorted(wanted - set(known)):
        raise CamrankError(f"--leave-out {unknown[0]}: the observers are {some(known, 12)}")
    if len(wanted) == len(known):
        raise CamrankError("--leave-out names every observer")
    return rows[~rows["observer"].isin(wanted)]


def copied(rows: pd.DataFrame, measures: Sequence[str], notes: list[str]) -> np.ndarray:
    """(N,) bool: the rows that repeat another observer's, image for image, under a new name.

    Only rows that have the first of the `measures` are compared.
    """
    person, names = pd.factorize(rows["observer"].to_numpy())
    keys = pd.DataFrame({"person": person, "sample": rows["sample"].to_numpy()})
    measured = rows[measures[0]].notna().to_numpy()
    digest = pd.util.hash_pandas_object(rows[list(measures)], index=False).to_numpy()
    views = keys.assign(digest=digest)[measured].groupby(list(keys), as_index=False).sum()
    # "ann" is the original of "ann - copy", whichever is read first.
    views = views.iloc[np.argsort([len(names[p]) for p in views["person"]], kind="stable")]
    views["original"] = views.groupby(["sample", "digest"])["person"].transform("first")

    out = np.zeros(len(rows), bool)
    twins = views[views["person"] != views["original"]]
    rows_of = keys.groupby("person").indices if len(twins) else {}
    sample, value = keys["sample"].to_numpy(), rows[measures[0]].to_numpy()
    pairs = []
    for (copy, original), alike in twins.groupby(["person", "original"])["sample"]:
        own = rows_of[copy]
        same = np.isin(sample[own], alike)
        whole = same[measured[own]].all()
        renamed = re.search(rf"(?<![^\W_]){re.escape(names[original])}[\W_]", f"{names[copy]} ")
        distinct = len(np.unique(value[own[same & measured[own]]]))
        if distinct >= _NO_COINCIDENCE or (whole and renamed):
            out[own[same | whole]] = True
            pairs.append(f"{some([names[copy]])} repeats {some([names[original]])}")
    if pairs:
        listed = ", ".join(pairs[:12]) + ", ..." * (len(pairs) > 12)
        notes.append(f"Rows that copy another observer's are left out: {listed}")
    return out
