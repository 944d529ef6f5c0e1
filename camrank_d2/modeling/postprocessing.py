"""A model's output at another size. An output is a dict of maps (H, W) and "instances"."""

from typing import Any

from detectron2.structures import Instances
from torch import Tensor
from torch.nn import functional as F

Output = dict[str, Any]


def resize_output(output: Output, height: int, width: int) -> Output:
    """From probabilities at the network's size. Instance masks become (R, height, width) bool."""

    def resize(maps: Tensor) -> Tensor:
        if not len(maps):
            return maps.new_zeros(0, height, width)
        return F.interpolate(maps[None], (height, width), mode="bilinear", antialias=True)[0]

    result = {k: resize(v[None])[0].clamp(0, 1) for k, v in output.items() if k != "instances"}
    if (found := output.get("instances")) is None:
        return result
    scaled = Instances((height, width), **found.get_fields())
    scaled.pred_masks = resize(found.pred_masks) > 0.5
    scaled.pred_boxes = found.pred_boxes.clone()
    scaled.pred_boxes.scale(width / found.image_size[1], height / found.image_size[0])
    return result | {"instances": scaled[scaled.pred_masks.flatten(1).any(1)]}
