"""Rows that belong to different images of a batch, handled without waiting for the device."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms, nms


def to_device(values: Any, like: Tensor) -> Tensor:
    return torch.as_tensor(values).to(like.device, non_blocking=True)


def count_each(group: Tensor, groups: int) -> Any:
    """How many of `group` (R,) are 0, 1, ... `groups` - 1. This waits for the device."""
    counts = (group[:, None] == torch.arange(groups, device=group.device)).sum(0)
    return counts.unbind() if torch.jit.is_tracing() else counts.tolist()  # a list would be frozen


def best_first(scores: Tensor, group: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The order (R,) by group and then by falling score, and each row's place (R,) in its group."""
    ties = 1e-12 * torch.ones_like(scores).double().cumsum(0)  # ONNX has no stable sort
    order = (4 * group - scores.double() / (1 + scores.abs()) + ties).argsort()
    position = order.argsort()
    first = position.new_full((groups,), 2**40).scatter_reduce(0, group, position, "amin")
    return order, position - first[group]


def nms_within(boxes: Tensor, scores: Tensor, group: Tensor, threshold: float) -> Tensor:
    """The rows that NMS keeps in each group. This waits for the device."""
    scores = -best_first(scores, 0 * group, 1)[1].float()  # so that ties fall alike everywhere
    if torch.jit.is_tracing():  # `batched_nms` leaves a branch that ONNX Runtime cannot optimise
        return nms(boxes + 8192.0 * group[:, None], scores, threshold)
    return batched_nms(boxes, scores, group, threshold)


def bounding_boxes(boxes: Tensor, group: Tensor, groups: int) -> Tensor:
    """(groups, 4): the box round each group of boxes (R, 4), or zeros."""
    mirrored = torch.cat([2**20 - boxes[:, :2], boxes[:, 2:]], 1)
    most = boxes.new_zeros(groups, 4).scatter_reduce(
        0, group[:, None].expand(-1, 4), mirrored, "amax"
    )
    return torch.cat([torch.minimum(2**20 - most[:, :2], most[:, 2:]), most[:, 2:]], 1)
