"""A model's output at another size. An output is a dict of maps (H, W) and "instances".

Instances that share out the dense mask have no `pred_masks`. "instance_map" then holds two (H, W)
maps: each pixel's instance, counted from 1, and the mask's probability.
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
    if "instance_map" not in output:
        return output["instances"].pred_masks
    return (mask_of(output, number + 1) for number in range(len(output["instances"])))


def mask_of(output: Output, number: Tensor | int) -> Tensor:
    """The dense mask without the other instances. What is under a half stays, to place the edge."""
    numbers, mask = output["instance_map"]
    return mask * ((numbers == number) | (mask <= 0.5))


def resize_output(output: Output, height: int, width: int) -> Output:
    """From probabilities at the network's size. Instance masks become (R, height, width) bool."""

    def resize(one: Tensor) -> Tensor:
        shrinks = max(height, width) < max(one.shape)
        return F.interpolate(one[None, None], (height, width), mode="bilinear", antialias=shrinks)[
            0, 0
        ]

    result = {k: resize(v).clamp_(0, 1) if k in MAPS else v for k, v in output.items()}
    result.pop("instance_map", None)
    if (found := output.get("instances")) is None:
        return result
    scaled = Instances((height, width), **found.get_fields())
    scaled.pred_masks = found.scores.new_zeros(len(found), height, width, dtype=torch.bool)
    for row, mask in enumerate(instance_masks(output)):
        scaled.pred_masks[row] = resize(mask) > 0.5
    scaled.pred_boxes = found.pred_boxes.clone()
    scaled.pred_boxes.scale(width / found.image_size[1], height / found.image_size[0])
    return result | {"instances": scaled}
