"""Photos made from labelled ones. Photos are (H, W, 3) uint8 RGB and masks (H, W) bool."""

from collections.abc import Sequence

import cv2
import numpy as np

_GRID = 64
_LARGE = 0.08  # of the photo: a smaller animal has too few pixels to fill a frame
_LEAST = 0.07  # of the photo: a smaller animal gets the close-up of one so large
_SMALLEST = 0.25  # of the photo's shorter side


def empty_window(mask: np.ndarray, rng: np.random.Generator) -> tuple[slice, slice] | None:
    """Rows and columns of a large window that holds no object, or None if none is large enough."""
    cell = -(-max(mask.shape) // _GRID)
    rows, columns = (-(-side // cell) for side in mask.shape)
    padded = np.ones((rows * cell, columns * cell), bool)
    padded[: mask.shape[0], : mask.shape[1]] = mask
    taken = np.asarray(padded.reshape(rows, cell, columns, cell).any((1, 3)), np.uint8)
    free = np.pad(1 - cv2.dilate(taken, np.ones((3, 3), np.uint8)), 1)
    reach = cv2.distanceTransform(free, cv2.DIST_C, 3)[1:-1, 1:-1].astype(int) - 1
    least = max(0.8 * reach.max(), (_SMALLEST * min(rows, columns) - 1) / 2, 1)
    centres = np.argwhere(reach >= least)
    if not len(centres):
        return None
    y, x = centres[rng.integers(len(centres))].tolist()
    r = int(reach[y, x])
    return slice((y - r) * cell, (y + r + 1) * cell), slice((x - r) * cell, (x + r + 1) * cell)


def overflowing_window(mask: np.ndarray, rng: np.random.Generator) -> tuple[slice, slice] | None:
    """Rows and columns of a window that a large animal overflows, as one at the camera does."""
    if mask.mean() < _LARGE:
        return None
    inside = np.argwhere(mask)
    side = np.sqrt(len(inside)) * rng.uniform(0.6, 1.2)
    return window_at(
        inside[rng.integers(len(inside))], side * np.array([0.87, 1.15]), np.array(mask.shape)
    )


def at_night(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As an infrared camera sees it: grey, lit from one place, dark or burnt out, and noisy."""
    grey = photo @ rng.dirichlet([4, 3, 1]) / 255  # infrared is nearest to red
    y, x = (np.linspace(-1, 1, side) - rng.uniform(-0.4, 0.4) for side in grey.shape)
    flash = np.exp(-rng.uniform(0, 1.5) * (y[:, None] ** 2 + x**2))
    lit = 255 * grey ** rng.uniform(0.8, 1.6) * flash * np.exp(rng.uniform(-1.6, 1.1))
    noisy = lit + rng.normal(0, rng.uniform(1, 6), grey.shape)
    return np.rint(noisy).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2)


def close_up(
    photo: np.ndarray,
    boxes: Sequence[Sequence[float]],
    rejected: Sequence[Sequence[float]],
    rng: np.random.Generator,
) -> tuple[slice, slice]:
    """Rows and columns of a window such as a closer look takes, with boxes as x, y, width, height.

    It is around an animal's box or a rejected one, or else on a spot that stands out, as false
    alarms do.
    """
    shape = np.array(photo.shape[:2])
    if rejected and (choice := rng.random()) < 0.5:
        boxes = rejected if choice < 0.35 else ()
    if boxes and rng.random() < 0.8:
        x, y, width, height = boxes[int(rng.integers(len(boxes)))]
        side = max(width, height, _LEAST * shape.max()) * rng.uniform(1.3, 3)
        centre = np.array([y + height / 2, x + width / 2]) + side * rng.uniform(-0.15, 0.15, 2)
    else:
        side = shape.max() * np.exp(rng.uniform(np.log(0.1), np.log(0.6)))
        small = cv2.resize(photo, (_GRID, _GRID), interpolation=cv2.INTER_AREA).astype(np.float32)
        spot = _GRID * side / shape.max() / 8
        inner, outer = (cv2.GaussianBlur(small, (0, 0), sigma) for sigma in (spot, 3 * spot))
        contrast = np.square(inner - outer).sum(2).ravel().astype(float) ** 2 + 1e-6
        cell = rng.choice(contrast.size, p=contrast / contrast.sum())
        centre = (np.array(divmod(cell, _GRID)) + 0.5) * shape / _GRID
    return window_at(centre, np.array([side, side]), shape)


def window_at(centre: np.ndarray, size: np.ndarray, shape: np.ndarray) -> tuple[slice, slice]:
    """Rows and columns of a window, moved and cut to lie inside `shape`. All are in y, x order."""
    size = np.clip(np.rint(size), 1, shape).astype(int)
    top, left = np.clip(np.rint(centre - size / 2), 0, shape - size).astype(int).tolist()
    return slice(top, top + int(size[0])), slice(left, left + int(size[1]))


def on_ground(photo: np.ndarray, mask: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The objects cut out and laid on another ground, which is stretched to fit."""
    ground = cv2.resize(ground, photo.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0)
    return cv2.blendLinear(photo, ground, alpha, 1 - alpha)
