"""From the mask head's small masks to soft masks at the network's input size, S."""

import torch
from torch import Tensor

_COVERED = 0.7


def paste(masks: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
    """Masks (R, M, M) into their boxes (R, 4), bilinearly: (R, height, width)."""
    cells = int(masks.shape[-1])
    centres = torch.arange(cells, device=masks.device) + 0.5

    def weights(low: Tensor, high: Tensor, side: int) -> Tensor:
        pixels = torch.arange(side, device=masks.device)[None, :, None] + 0.5
        position = (pixels - low[:, None, None]) * cells / (high - low)[:, None, None]
        return (1 - (position - centres).abs()).clamp(min=0)  # (R, S, M)

    rows, columns = (
        weights(boxes[:, 1], boxes[:, 3], height),
        weights(boxes[:, 0], boxes[:, 2], width),
    )
    return rows @ masks @ columns.transpose(1, 2)


def support(masks: Tensor, dense: Tensor) -> Tensor:
    """(R,): the mean of the dense mask (1, S, S), weighted by each of masks (R, S, S)."""
    return (masks * dense).sum((1, 2)) / (masks.sum((1, 2)) + 1e-6)


def sharpen(masks: Tensor, dense: Tensor) -> Tensor:
    """Near an edge, where masks (R, S, S) are soft, the dense mask (1, S, S) decides.

    Where it sees nothing of an instance, the instance keeps its own outline.
    """
    seen = support(masks, dense)[:, None, None]
    return torch.where(seen > 0.5, torch.minimum(dense, 2.5 * masks), masks)


def drop_covered(masks: Tensor) -> Tensor:
    """Rows of masks (R, S, S), best first, that are neither empty nor mostly inside better ones.

    Box NMS lets a part of an animal survive beside the whole, and a pair beside its members.
    """
    solid = (masks[:, ::2, ::2] > 0.5).flatten(1).float()
    area = solid.sum(1)
    covered = (solid * (solid.cumsum(0) > 1)).sum(1)
    return ((area > 0) & (covered <= _COVERED * area)).nonzero()[:, 0]
