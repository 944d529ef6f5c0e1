"""Outlining the object in a box that a person drew."""

from collections.abc import Sequence

import torch
from detectron2.config import CfgNode
from torch import Tensor

from .dense_heads.blocks import resize
from .inputs import resize_pixels
from .meta_arch import CamRankRCNN


@torch.inference_mode()
def outline_box(
    model: CamRankRCNN, photo: Tensor, box: Sequence[float], keys: CfgNode
) -> tuple[Tensor, bool]:
    """(H, W) bool for a photo (3, H, W), and whether it is only the box's ellipse.

    `box` is x0, y0, x1, y1, and `keys` are MODEL.ZOOM.
    """
    x0, y0, x1, y1 = box
    side, window, offsets = keys.BOX_MARGIN * max(x1 - x0, y1 - y0), [], []
    for low, high, whole in ((y0, y1, photo.shape[1]), (x0, x1, photo.shape[2])):
        length = min(max(round(side), 1), whole)
        start = min(max(round((low + high - length) / 2), 0), whole - length)
        window.append(slice(start, start + length))
        offsets.append(
            (2 * torch.arange(start, start + length) + 1 - low - high) / max(high - low, 1)
        )
    (rows, columns), down, across = window, offsets[0][:, None], offsets[1]
    mask = torch.zeros(photo.shape[1:], dtype=torch.bool)
    if "mask" in model.output_names:
        size = model.zoom.close_up_size if model.zoom else model.size
        view = resize_pixels(photo[:, rows, columns], (size, size))[None]
        logits = model.encode(view, fixation=False, mask=True).dense.masks[-1]
        boxed = (across.abs() <= 1) & (down.abs() <= 1)
        logits = resize(logits, boxed.shape)[0, 0].cpu().masked_fill(~boxed, -torch.inf)
        # A person has said that something is there, so fainter evidence will do.
        under, least = keys.BOX_LOGITS
        mask[rows, columns] = seen = logits > (logits.max() - under).clamp(least, 0)
        if seen.sum() > keys.BOX_FILL * boxed.sum():
            return mask, False
    mask[rows, columns] = across**2 + down**2 <= 1
    return mask, True
