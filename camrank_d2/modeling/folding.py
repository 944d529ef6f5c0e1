"""Folding normalisation and low-rank updates into the weights, for inference."""

import torch
from detectron2.layers import Conv2d, FrozenBatchNorm2d
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from .backbones.lora import LowRankUpdate


@torch.no_grad()
def fold_norms(model: nn.Module) -> None:
    """In place. The model can no longer be trained or saved."""
    for update in model.modules():
        if isinstance(update, LowRankUpdate):
            update.merge()
    for conv in model.modules():
        if isinstance(conv, Conv2d) and isinstance(conv.norm, nn.BatchNorm2d | FrozenBatchNorm2d):
            norm = conv.norm
            assert norm.running_mean is not None and norm.running_var is not None
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
            conv.norm = None
