"""One image's labels, in the form that every metric reads."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..io.dataset import Sample
from ..structures import rle


@dataclass(frozen=True, eq=False)
class Truth:
    """One image's labels, each read on first use. None means unlabelled."""

    sample: Sample
    num_ranks: int = 0
    rank_image: np.ndarray | None = None  # for ground truth that comes without instances

    @cached_property
    def mask(self) -> np.ndarray | None:
        """(H, W) bool."""
        return self.sample.mask()

    @property
    def has_ranked_instances(self) -> bool:
        """Whether every object has a rank. An empty scene of a ranked dataset counts."""
        annotations = self.sample.annotations
        return self.num_ranks > 0 and annotations is not None and all(a.rank for a in annotations)

    @cached_property
    def rank_map(self) -> np.ndarray | None:
        """(H, W) uint8 in 0..K, with the smaller object on top."""
        if not self.has_ranked_instances:
            return self.rank_image
        annotations = self.sample.annotations or ()
        ranks = np.zeros((self.sample.height, self.sample.width), np.uint8)
        for annotation in sorted(annotations, key=lambda a: -rle.area(a.segmentation)):
            ranks[rle.decode(annotation.segmentation)] = annotation.rank or 0
        return ranks


def fit(image: np.ndarray, shape: tuple[int, ...], *, labels: bool = False) -> np.ndarray:
    """Resize a uint8 prediction to the ground truth: bilinear, or nearest for labels."""
    if image.shape == shape:
        return image
    method = cv2.INTER_NEAREST_EXACT if labels else cv2.INTER_LINEAR
    return cv2.resize(image, shape[::-1], interpolation=method)
