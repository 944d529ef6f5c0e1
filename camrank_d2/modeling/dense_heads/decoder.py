"""What a decoder is, and where it is registered."""

from collections.abc import Sequence
from typing import Any

from detectron2.config import CfgNode
from detectron2.utils.registry import Registry
from torch import Tensor, nn

from ..registry import look_up

DECODER_REGISTRY = Registry("DECODER")


class Decoder(nn.Module):
    """Built as `cls(cfg, stage_channels)`."""

    align_corners = False  # how its logits are enlarged to the image
    drafts = False  # whether `passes` gives a rough map first, for training to supervise

    @classmethod
    def from_config(cls, cfg: CfgNode, stage_channels: Sequence[int]) -> dict[str, Any]:
        return {"stage_channels": stage_channels, "channels": cfg.MODEL.DECODERS.CHANNELS}

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        """Stages (N, C_i, H_i, W_i) and the normalised image (N, 3, H, W) to (N, 1, h, w)."""
        raise NotImplementedError

    def passes(self, stages: Sequence[Tensor], image: Tensor) -> list[Tensor]:
        """The draft's logits, if it makes one, and then `forward`'s."""
        return [self(stages, image)]


def build_decoder(name: str, cfg: CfgNode, stage_channels: Sequence[int]) -> Decoder:
    return look_up(DECODER_REGISTRY, name)(cfg, stage_channels)
