"""The decoder of LSR's figure 3."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from .blocks import DenseASPP, DualAttention, conv_bn, logit_head, resize
from .decoder import DECODER_REGISTRY, Decoder


@DECODER_REGISTRY.register()
class DualAttentionDecoder(Decoder):
    """Reduce each stage, attend, join at the finest stride, and end in one DenseASPP."""

    @configurable
    def __init__(self, *, stage_channels: Sequence[int], channels: int, max_key_side: int = 0):
        super().__init__()
        self.reducers = nn.ModuleList(
            nn.Sequential(conv_bn(width, channels, 3), DualAttention(channels, max_key_side))
            for width in stage_channels
        )
        self.context = DenseASPP(len(stage_channels) * channels, channels)
        self.head = logit_head(channels, 3)

    @classmethod
    def from_config(cls, cfg: CfgNode, stage_channels: Sequence[int]) -> dict[str, Any]:
        shared = super().from_config(cfg, stage_channels)
        return shared | {"max_key_side": cfg.MODEL.DECODERS.MAX_KEY_SIDE}

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        size = stages[0].shape[-2:]
        reduced = [resize(f(stage), size) for f, stage in zip(self.reducers, stages, strict=True)]
        return self.head(self.context(torch.cat(reduced, 1)))
