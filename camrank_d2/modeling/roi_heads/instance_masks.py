"""From the mask head's small masks to instances."""

import torch
from torch import Tensor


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


def covered(solid: Tensor, image: Tensor, share: float) -> Tensor:
    """(R,) bool: the masks (R, h, w) that are empty, or lie mostly inside better ones.

    They come by `image` (R,), best first. Box NMS lets a part of an animal survive beside the
    whole, and a pair beside its members.
    """
    solid = solid.flatten(1).float()
    rows = torch.arange(image.shape[0], device=image.device)
    better = ((image[:, None] == image) & (rows[:, None] > rows)).float()
    area = solid.sum(1)
    return (area == 0) | ((solid * (better @ solid > 0)).sum(1) > share * area)
