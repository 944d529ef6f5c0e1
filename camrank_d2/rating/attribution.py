"""What gives a target away, found by painting parts of it over with its surround.

Only the image cues are measured again: the tokens would each need a pass of the trunk.
"""

from itertools import permutations, product

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from ..modeling.roi_heads.time_cues import IMAGE_CUES, BackgroundStats, Window
from ..structures.rating import GIVEAWAYS

_EDGE = 3  # pixels of the frame, inside the outline
_PARTS, _PARTS_IF_LARGE, _LARGE = 6, 4, 40_000  # along each side; pixels of a window
_NOTHING = 0.02  # of the log of the search


def giveaways(
    ground: BackgroundStats, target: np.ndarray, weights: np.ndarray
) -> tuple[dict[str, float], Window, np.ndarray]:
    """The shares of GIVEAWAYS, a window of the frame, and a 0..1 map of that window's parts.

    `target` is (h, w) in the ground's frame, and `weights` are the timer's.
    """
    window = ground.window(target)
    lab, inside = ground.lab[window], target[window]
    covered = inside > 0
    hidden = _filled(lab, covered | (ground.targets[window] > 0))
    difference = (lab - hidden) * covered[..., None]

    def ease(change: np.ndarray) -> float:
        cues = ground.cues(target, window, (lab + change).astype(np.float32))
        return float(cues @ weights[: len(IMAGE_CUES)])

    depth = distance_transform_edt(covered)
    core = np.clip((depth - _EDGE) / 2, 0, 1) if depth.max() > _EDGE + 2 else depth / depth.max()
    core = core[..., None].astype(np.float32)
    tint = np.tensordot(core[..., 0], difference, 2) / core.sum() * inside[..., None]
    layers = (tint, (difference - tint) * (1 - core), (difference - tint) * core)
    eases = {
        shown: ease(-sum((x for x, on in zip(layers, shown, strict=True) if not on), 0 * lab))
        for shown in product((False, True), repeat=3)
    }
    # Shapley values: what each layer adds, over every order in which they could be put back.
    gains = np.zeros(3)
    for order in permutations(range(3)):
        steps = [eases[tuple(layer in order[:n] for layer in range(3))] for n in range(4)]
        gains[list(order)] += np.diff(steps) / 6
    gains = gains.clip(0)
    if gains.sum() < _NOTHING:
        return dict.fromkeys(GIVEAWAYS, 0.0), window, np.zeros_like(inside)

    parts = np.zeros_like(inside)
    for part in _parts(covered):
        if (area := (part * inside).sum()) > 0.1 * part.sum():
            gain = eases[True, True, True] - ease(-difference * np.minimum(2 * part, 1)[..., None])
            parts += part * max(gain, 0) / (area + 0.5 * part.sum())
    parts *= inside
    shares = dict(zip(GIVEAWAYS, (gains / gains.sum()).tolist(), strict=True))
    return shares, window, parts / (parts.max() or 1)


def _filled(lab: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """With the surround reflected into what is covered, so that its pattern carries on."""
    if covered.all():
        return lab
    nearest = distance_transform_edt(covered, return_distances=False, return_indices=True)
    limits = np.reshape(covered.shape, (2, 1, 1)) - 1
    rows, columns = np.clip(2 * nearest - np.indices(covered.shape), 0, limits)
    return lab[nearest[0, rows, columns], nearest[1, rows, columns]]


def _parts(covered: np.ndarray) -> list[np.ndarray]:
    """Overlapping (h, w) bumps on a grid over the target, which sum to 1 on it."""
    x, y, width, height = cv2.boundingRect(covered.view(np.uint8))
    count = _PARTS if covered.size < _LARGE else _PARTS_IF_LARGE
    down, across = (
        [
            np.interp(np.arange(whole), np.linspace(start - 0.5, start + length - 0.5, count), peak)
            for peak in np.eye(count)
        ]
        for whole, start, length in zip(covered.shape, (y, x), (height, width), strict=True)
    )
    return [np.outer(row, column).astype(np.float32) for row in down for column in across]
