"""The second mask decoder of a model that version 0.2.0 fine-tuned.

It answers only where a photo looks like the ones that it learnt from. Nothing trains one now.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .blocks import resize
from .decoder import Decoder


class SiteDecoder(nn.Module):
    memory: Tensor  # (M, C) unit vectors: tokens of those photos

    def __init__(self, decoder: Decoder, channels: int, cosines: Sequence[float]) -> None:
        """Between the two `cosines` to the nearest token in memory, its share rises to 1."""
        super().__init__()
        self.cosines = cosines
        self.decoder = decoder
        self.register_buffer("memory", torch.zeros(2048, channels))

    def forward(self, general: Decoder, stages: Sequence[Tensor], image: Tensor) -> list[Tensor]:
        """As `Decoder.passes`, blended with the `general` decoder's."""
        *draft, own = self.decoder.passes(stages, image)
        known, learnt = general(stages, image).float().sigmoid(), own.float().sigmoid()
        nearest = (F.normalize(stages[-1], dim=1).movedim(1, 3) @ self.memory.T).amax(3).float()
        low, high = self.cosines
        share = ((nearest[:, None] - low) / (high - low)).clamp(0, 1)
        # Around a familiar animal the ground may be strange, and the outline is still this one's.
        animal = F.avg_pool2d(learnt, int(learnt.shape[2]) // int(share.shape[2]))
        share = resize(torch.maximum(share, F.max_pool2d(share * animal, 3, 1, 1)), own.shape[-2:])
        # Blended as logits, the one that is surer would win at any share.
        return [*draft, (known + share * (learnt - known)).logit(1e-6)]
