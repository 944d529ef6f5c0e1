"""The small statistics that an image leaves behind, and their running total."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .matching import Matches


@dataclass(eq=False)
class ImageScores:
    """A few kilobytes, whatever the size of the image."""

    id: int
    name: str
    values: dict[str, float] = field(default_factory=dict)  # averaged over images that have them
    pooled: dict[str, np.ndarray] = field(default_factory=dict)  # int64, summed over images
    matches: Matches | None = None

    def update(self, values: dict[str, float], pooled: dict[str, np.ndarray]) -> None:
        self.values |= values
        self.pooled |= pooled


@dataclass(frozen=True, eq=False)
class Totals:
    """What the metrics of a set of N images are computed from."""

    columns: dict[str, np.ndarray]  # (N,) each; NaN for an image without that value
    pooled: dict[str, np.ndarray]
    matches: Sequence[Matches]

    def column(self, key: str) -> np.ndarray:
        """The values of the images that have one."""
        values = self.columns.get(key, np.empty(0))
        return values[~np.isnan(values)]


class Tally:
    """Adds up images as they come, keeping only each one's scalars and instance matches.

    Pooled arrays are integers and rows are sorted by id, so the metrics do not depend, to the
    last bit, on the order of the images or on how they were split between processes.
    """

    def __init__(self, images: Iterable[ImageScores] = ()) -> None:
        self._rows: list[ImageScores] = []
        self._pooled: dict[str, np.ndarray] = {}
        for image in images:
            self.add(image)

    def add(self, image: ImageScores) -> None:
        self._rows.append(replace(image, pooled={}))
        self._pool(image.pooled)

    def merge(self, other: "Tally") -> None:
        self._rows += other._rows
        self._pool(other._pooled)

    def _pool(self, arrays: dict[str, np.ndarray]) -> None:
        for key, array in arrays.items():
            self._pooled[key] = self._pooled.get(key, 0) + array

    @property
    def rows(self) -> list[ImageScores]:
        return sorted(self._rows, key=lambda row: row.id)

    def per_image(self) -> dict[str, dict[str, float]]:
        return {row.name: row.values for row in self.rows}

    def totals(self) -> Totals:
        rows = self.rows
        keys = dict.fromkeys(key for row in rows for key in row.values)
        return Totals(
            {key: np.array([row.values.get(key, np.nan) for row in rows]) for key in keys},
            self._pooled,
            [row.matches for row in rows if row.matches is not None],
        )


def spearman(first: np.ndarray, second: np.ndarray, *, rank_second: bool = True) -> float | None:
    """Rank correlation; None where it is undefined, as one side does not vary."""
    if len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    from scipy.stats import rankdata  # half a second to import, which masks alone never need

    return float(np.corrcoef(rankdata(first), rankdata(second) if rank_second else second)[0, 1])
