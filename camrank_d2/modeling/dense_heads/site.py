"""Learning a user's site without forgetting the rest.

A few photos of one site would overwrite what a mask decoder knows of all other animals. So that
decoder stays as it is and a copy learns. The copy answers only where a photo looks like the ones
that it learnt from.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .blocks import resize
from .decoder import Decoder

_MEMORY, _PER_STEP = 2048, 32  # tokens
_GROUND = 0.01  # a token's chance to be remembered, against one of an object


class SiteDecoder(nn.Module):
    memory: Tensor  # (M, C) unit vectors, and zeros where nothing is stored yet
    offered: Tensor  # how many tokens it was chosen from

    def __init__(self, decoder: Decoder, channels: int, cosines: Sequence[float]) -> None:
        """Between the two `cosines` to the nearest token in memory, its share rises to 1."""
        super().__init__()
        self.cosines = cosines
        self.decoder = decoder
        self.register_buffer("memory", torch.zeros(_MEMORY, channels))
        self.register_buffer("offered", torch.zeros((), dtype=torch.int64))

    def train(self, mode: bool = True) -> "SiteDecoder":
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):  # so few photos give poor statistics
                module.eval()
        return self

    def forward(self, general: Decoder, stages: Sequence[Tensor], image: Tensor) -> list[Tensor]:
        """As `Decoder.passes`: its own in training, and else with the `general` decoder's."""
        *draft, own = self.decoder.passes(stages, image)
        if self.training:
            with torch.no_grad():
                before = general([stage[:1] for stage in stages], image[:1])
                self.remember(stages[-1][:1], torch.maximum(before, own[:1]))
            return [*draft, own]
        known, learnt = general(stages, image).float().sigmoid(), own.float().sigmoid()
        share = self.familiarity(stages[-1])
        # Around a familiar animal the ground may be strange, and the outline is still this one's.
        around = F.max_pool2d(share * _per_token(learnt, share), 3, 1, 1)
        share = resize(torch.maximum(share, around), own.shape[-2:])
        # Blended as logits, the one that is surer would win at any share.
        return [*draft, (known + share * (learnt - known)).logit(1e-6)]

    def familiarity(self, stage: Tensor) -> Tensor:
        """(N, C, h, w) to (N, 1, h, w) in 0..1."""
        nearest = (F.normalize(stage, dim=1).movedim(1, 3) @ self.memory.T).amax(3).float()
        low, high = self.cosines
        return ((nearest[:, None] - low) / (high - low)).clamp(0, 1)

    def remember(self, stage: Tensor, logits: Tensor) -> None:
        """Offer tokens of (1, C, h, w), mostly where the logits are high, to a reservoir sample."""
        odds = _per_token(logits.float(), stage).sigmoid().flatten()
        chosen = torch.multinomial(odds.nan_to_num() + _GROUND, min(_PER_STEP, len(odds)))
        tokens = F.normalize(stage[0].flatten(1).T[chosen].float(), dim=1)
        for count, token in enumerate(tokens, int(self.offered)):
            slot = count if count < _MEMORY else int(torch.randint(count + 1, ()))
            if slot < _MEMORY:
                self.memory[slot] = token
        self.offered += len(tokens)


def _per_token(values: Tensor, stage: Tensor) -> Tensor:
    return F.avg_pool2d(values, int(values.shape[2]) // int(stage.shape[2]))
