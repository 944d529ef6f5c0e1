"""A mask head that tells an animal from the one that touches it."""

from typing import Any

import torch
from detectron2.config import configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_MASK_HEAD_REGISTRY
from detectron2.modeling.roi_heads import MaskRCNNConvUpsampleHead
from torch import Tensor, nn
from torch.nn import functional as F

_GROUPS = 8  # of channels, each with a likeness of its own


@ROI_MASK_HEAD_REGISTRY.register()
class AffinityMaskHead(MaskRCNNConvUpsampleHead):
    """Each cell is also told its place in the box, and how like it is to the box's middle.

    A few convolutions see only that a cell is on some animal. With the new layer at zero, as it
    starts, this is the stock head.
    """

    @configurable
    def __init__(self, input_shape: ShapeSpec, **kwargs: Any) -> None:
        super().__init__(input_shape, **kwargs)
        self.affinity = _Affinity(input_shape.channels)

    def layers(self, x: Tensor) -> Tensor:
        x = self.affinity(x)
        for layer in list(self)[:-1]:
            x = layer(x)
        return x


class _Affinity(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(_GROUPS + 3, channels, 1, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        """(R, C, M, M) in and out."""
        channels, side = int(x.shape[1]), int(x.shape[2])
        axis = torch.linspace(-1, 1, side, device=x.device)
        across, down = axis.expand(side, side), axis[:, None].expand(side, side)
        distance = across**2 + down**2
        weight = (-3 * distance).flatten().softmax(0)
        cells = x.reshape(-1, _GROUPS, channels // _GROUPS, side * side)
        likeness = (F.normalize(cells, dim=2) * F.normalize(cells @ weight[:, None], dim=2)).sum(2)
        place = torch.stack([across, down, distance]).expand(x.shape[0], -1, -1, -1)
        return x + super().forward(
            torch.cat([4 * likeness.reshape(-1, _GROUPS, side, side) - 3, place], 1)
        )
