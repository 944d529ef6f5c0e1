"""The ordinal rank head: an object's difficulty gives the odds between neighbouring ranks.

Trained on search times, it reads `appearance_cues`, and the difficulty is the log of the time.
Trained on ranks alone, it reads `gaze_cues`. It trains none of the branches that it reads.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import appearance_cues, gaze_cues

NO_LIMIT = 1e4
_LONGEST_SEARCH = 6.0  # its log, in seconds


class Ranks(NamedTuple):
    logits: Tensor  # (R, K), given that each is an object
    seconds: Tensor | None = None  # (R,): the likeliest rank is the one that it falls in
    interval: Tensor | None = None  # (R, 2): it holds 80% of true times


class RankHead(nn.Module):
    floor: Tensor  # seconds that the response takes, beside the search
    limit: Tensor  # seconds at which the study's trials ended; a longer search is given as this
    factors: Tensor  # (2,): from a time to the ends of its interval

    def __init__(self, num_ranks: int, timed: bool, channels: int = 0) -> None:
        """`channels` are those of the trunk's last stage, which only gaze cues have."""
        super().__init__()
        self.timed = timed
        # The difficulties at which ranks 1 and 2, 2 and 3, ... are equally likely.
        self.cuts = nn.Parameter(num_ranks / 2 - torch.arange(1.0, num_ranks))
        self.steepness = nn.Parameter(torch.ones(1))
        # Linear in the appearance cues, as that carries over to other studies' targets.
        self.ease = (
            nn.Linear(len(appearance_cues.CUES), 1) if timed else _GazeEase(channels, num_ranks - 1)
        )
        if timed:
            self.register_buffer("floor", torch.ones(1))
            self.register_buffer("limit", torch.tensor([NO_LIMIT]))
            self.register_buffer("factors", torch.ones(2))

    @property
    def cuts_s(self) -> list[float]:
        """The times between ranks, ascending."""
        return [round(seconds, 5) for seconds in self.cuts.flip(0).exp().tolist()]

    def forward(self, cues: Tensor) -> Ranks:
        """From cues (R, C)."""
        if not self.timed:
            return Ranks(self._logits(-self.ease(cues)))
        seconds = self.floor + (-self.ease(cues)).clamp(max=_LONGEST_SEARCH).exp()
        given = seconds.minimum(self.limit)
        return Ranks(self._logits(seconds.log()), given[:, 0], given * self.factors)

    def _logits(self, difficulty: Tensor) -> Tensor:
        return F.pad((self.steepness * (self.cuts - difficulty)).cumsum(1), (1, 0))


class _GazeEase(nn.Module):
    """With no time to order them, each step between two ranks has weights of its own."""

    def __init__(self, channels: int, steps: int) -> None:
        super().__init__()
        self.from_cues = nn.Sequential(
            nn.Linear(gaze_cues.COUNT, 32), nn.GELU(), nn.Linear(32, steps, bias=False)
        )
        self.from_features = nn.Linear(channels, steps, bias=False)
        nn.init.zeros_(self.from_features.weight)

    def forward(self, cues: Tensor) -> Tensor:
        # Ranked data is scarce: with dropout, the features cannot memorise it.
        features = F.dropout(cues[:, gaze_cues.COUNT :], 0.3, self.training)
        return self.from_cues(cues[:, : gaze_cues.COUNT]) + self.from_features(features)
