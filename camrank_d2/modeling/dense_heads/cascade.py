"""The decoders of the released LSR and CANet networks."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from .blocks import RCAB, DilatedSum, DualAttention, dilated_head, resize, triple_conv
from .decoder import DECODER_REGISTRY, Decoder


@DECODER_REGISTRY.register()
class ConcatDecoder(Decoder):
    """LSR's fixation decoder: all stages joined at once."""

    align_corners = True

    @configurable
    def __init__(self, *, stage_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.reducers = nn.ModuleList(DilatedSum(width, channels) for width in stage_channels)
        self.fuse = RCAB(len(stage_channels) * channels)
        self.head = dilated_head(len(stage_channels) * channels)

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        size = stages[0].shape[-2:]
        reduced = [resize(f(s), size, True) for f, s in zip(self.reducers, stages, strict=True)]
        return self.head(self.fuse(torch.cat(reduced, 1)))


@DECODER_REGISTRY.register()
class CascadeDecoder(Decoder):
    """Fuses from coarse to fine; each step reads all earlier results and one more stage."""

    align_corners = True
    finest = 0  # index of the last stage to be fused

    @configurable
    def __init__(
        self,
        *,
        stage_channels: Sequence[int],
        channels: int,
        inner_reducer: str = "dilated",
        attention: bool = False,
        max_key_side: int = 0,
    ) -> None:
        super().__init__()
        used = range(len(stage_channels) - 1, self.finest - 1, -1)
        self.reducers = nn.ModuleList(DilatedSum(stage_channels[i], channels) for i in used)
        self.attention = nn.ModuleList(
            DualAttention(channels, max_key_side, 2) if attention and i > 0 else nn.Identity()
            for i in used
        )
        widths = [channels * count for count in range(2, len(used) + 1)]
        reducer = DilatedSum if inner_reducer == "dilated" else triple_conv
        self.fuse = nn.ModuleList(RCAB(width) for width in widths)
        self.inner = nn.ModuleList(reducer(width, channels) for width in widths[:-1])
        self.head = dilated_head(widths[-1])

    @classmethod
    def from_config(cls, cfg: CfgNode, stage_channels: Sequence[int]) -> dict[str, Any]:
        return super().from_config(cfg, stage_channels) | {
            "inner_reducer": cfg.MODEL.DECODERS.CASCADE_REDUCER,
            "attention": cfg.MODEL.DECODERS.CASCADE_ATTENTION,
            "max_key_side": cfg.MODEL.DECODERS.MAX_KEY_SIDE,
        }

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        layers = zip(self.reducers, self.attention, stages[self.finest :][::-1], strict=True)
        coarsest, *finer = (attend(reduce(stage)) for reduce, attend, stage in layers)
        results = [resize(coarsest, finer[0].shape[-2:], True)]
        for step, (stage, fuse) in enumerate(zip(finer, self.fuse, strict=True)):
            size = stage.shape[-2:]
            fused = fuse(torch.cat([*(resize(x, size, True) for x in results), stage], 1))
            if step < len(self.inner):
                results.append(resize(self.inner[step](fused), finer[step + 1].shape[-2:], True))
        return self.head(fused)


@DECODER_REGISTRY.register()
class InitialCascadeDecoder(CascadeDecoder):
    """CANet's first pass, which stops at stride 8."""

    finest = 1
