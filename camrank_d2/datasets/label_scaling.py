"""Scaling label images to the size of their photos."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..io.dataset import Sample
from ..media.images import on_its_side, require_fit


def fitted(
    sample: Sample, label: np.ndarray, file: Path, *, resize: bool, soft: bool = False
) -> np.ndarray:
    """An (H, W) label at the photo's size, or a refusal. Soft maps are scaled bilinearly."""
    size = (sample.height, sample.width)
    if resize and label.shape != size and not on_its_side(label.shape, size):
        method = cv2.INTER_LINEAR if soft else cv2.INTER_NEAREST_EXACT
        return cv2.resize(label, size[::-1], interpolation=method)
    require_fit(str(file), label.shape, sample.image, size)
    return label


def fitted_file(
    sample: Sample,
    label: np.ndarray,
    file: Path,
    scratch: Path | None,
    *,
    resize: bool,
    rewrite: bool = False,
) -> Path:
    """The file of a bool mask or uint8 fixation map, or a copy if it is scaled or `rewrite`."""
    folder, grey = ("masks", label * np.uint8(255)) if label.dtype == bool else ("fixations", label)
    scaled = fitted(sample, grey, file, resize=resize and scratch is not None, soft=True)
    if scratch is None or (scaled is grey and not rewrite):
        return file
    copy = scratch / folder / f"{sample.name}.png"
    copy.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scaled).save(copy)
    return copy
