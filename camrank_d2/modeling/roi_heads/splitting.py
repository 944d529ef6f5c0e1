"""Sharing the dense mask out among the detections, which join and part its regions."""

from dataclasses import dataclass

import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances
from torch import Tensor
from torch.nn import functional as F

from .instance_masks import covered, paste

_GRID = 224  # cells along a side: the mask head's masks are no finer
_MOST = 1023  # detections of one photo


@dataclass(frozen=True)
class Splitter:
    """MODEL.RANKING describes the settings."""

    threshold: float
    reach: float
    share: float
    pairs: bool
    covered_share: float

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Splitter":
        keys = cfg.MODEL.RANKING
        return cls(
            keys.SPLIT_THRESHOLD,
            keys.SPLIT_REACH,
            keys.SPLIT_SHARE,
            keys.SPLIT_PAIRS,
            keys.COVERED_SHARE,
        )

    def __call__(
        self, found: Instances, mask: Tensor, pixels: tuple[Tensor, ...], regions: int, limit: int
    ) -> Tensor:
        """(P,): each pixel's detection, counted from 1, or 0 if its region has none.

        Args:
            found: R detections by photo, best first, with "boxes", "masks" (R, M, M), "odds",
                "image", and "place" among that photo's, of which there are up to `limit`.
            mask: (N, H, W) bool, the dense mask.
            pixels: (P,) each: the photo, row, column and region of the mask's pixels.
            regions: more than the highest region's number.
        """
        (photos, height, width), (photo, y, x, region) = map(int, mask.shape), pixels
        step, slots = max(round((height * width) ** 0.5 / _GRID), 1), min(limit, _MOST) + 1
        coarse, boxes = mask[:, ::step, ::step], found.boxes / step
        masks = paste(found.masks, boxes, *map(int, coarse.shape[1:]))
        solid = (masks > self.reach) & coarse[found.image]
        if self.pairs:
            solid = (
                solid & ~outvoted(solid, found.image, found.odds, self.covered_share)[:, None, None]
            )
        slot = (found.place + 1) * (
            ~covered(solid, found.image, self.covered_share) & (found.place < _MOST)
        )

        # A pixel's likeliest detection has the highest score times probability. Past its mask a
        # detection fades with distance, so that every pixel has one.
        level = found.odds.sigmoid()[:, None, None] * masks + 0.1 - 0.05 * _distances(boxes, masks)
        keys = 2 * (level * 2**20).long() + (masks > self.reach)  # one maximum carries all three
        keys = (keys * slots + slot[:, None, None]) * (slot > 0)[:, None, None]
        best = keys.new_zeros(coarse.shape)
        best = best.scatter_reduce(0, found.image[:, None, None].expand_as(keys), keys, "amax")
        best = best[photo, y // step, x // step]
        likeliest, inside = best % slots, (best // slots % 2).float()

        def totals(index: Tensor, size: int, weights: Tensor) -> Tensor:
            return weights.new_zeros(size).scatter_add(0, index, weights)[index]

        shared = totals(region * slots + likeliest, regions * slots, inside)
        area = totals(region, regions, torch.ones_like(inside))
        takes_part = shared > self.share * area.minimum(
            totals(photo * slots + likeliest, photos * slots, inside)
        )
        # A region's other pixels go to the detection with the largest part in it.
        largest = (shared.long() * slots + likeliest) * takes_part
        largest = largest.new_zeros(regions).scatter_reduce(0, region, largest, "amax") % slots
        rows = torch.ones_like(slot).cumsum(0) * (slot > 0)
        rows = slot.new_zeros(photos * slots).scatter(0, found.image * slots + slot, rows)
        return rows[photo * slots + torch.where(takes_part, likeliest, largest[region])]


def _distances(boxes: Tensor, masks: Tensor) -> Tensor:
    """(R, h, w): from each box's middle, as a share of the grid's longer side."""
    across, down = (
        (torch.arange(int(side), device=boxes.device) + 0.5 - (low + high)[:, None] / 2).square()
        for side, low, high in zip(masks.shape[:0:-1], boxes.T[:2], boxes.T[2:], strict=True)
    )
    return (down[:, :, None] + across[:, None]).sqrt() / max(map(int, masks.shape[1:]))


def outvoted(solid: Tensor, image: Tensor, odds: Tensor, share: float) -> Tensor:
    """(R,) bool: the masks (R, h, w) that two separate ones inside them explain better.

    A pair of animals is also detected as one. Its members are the likelier answer if their log
    `odds` (R,) add up to more than its own.
    """
    solid = F.pad(solid.flatten(1).float(), (0, 0, 0, 1))  # a row to choose when there is none
    image, odds = F.pad(image, (0, 1), value=-1), F.pad(odds, (0, 1))
    shared = (solid @ solid.T) * (image[:, None] == image) / solid.sum(1).clamp(min=1)
    inside = shared > share  # [i, j]: j lies in i
    parts = torch.where(inside & ~inside.T, odds, -1e4)
    best, first = parts.max(1)
    apart = shared.maximum(shared.T)[first] < 1 - share
    return (best + torch.where(apart, parts, -1e4).amax(1) > odds)[:-1]
