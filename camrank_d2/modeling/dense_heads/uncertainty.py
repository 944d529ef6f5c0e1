"""CANet's confidence network. Its map is high where the mask is likely wrong."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import Conv2d
from torch import Tensor, nn
from torch.nn import functional as F

from .blocks import resize


def _conv(inputs: int, outputs: int, padding: int) -> Conv2d:
    norm, activation = nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True)
    return Conv2d(inputs, outputs, 3, padding=padding, norm=norm, activation=activation)


class _Down(nn.Module):
    """CANet eq. 1."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(inputs, outputs, 0), _conv(outputs, outputs, 0)
        self.pad = nn.ReplicationPad2d(1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.conv2(self.pad(self.conv1(self.pad(x)))))


class _Up(nn.Module):
    """CANet eq. 2."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
        self.norm = nn.BatchNorm2d(outputs)
        self.conv1, self.conv2 = _conv(2 * outputs, outputs, 1), _conv(outputs, outputs, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.dropout(F.leaky_relu_(self.norm(self.enlarge(x)), 0.2))
        x = torch.cat([resize(x, skip.shape[-2:]), skip], 1)
        return self.dropout(self.conv2(self.conv1(x)))


class UncertaintyUNet(nn.Module):
    @configurable
    def __init__(
        self,
        *,
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        dropout: float = 0.5,
        stride: int = 1,
        anchored: bool = False,
        adversarial: bool = False,
    ) -> None:
        super().__init__()
        self.down = nn.ModuleList(_Down(a, b, dropout) for a, b in pairwise((4, *widths)))
        self.shrink = nn.ModuleList(nn.Conv2d(w, w, 3, stride=2, padding=1) for w in widths[:-1])
        self.up = nn.ModuleList(_Up(b, a, dropout) for a, b in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 1, 3, padding=1)
        self.anchor_gain = nn.Parameter(torch.ones(1)) if anchored else None
        self.stride = stride
        self.adversarial = adversarial

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        keys = cfg.MODEL.UNCERTAINTY
        return {
            "widths": keys.WIDTHS,
            "dropout": keys.DROPOUT,
            "stride": keys.STRIDE,
            "anchored": keys.ANCHORED,
            "adversarial": keys.SUPERVISION == "adversarial",
        }

    def forward(self, probability: Tensor, image: Tensor) -> Tensor:
        """Mask probability (N, 1, H, W) and normalised image (N, 3, H, W) to float32 logits.

        No gradient flows back into the mask.
        """
        probability = probability.detach()
        seen = probability
        if self.anchor_gain is not None:
            # As a logit, a faint doubt is as plain to see as a strong one.
            seen = _logit(probability, 1e-4) / 4
        x = torch.cat([seen, image], 1).contiguous(memory_format=torch.channels_last)
        x = F.avg_pool2d(x, self.stride) if self.stride > 1 else x
        skips = []
        for down, shrink in zip(self.down[:-1], self.shrink, strict=True):
            skips.append(down(x))
            x = shrink(skips[-1])
        x = self.down[-1](x)
        for up in reversed(self.up):
            x = up(x, skips.pop())
        logits = resize(self.head(x).float(), probability.shape[-2:])
        if self.anchor_gain is not None:
            logits = logits + self.anchor_gain * _logit(2 * probability * (1 - probability), 1e-4)
        return logits

    def to_uncertainty(self, logits: Tensor) -> Tensor:
        """The map in 0..1; CANet eq. 7 when the UNet was trained as a discriminator."""
        return (2 * logits.sigmoid() - 1).abs() if self.adversarial else logits.sigmoid()


def _logit(probability: Tensor, floor: float) -> Tensor:
    return torch.log((probability + floor) / (1 - probability + floor))
