"""Connected regions of a batch of masks, found on the masks' device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .batching import bounding_boxes

# A fixed count needs no wait for the device. Spirals and noise of 4,096 px a side settle in it.
_ROUNDS, _JUMPS = 14, 3


class Regions(NamedTuple):
    """The 8-connected regions of masks (N, H, W), as R runs of pixels along rows.

    The number of regions is known only to the device, so tables of regions have R rows, of which
    the last are unused. Run 0 and region 0 are empty, and stand for the background.
    """

    image: Tensor  # (R,) of each run
    row: Tensor
    start: Tensor  # its first column
    stop: Tensor  # one past its last
    region: Tensor

    def table(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each region's image (R,), box (R, 4) and sum (R,) of `values` (N, H, W).

        A row that is no region has an empty box.
        """
        sums = F.pad(values, (1, 0)).cumsum(2)
        sums = sums[self.image, self.row, self.stop] - sums[self.image, self.row, self.start]
        corners = torch.stack([self.start, self.row, self.stop, self.row + 1], 1)
        return (
            torch.zeros_like(self.image).scatter(0, self.region, self.image),
            bounding_boxes(corners, self.region, self.region.shape[0]).float(),
            torch.zeros_like(sums).scatter_add(0, self.region, sums),
        )

    def pixels(self, mask: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The image, row, column and region (P,) of each pixel of the `mask` that gave these."""
        image, row, column = mask.nonzero().unbind(1)
        begins = (column == 0) | ~mask[image, row, (column - 1).clamp(min=0)]
        return image, row, column, self.region[begins.long().cumsum(0)]


def find_regions(mask: Tensor) -> Regions:
    """Union-find over the runs of (N, H, W) bool masks."""
    padded = F.pad(mask.to(torch.uint8), (1, 1, 0, 1))  # the blank row parts the images
    edges = padded[..., 1:] != padded[..., :-1]
    height, width = int(edges.shape[1]), int(edges.shape[2])
    places = F.pad(edges.flatten().nonzero()[:, 0], (2, 0), value=-3 * width)
    start, stop = places[0::2].contiguous(), places[1::2].contiguous()
    runs = torch.arange(start.shape[0], device=mask.device)

    # Of two runs that touch, one is always the first that the other touches in that row.
    own = torch.cat([runs, runs])
    left, right = (torch.cat([side - width, side + width]) for side in (start, stop))
    other = torch.minimum(torch.searchsorted(stop, left), runs[-1])
    other = torch.where((stop[other] >= left) & (start[other] <= right), other, own)
    parent = runs
    for _ in range(_ROUNDS):
        first, second = parent[own], parent[other]
        low, high = torch.minimum(first, second), torch.maximum(first, second)
        parent = parent.scatter_reduce(0, high, low, "amin")
        for _ in range(_JUMPS):
            parent = parent[parent]
    region = ((parent == runs).long().cumsum(0) - 1)[parent]
    start, stop = start.clamp(min=0), stop.clamp(min=0)
    line = start // width
    return Regions(line // height, line % height, start % width, stop % width, region)
