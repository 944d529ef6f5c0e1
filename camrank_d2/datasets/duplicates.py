"""Finding the same picture under two names, even if resized or recompressed."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..io.dataset import Sample
from ..media.images import read_photo
from ..utils.progress import track

# Correlations of signatures. In CAMO train, unrelated photos stay below the first, and shots from
# one tripod lie between the two.
SAME_SCENE = 0.55
SAME_PICTURE = 0.92

_SIDE, _FRAME = 32, 2
_BLOCK = 512


def picture_groups(samples: Sequence[Sample]) -> list[int]:
    """A group number per sample, from 0: equal for copies, and for shots of one unmoved scene."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and predict needs none of it

    groups = DisjointSet(range(len(samples)))
    for first, second, _ in duplicate_pairs(samples):
        groups.merge(first, second)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(groups[index], len(numbers)) for index in range(len(samples))]


def duplicate_pairs(samples: Sequence[Sample]) -> Iterator[tuple[int, int, float]]:
    """For each sample, every earlier one that shows its scene: (earlier, later, likeness)."""
    signatures = np.array([_signature(sample) for sample in track(samples, "Comparing")])
    for start in range(0, len(samples), _BLOCK):
        likeness = signatures[start : start + _BLOCK] @ signatures[: start + _BLOCK].T
        for row, earlier in np.argwhere(np.tril(likeness, start - 1) > SAME_SCENE).tolist():
            yield earlier, start + row, float(likeness[row, earlier])


def _signature(sample: Sample) -> np.ndarray:
    """A unit vector of coarse detail; zero for a blank or unreadable photo, so none matches it."""
    try:
        photo = Image.fromarray(read_photo(sample.image, at_least=128)).convert("L")
    except CamrankError:
        return np.zeros(_SIDE**2, np.float32)
    side = _SIDE + 2 * _FRAME
    grey = np.asarray(photo.resize((side, side), Image.Resampling.BOX), np.float32)
    grey = grey[_FRAME:-_FRAME, _FRAME:-_FRAME]  # frames make unrelated photos alike
    # So does one strong horizon, unless contrast is capped.
    detail = np.tanh((grey - cv2.GaussianBlur(grey, (0, 0), 3)) / 8).ravel()
    detail -= detail.mean()
    return detail / max(float(np.linalg.norm(detail)), 0.01)
