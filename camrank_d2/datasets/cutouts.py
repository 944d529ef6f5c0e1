"""Cut-outs, and laying them on a ground. A cut-out is (h, w, 4) uint8 RGBA, and alpha its mask."""

from pathlib import Path

import cv2
import numpy as np

from ..errors import CamrankError
from ..media.images import read_rgba


def read_cutout(path: Path) -> np.ndarray:
    pixels = read_rgba(path)
    inside = pixels[..., 3] > 127
    if inside.all() or not inside.any():
        raise CamrankError(f"{path} is no cut-out; save it as PNG with a transparent background")
    return cut_out(pixels[..., :3], pixels[..., 3])


def cut_out(photo: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """From (H, W, 3) RGB and (H, W) uint8, trimmed to what shows."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(alpha))
    return np.dstack([photo, alpha])[y : y + height, x : x + width]


def place(
    ground: np.ndarray, cutout: np.ndarray, centre: tuple[float, float], width: float, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cut-out, `width` pixels wide and then turned by `angle` degrees, with its middle at x, y.

    Returns the (H, W, 3) scene and the cut-out's (H, W) bool mask.
    """
    layer: np.ndarray = cutout.astype(np.float32)
    layer[..., :3] *= layer[..., 3:] / 255  # or hidden colours would bleed into the edge
    scale = width / cutout.shape[1]
    size = (max(round(width), 1), max(round(scale * cutout.shape[0]), 1))
    layer = cv2.resize(layer, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    middle = ((size[0] - 1) / 2, (size[1] - 1) / 2)
    move: np.ndarray = cv2.getRotationMatrix2D(middle, angle, 1)
    move[:, 2] += np.subtract(centre, middle)
    reach = np.hypot(*size) / 2 + 2
    limits = ground.shape[1::-1]
    (x0, y0), (x1, y1) = (
        np.clip(np.add(centre, d), 0, limits).astype(int) for d in (-reach, reach)
    )
    scene, mask = ground.copy(), np.zeros(ground.shape[:2], bool)
    if x1 > x0 and y1 > y0:
        move[:, 2] -= (x0, y0)
        layer = cv2.warpAffine(layer, move, (x1 - x0, y1 - y0))
        under = scene[y0:y1, x0:x1] * (1 - layer[..., 3:] / 255)
        scene[y0:y1, x0:x1] = np.rint(layer[..., :3] + under).clip(0, 255)
        mask[y0:y1, x0:x1] = layer[..., 3] > 127.5
    return scene, mask
