"""Fixation maps."""

import cv2
import numpy as np

DEFAULT_SIGMA = 0.03  # of the longer side: about one degree on a desktop screen
_SAMPLES_PER_SIGMA = 8  # interpolating between them is off by about one grey level
_POINTS_AT_ONCE = 2048


def fixation_map(
    points: np.ndarray, height: int, width: int, sigma: float | None = None
) -> np.ndarray:
    """(H, W) uint8: a Gaussian on the pixel of each of (N, 2) x, y points, summed, peak 255.

    A Gaussian is separable, so the sum is one matrix product. A wide one is smooth, so the product
    is taken on a coarse grid, whose size does not grow with the photo's.
    """
    sigma = sigma or DEFAULT_SIGMA * max(height, width)
    # An odd step puts the grid on pixel centres. A cell beyond each edge keeps the edges right.
    step = (int(np.clip(sigma // _SAMPLES_PER_SIGMA, 1, min(height, width))) - 1) // 2 * 2 + 1

    def profiles(centres: np.ndarray, length: int) -> np.ndarray:
        grid = np.arange(-step, length + step, step, dtype=np.float32) + step // 2
        distance = np.minimum(np.abs(grid - centres[:, None]) / max(sigma, 0.1), 8)  # no denormals
        return np.exp(-0.5 * distance**2)

    pixels = np.floor(points).astype(np.float32)
    batches = np.split(pixels, range(_POINTS_AT_ONCE, len(pixels), _POINTS_AT_ONCE))
    coarse = sum(
        profiles(batch[:, 1], height).T @ profiles(batch[:, 0], width) for batch in batches
    )
    total = cv2.resize(np.asarray(coarse), None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    total = total[step : step + height, step : step + width]
    return cv2.convertScaleAbs(total, alpha=255 / float(total.max()))
