"""The views that the ROI heads read: whole photos, and close-ups of parts of them."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from detectron2.modeling.poolers import ROIPooler, assign_boxes_to_levels
from detectron2.structures import Boxes
from torch import Tensor

from ..batching import count_each, to_device

Features = dict[str, Tensor]


class Views(NamedTuple):
    """V views of N photos. The first N are the whole photos. Boxes are in the photos' maps."""

    features: list[Features]  # a pyramid for each pass of the backbone
    image: Tensor  # (V,) the photo
    windows: Tensor  # (V, 4) the part of it that is seen
    inner: Tensor  # (V, 4) the part in which an object is surely not cut off
    sizes: Tensor  # (V, 2) the view's own width and height
    photos: int  # N

    @classmethod
    def whole(
        cls,
        features: Features,
        sizes: Sequence[Sequence[int]],
        map_size: Sequence[int] | None = None,
    ) -> "Views":
        """For images of these heights and widths, whose maps have `map_size` or else their own."""
        like = next(iter(features.values()))
        boxes = [[0.0, 0.0, *map(float, (map_size or size)[::-1])] for size in sizes]
        windows, own = to_device(boxes, like), to_device([size[::-1] for size in sizes], like)
        image = torch.arange(len(sizes), device=like.device)
        return cls([features], image, windows, windows, own.float(), len(sizes))

    def joined(self, other: "Views") -> "Views":
        tables = map(torch.cat, zip(self[1:5], other[1:5], strict=True))
        return Views(self.features + other.features, *tables, self.photos)  # type: ignore[call-arg, arg-type]

    def to_view(self, boxes: Tensor, view: Tensor) -> Tensor:
        origin, scale = self._placement(view)
        return (boxes - origin) * scale

    def to_map(self, boxes: Tensor, view: Tensor) -> Tensor:
        origin, scale = self._placement(view)
        return boxes / scale + origin

    def clip(self, boxes: Tensor, view: Tensor) -> Tensor:
        windows = self.windows[view]
        return boxes.maximum(windows[:, :2].repeat(1, 2)).minimum(windows[:, 2:].repeat(1, 2))

    def closest(self, boxes: Tensor, image: Tensor) -> Tensor:
        """(R,): for boxes (R, 4) of these photos (R,), the smallest view that shows each whole."""
        if int(self.image.shape[0]) == self.photos:
            return image
        holds = (boxes[:, None, :2] >= self.inner[:, :2]) & (
            boxes[:, None, 2:] <= self.inner[:, 2:]
        )
        area = (self.windows[:, 2:] - self.windows[:, :2]).prod(1)
        return torch.where(holds.all(2) & (image[:, None] == self.image), area, torch.inf).argmin(1)

    def pool(self, pooler: ROIPooler, names: Sequence[str], boxes: Tensor, view: Tensor) -> Tensor:
        """What `pooler` gives for boxes (R, 4) in their views (R,), waiting for the device once."""
        boxes = self.to_view(boxes, view)
        counts = [int(features[names[0]].shape[0]) for features in self.features]
        places = [(index, row) for index, count in enumerate(counts) for row in range(count)]
        which, row = to_device(places, view)[view].unbind(1)
        scales = (
            pooler.min_level,
            pooler.max_level,
            pooler.canonical_box_size,
            pooler.canonical_level,
        )
        bucket = which * len(names) + assign_boxes_to_levels([Boxes(boxes)], *scales)
        order = bucket.argsort()
        rois, pooled, start = torch.cat([row[:, None].float(), boxes], 1)[order], [], 0
        buckets = [*product(self.features, zip(names, pooler.level_poolers, strict=True))]
        for (features, (name, level)), size in zip(
            buckets, count_each(bucket, len(buckets)), strict=True
        ):
            pooled.append(level(features[name], rois[start : start + size]))
            start = start + size
        return torch.cat(pooled)[order.argsort()]

    def _placement(self, view: Tensor) -> tuple[Tensor, Tensor]:
        low, high = self.windows[view].split(2, 1)
        return low.repeat(1, 2), (self.sizes[view] / (high - low)).repeat(1, 2)
