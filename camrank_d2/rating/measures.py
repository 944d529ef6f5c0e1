"""The usual measures of camouflage. Photos are (H, W, 3) uint8 sRGB and masks (H, W) bool."""

import cv2
import numpy as np

SIGMA = 3.0  # GabRat's, in pixels
SURROUND = 1.0  # its width, in diameters of a disc with the target's area
_MOST_SAMPLES = 4_000_000  # pixels under GabRat's filters; a longer outline is thinned
_SURROUND_SIDE = 512


def gabrat(photo: np.ndarray, mask: np.ndarray, sigma: float = SIGMA) -> tuple[float | None, ...]:
    """Edge disruption (Troscianko, Skelhorn and Stevens, 2017) in CIELAB's L, a and b.

    At each pixel of the outline, the share of Gabor energy that crosses the outline and does not
    follow it: 0 for a clean edge. It is None for a channel with no contrast there.
    """
    reach = int(np.ceil(3 * sigma))
    offsets = np.arange(-reach, reach + 1)
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    top, left = max(y - 1, 0), max(x - 1, 0)
    part = np.ascontiguousarray(mask[top : y + height + 1, left : x + width + 1]).view(np.uint8)
    rim = part > cv2.erode(part, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    points = np.argwhere(rim) + (top, left)
    if not len(points):
        return (None, None, None)
    points = points[:: 1 + len(points) * len(offsets) ** 2 // _MOST_SAMPLES]
    rows = np.clip(points[:, 0, None, None] + offsets[:, None], 0, mask.shape[0] - 1)
    columns = np.clip(points[:, 1, None, None] + offsets, 0, mask.shape[1] - 1)

    angles = np.arange(4)[:, None, None] * np.pi / 4
    phase = (offsets * np.cos(angles) + offsets[:, None] * np.sin(angles)) * 2 * np.pi / (3 * sigma)
    envelope = np.exp(-(offsets**2 + offsets[:, None] ** 2) / (2 * sigma**2))
    filters = (envelope * np.sin(phase) / envelope.sum()).reshape(4, -1).astype(np.float32)
    # The filter that answers most to the mask itself lies along the outline.
    following = abs(mask[rows, columns].reshape(len(points), -1) @ filters.T).argmax(1)
    energy = abs(filters @ to_lab(photo[rows, columns].reshape(len(points), -1, 3)))
    along, across = (energy[np.arange(len(points)), (following + turn) % 4] for turn in (0, 2))
    seen = along + across > 0.02  # more than rounding
    return tuple(
        float(np.mean(false[some] / (true + false)[some])) if some.any() else None
        for true, false, some in zip(along.T, across.T, seen.T, strict=True)
    )


def surround_distances(
    photo: np.ndarray, mask: np.ndarray, targets: np.ndarray, surround: float = SURROUND
) -> tuple[float | None, float | None]:
    """The distance in CIELAB, and in L alone, between the means of a target and a band round it.

    The band leaves out all `targets`. Without a band, both are None.
    """
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    own = np.s_[y : y + height, x : x + width]
    band = max(surround * 2 * np.sqrt(mask[own].sum() / np.pi), 2)
    rim = int(band) + 1
    step = 1 + int(min(max(width, height) + 2 * rim, max(mask.shape))) // _SURROUND_SIDE
    window = np.s_[
        max(y - rim, 0) : y + height + rim : step, max(x - rim, 0) : x + width + rim : step
    ]
    outside = np.ascontiguousarray(~mask[window]).view(np.uint8)
    near = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * step <= band
    around, inside = photo[window][near & ~targets[window]], photo[own][mask[own]]
    if not len(around):
        return None, None
    inside = inside[:: 1 + len(inside) // _SURROUND_SIDE**2]
    target, ground = (to_lab(part[None])[0].mean(0, dtype=float) for part in (inside, around))
    return float(np.linalg.norm(target - ground)), float(abs(target - ground)[0])


def to_lab(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
