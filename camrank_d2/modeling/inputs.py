"""Photos, and training dicts from any mapper, at the network's sizes."""

from typing import Any

import torch
from detectron2.structures import BitMasks, Instances, PolygonMasks
from torch import Tensor
from torch.nn import functional as F


def resize_pixels(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """(C, H, W) in 0..255 to (C, *size) uint8, as a resized file would have them."""
    if pixels.shape[1:] == size:
        return pixels
    # Processors resize bytes several times faster than floats. GPUs resize only floats.
    pixels = pixels.byte() if pixels.device.type == "cpu" else pixels.float()
    pixels = F.interpolate(pixels[None], size, mode="bilinear", antialias=True)[0]
    return pixels.round().byte()


def with_labels(item: dict[str, Any]) -> dict[str, Any]:
    """The stock mapper's dict supervises what its instances can: their union is the mask."""
    if "supervises" in item:
        return item
    item = {key: item[key] for key in ("image", "instances") if key in item}
    if (found := item.get("instances")) is None:
        return item | {"supervises": frozenset()}
    if not len(found):
        masks = BitMasks(torch.zeros(0, *found.image_size))
    elif not found.has("gt_masks"):
        raise ValueError('CamRankRCNN needs outlines: give each annotation a "segmentation"')
    elif isinstance(masks := found.gt_masks, PolygonMasks):
        masks = BitMasks.from_polygon_masks(masks, *found.image_size)
    return item | {
        "instances": Instances(found.image_size, **found.get_fields() | {"gt_masks": masks}),
        "mask": 255 * masks.tensor.any(0),
        "supervises": frozenset({"mask", "uncertainty", "instances", "rank"}),
    }


def resized(item: dict[str, Any], size: tuple[int, int]) -> dict[str, Any]:
    """The image and its labels at this height and width."""
    height, width = item["image"].shape[1:]
    if (height, width) == size:
        return item
    item = item | {"image": resize_pixels(item["image"], size)}
    for key in {"mask", "fixation"} & item.keys():
        item[key] = resize_pixels(item[key][None], size)[0]
    if "instances" in item:
        found = item["instances"] = Instances(size, **item["instances"].get_fields())
        masks = 255 * found.gt_masks.tensor
        found.gt_masks = BitMasks(resize_pixels(masks, size) > 127 if len(found) else masks)
        found.gt_boxes = found.gt_boxes.clone()
        found.gt_boxes.scale(size[1] / width, size[0] / height)
    return item
