"""A model's output at another size. An output is a dict of maps (H, W) and "instances".

Instances that divide the mask have no `pred_masks`. "owners" then holds two (H, W) maps: each
pixel's instance, counted from 1, and the mask.
"""

from collections.abc import Iterable
from typing import Any

import torch
from detectron2.structures import Instances
from torch import Tensor
from torch.nn import functional as F

from ..structures.prediction import MAPS

Output = dict[str, Any]


def instance_masks(output: Output) -> Iterable[Tensor]:
    """Each instance's (H, W) probabilities, one at a time."""
    if "owners" not in output:
        return output["instances"].pred_masks
    owners, mask = output["owners"]
    return (mask * (owners == row + 1) for row in range(len(output["instances"])))


def resize_output(output: Output, height: int, width: int) -> Output:
    """From probabilities at the network's size. Instance masks become (R, height, width) bool."""

    def resize(one: Tensor) -> Tensor:
        return F.interpolate(one[None, None], (height, width), mode="bilinear", antialias=True)[
            0, 0
        ]

    result = {k: resize(v).clamp(0, 1) for k, v in output.items() if k in MAPS}
    if (found := output.get("instances")) is None:
        return result
    scaled = Instances((height, width), **found.get_fields())
    masks = [resize(mask) > 0.5 for mask in instance_masks(output)]
    scaled.pred_masks = (
        torch.stack(masks) if masks else found.scores.new_zeros(0, height, width) > 0
    )
    scaled.pred_boxes = found.pred_boxes.clone()
    scaled.pred_boxes.scale(width / found.image_size[1], height / found.image_size[0])
    return result | {"instances": scaled[scaled.pred_masks.flatten(1).any(1)]}
