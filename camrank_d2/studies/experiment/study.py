"""Who saw each image, and where on it they looked or clicked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...io.dataset import Sample
from .columns import some
from .log import Log


@dataclass(frozen=True)
class Viewing:
    """The fixations or clicks that landed on one image, from everybody who saw it."""

    observers: np.ndarray  # (O,) the study's numbers of those who saw it, with positions or not
    observer: np.ndarray  # (N,) index into `observers`
    points: np.ndarray  # (N, 2) x, y in image pixels
    onset_ms: np.ndarray  # (N,) from stimulus onset
    off_image: np.ndarray  # (M, 2) the other positions, which only the report shows


@dataclass(frozen=True)
class Study:
    observers: tuple[str, ...]
    viewings: Mapping[str, Viewing]  # by sample name; an image that nobody saw is absent
    formats: tuple[str, ...]

    @classmethod
    def gather(
        cls,
        log: Log,
        seen: pd.DataFrame,
        placed: pd.DataFrame,
        samples: Sequence[Sample],
        notes: list[str],
    ) -> "Study":
        """`seen` pairs `sample` with `observer`; `placed` adds `x`, `y`, `onset` and `inside`."""
        person, observers = pd.factorize(seen["observer"].to_numpy(), sort=True)
        who = pd.Index(observers).get_indexer(placed["observer"])
        points, onset = placed[["x", "y"]].to_numpy(), placed["onset"].to_numpy()
        inside, rows_of = placed["inside"].to_numpy(), placed.groupby("sample").indices
        viewings = {}
        for number, pairs in sorted(seen.groupby("sample").indices.items()):
            saw, rows = np.unique(person[pairs]), rows_of.get(number, np.empty(0, int))
            on, off = rows[inside[rows]], rows[~inside[rows]]
            viewings[samples[number].name] = Viewing(
                saw, np.searchsorted(saw, who[on]), points[on], onset[on], points[off]
            )
        if unseen := [sample.name for sample in samples if sample.name not in viewings]:
            notes.append(f"Nobody saw {len(unseen):,} images, which stay unranked: {some(unseen)}")
        if len(observers) == 1:
            notes.append(f"Everything is from one observer, {some(observers)}.")
        formats = tuple(dict.fromkeys(source.format for source in log.sources))
        return cls(tuple(observers), viewings, formats)
