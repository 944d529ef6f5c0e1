"""What gives a target away, found by painting parts of it over with its surround.

Only the image cues are measured again: the tokens would each need a pass of the trunk.
"""

from itertools import permutations, product

import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from ..modeling.roi_heads.appearance_cues import IMAGE_CUES, BackgroundStats
from ..modeling.roi_heads.rank_head import RankHead
from ..structures.rating import GIVEAWAYS, Giveaway

_EDGE = 3  # pixels of the frame, inside the outline
_PARTS, _PARTS_IF_LARGE, _LARGE = 6, 4, 40_000  # along each side; pixels of a window
_NOTHING = 0.02  # of the log of the search


@torch.inference_mode()
def giveaway(
    background: BackgroundStats, target: torch.Tensor, head: RankHead, size: tuple[int, int]
) -> Giveaway:
    """`target` is (h, w) in the frame of one photo's `background`. `size` is that photo's."""
    rows, columns = window = _window(target.cpu().numpy())
    lab = background.lab[0, :, rows, columns].permute(1, 2, 0).cpu().numpy()
    inside = target[window].cpu().numpy()
    covered = inside > 0
    hidden = _filled(lab, covered | (background.hidden[0][window] > 0).cpu().numpy())
    difference = (lab - hidden) * covered[..., None]
    down, across = np.divide(size, target.shape).tolist()
    box = (columns.start * across, rows.start * down, columns.stop * across, rows.stop * down)

    def ease(changes: list[np.ndarray]) -> list[float]:
        copies = torch.from_numpy(lab + np.stack(changes)).to(target).permute(0, 3, 1, 2)
        image, free = (
            torch.arange(len(copies), device=target.device),
            background.free[..., rows, columns],
        )
        cues = background.cues(
            copies.contiguous(), free, target[window].expand(len(copies), -1, -1), image
        )
        return (cues @ head.state_dict()["ease.weight"][0, : len(IMAGE_CUES)]).tolist()

    depth = distance_transform_edt(covered)
    core = np.clip((depth - _EDGE) / 2, 0, 1) if depth.max() > _EDGE + 2 else depth / depth.max()
    core = core[..., None].astype(np.float32)
    tint = np.tensordot(core[..., 0], difference, 2) / core.sum() * inside[..., None]
    layers = (tint, (difference - tint) * (1 - core), (difference - tint) * core)
    choices = list(product((False, True), repeat=3))
    removed = [-np.tensordot(np.logical_not(shown), layers, 1) for shown in choices]
    eases = dict(zip(choices, ease(removed), strict=True))
    # Shapley values: what each layer adds, over every order in which they could be put back.
    gains = np.zeros(3)
    for order in permutations(range(3)):
        steps = [eases[tuple(layer in order[:n] for layer in range(3))] for n in range(4)]
        gains[list(order)] += np.diff(steps) / 6
    gains = gains.clip(0)
    if gains.sum() < _NOTHING:
        return Giveaway(dict.fromkeys(GIVEAWAYS, 0.0), box, np.zeros_like(inside))

    parts = np.zeros_like(inside)
    bumps = [part for part in _parts(covered) if (part * inside).sum() > 0.1 * part.sum()]
    without = (
        ease([-difference * np.minimum(2 * part, 1)[..., None] for part in bumps]) if bumps else []
    )
    for part, left in zip(bumps, without, strict=True):
        parts += part * max(eases[True, True, True] - left, 0) / (part * (inside + 0.5)).sum()
    parts *= inside
    shares = dict(zip(GIVEAWAYS, (gains / gains.sum()).tolist(), strict=True))
    return Giveaway(shares, box, parts / (parts.max() or 1))


def _window(target: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that the cues of a target (h, w) read."""
    x, y, width, height = cv2.boundingRect((target > 0).view(np.uint8))
    rim = np.clip(np.sqrt(target.sum() / np.pi), 3, 32) + 12
    rows, columns = (
        slice(max(int(start - rim) // 4 * 4, 0), min(-(-int(start + length + rim) // 4) * 4, whole))
        for start, length, whole in zip((y, x), (height, width), target.shape, strict=True)
    )
    return rows, columns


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
