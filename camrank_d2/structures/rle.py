"""Binary masks as COCO run-length encodings that JSON can hold."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]


def encode(mask: np.ndarray) -> Rle:
    """Encode an (H, W) bool mask."""
    return _as_text(coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8)))


def encode_enlarged(probability: np.ndarray, height: int, width: int) -> Rle:
    """Where an (h, w) float32 map is above 0.5, once it is resized bilinearly to this size.

    A run ends where a column's values cross 0.5, so the large mask is never made.
    """
    rows = np.flatnonzero(probability.max(1) > 0.5)
    top, bottom = (max(rows[0] - 1, 0), rows[-1] + 2) if len(rows) else (0, 1)
    band = probability[top:bottom]
    band = cv2.resize(band, (width, len(band)), interpolation=cv2.INTER_LINEAR)
    above = band > 0.5
    row, column = np.divmod(np.flatnonzero(above[:-1] != above[1:]), width)
    before, after = band[row, column].astype(float), band[row + 1, column]
    crossing = top + row + (0.5 - before) / (after - before)
    y = np.floor((crossing + 0.5) * height / len(probability) + 0.5).astype(np.int64)
    edges = np.flatnonzero(above[0]) * height, (np.flatnonzero(above[-1]) + 1) * height
    places, times = np.unique(np.concatenate([column * height + y, *edges]), return_counts=True)
    ends = places[(times % 2 == 1) & (places < height * width)]  # two at one place undo each other
    counts = np.diff(ends, prepend=0, append=height * width).tolist()
    return _as_text(
        coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    )


def _as_text(rle: dict[str, Any]) -> Rle:
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode("ascii")}


def decode(rle: Rle) -> np.ndarray:
    """Decode to an (H, W) bool mask."""
    return coco_mask.decode(rle).view(bool)


def area(rle: Rle) -> int:
    return int(coco_mask.area(rle))


def bbox(rle: Rle) -> list[float]:
    """The tight box as x, y, width, height."""
    return coco_mask.toBbox(rle).tolist()
