"""Decoders for a transformer, whose four stages all have stride 16."""

from collections.abc import Sequence

import torch
from detectron2.config import configurable
from torch import Tensor, nn
from torch.nn import functional as F

from .blocks import DualAttention, Residual, conv_bn, logit_head, resize
from .decoder import DECODER_REGISTRY, Decoder


def _mixer(inputs: int, width: int, dilations: Sequence[int]) -> nn.Sequential:
    blocks = (Residual(width, dilation) for dilation in dilations)
    return nn.Sequential(conv_bn(inputs, width, 1), *blocks)


def _join(stages: Sequence[Tensor], training: bool) -> Tensor:
    # Cached features come in few views, so dropout stands in for augmentation.
    return F.dropout2d(torch.cat(list(stages), 1), 0.1, training)


@DECODER_REGISTRY.register()
class TokenDecoder(Decoder):
    """For smooth maps: stays at the tokens' resolution."""

    @configurable
    def __init__(self, *, stage_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.mix = _mixer(sum(stage_channels), 2 * channels, (1, 4))
        self.attention = DualAttention(2 * channels, max_key_side=16)
        self.context = Residual(2 * channels, 2)
        self.head = logit_head(2 * channels, 3)

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        return self.head(self.context(self.attention(self.mix(_join(stages, self.training)))))


@DECODER_REGISTRY.register()
class AffinityDecoder(Decoder):
    """For masks: it drafts one, mends it from which tokens are alike, and finds its edge."""

    drafts = True

    @configurable
    def __init__(self, *, stage_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        c = channels
        self.mix = _mixer(sum(stage_channels), 3 * c, (1,))
        self.draft_head = logit_head(3 * c)
        self.from_likeness = conv_bn(7, 3 * c, 3, relu=False)
        self.mend = nn.Sequential(Residual(3 * c, 3), DualAttention(3 * c, max_key_side=16))
        # A token knows where in its patch the edge lies: unfold that instead of interpolating.
        self.unfold = nn.Sequential(conv_bn(3 * c, 4 * c, 1), nn.PixelShuffle(2))
        self.at8 = conv_bn(c, c, 3)
        self.coarse_head = logit_head(c)
        self.narrow = nn.Conv2d(c, c // 2, 1, bias=False)
        self.image4 = conv_bn(3, c // 2, 5, stride=4)
        self.at4 = nn.Sequential(conv_bn(c // 2, c // 2, 3), conv_bn(c // 2, c // 2, 3))
        self.edge_head = nn.Conv2d(c // 2, 1, 1, bias=False)

    def forward(self, stages: Sequence[Tensor], image: Tensor) -> Tensor:
        return self.passes(stages, image)[-1]

    def passes(self, stages: Sequence[Tensor], image: Tensor) -> list[Tensor]:
        x = self.mix(_join(stages, self.training))
        draft = self.draft_head(x)
        likeness = _compare(stages[-2:], draft.detach().sigmoid())
        x = self.mend(x + self.from_likeness(likeness))
        x8 = self.at8(self.unfold(x).contiguous(memory_format=torch.channels_last))
        image4 = self.image4(image)
        size = image4.shape[-2:]
        x4 = self.at4(resize(self.narrow(x8), size) + image4)
        return [draft, resize(self.coarse_head(x8), size) + self.edge_head(x4)]


def _compare(stages: Sequence[Tensor], draft: Tensor) -> Tensor:
    """What an image's own tokens say of its draft mask (N, 1, h, w), with nothing to learn.

    Returns (N, 7, h, w): each token's likeness to the object and to the ground in two stages, the
    draft, and the draft's mean over each token's neighbours, loosely and strictly chosen.
    """
    tokens = [F.normalize(stage.detach().flatten(2).transpose(1, 2), dim=2) for stage in stages]
    p = draft.flatten(2).transpose(1, 2)  # (N, hw, 1)
    sides = torch.cat([p, 1 - p], 2).transpose(1, 2) ** 2
    likeness = [2 * each @ F.normalize(sides @ each, dim=2).transpose(1, 2) for each in tokens]
    # A token is left out of its own neighbours, so that they give a second opinion.
    itself = 2 * torch.eye(int(p.shape[1]), device=p.device)
    cosines = tokens[-1] @ tokens[-1].transpose(1, 2) - itself
    votes = [(focus * cosines).softmax(2) @ p for focus in (10, 25)]
    maps = torch.cat([*likeness, p, *votes], 2)
    return maps.reshape(-1, *draft.shape[-2:], maps.shape[2]).permute(0, 3, 1, 2)
