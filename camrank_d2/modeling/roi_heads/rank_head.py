"""Rank from what draws the eye to an object. It reads the other branches and trains none of them.

A head that was trained on search times ranks an outline by its time, and no longer by its box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from .time_cues import CUES

_STRIDE = 4  # of the maps that cues are read from
_BINS, _RIM = 12, 2  # the box is the middle 8 x 8 of a 12 x 12 window


class Scene(NamedTuple):
    """What the cue head reads, for N images. No part carries a gradient."""

    maps: Tensor  # (N, 5, H/4, W/4): fixation, mask, and three colour channels
    semantics: Tensor  # (N, C, h, w): the trunk's last stage

    @property
    def scale(self) -> float:
        """Cells of `semantics` to an input pixel."""
        return int(self.semantics.shape[-1]) / (_STRIDE * int(self.maps.shape[-1]))

    def rows(self, rows: list[int]) -> "Scene":
        return Scene(self.maps[rows], self.semantics[rows])


@torch.no_grad()
def describe_scene(
    image: Tensor, fixation: Tensor | None, mask: Tensor | None, last_stage: Tensor
) -> Scene:
    """From the normalised image and probabilities (N, 1, H, W), which may be missing."""
    red, green, blue = F.avg_pool2d(image, _STRIDE).split(1, 1)
    # Opponent channels, so that a change of hue counts about as much as one of lightness.
    colour = [(red + green + blue) / 3, red - green, (red + green) / 2 - blue]
    maps = [
        torch.zeros_like(red) if m is None else F.avg_pool2d(m, _STRIDE) for m in (fixation, mask)
    ]
    return Scene(torch.cat([*maps, *colour], 1).contiguous(), last_stage.detach().float())


class Times(NamedTuple):
    seconds: Tensor  # (R,)
    interval: Tensor  # (R, 2): it holds 80% of true times
    rank_probs: Tensor  # (R, K): the likeliest rank is the one that `seconds` falls in


class SearchTimeHead(nn.Module):
    """Search time, as a floor for the response plus a search whose log is linear in the cues.

    engine/search_time.py fits it in closed form.
    """

    weights: Tensor  # (C,), none negative: each cue shortens the search
    offset: Tensor
    floor: Tensor  # seconds
    factors: Tensor  # (2,): from a time to the ends of its interval
    cuts: Tensor  # (K - 1,) ascending seconds
    steepness: Tensor  # of the odds between neighbouring ranks

    def __init__(self, num_ranks: int) -> None:
        super().__init__()
        sizes = {"weights": len(CUES), "factors": 2, "cuts": num_ranks - 1}
        for name in ("weights", "offset", "floor", "factors", "cuts", "steepness"):
            self.register_buffer(name, torch.ones(sizes.get(name, 1)))

    def forward(self, cues: Tensor) -> Times:
        """From (R, C) `time_cues.CUES`."""
        search = (self.offset - cues.to(self.weights) @ self.weights).clamp(max=6)
        seconds = self.floor + search.exp()
        # Neighbouring ranks are equally likely just at their cut, so rank and time cannot disagree.
        steps = self.steepness * (self.cuts.flip(0) / seconds[:, None]).log()
        probs = F.pad(steps.cumsum(1), (1, 0)).softmax(1)
        return Times(seconds, seconds[:, None] * self.factors, probs)


class CueRankHead(nn.Module):
    """Logits of ranks 1..K, given that a box holds an object."""

    ellipse: Tensor
    in_box: Tensor

    num_cues = 14

    def __init__(self, semantic_channels: int, num_ranks: int, timed: bool = False) -> None:
        super().__init__()
        self.timer = SearchTimeHead(num_ranks) if timed else None
        axis = (torch.arange(_BINS) + 0.5 - _BINS / 2) / (_BINS / 2 - _RIM)
        in_box = torch.outer(axis.abs() < 1, axis.abs() < 1).float()
        ellipse = (1.2 - axis[:, None] ** 2 - axis**2).clamp(0, 1) * in_box
        self.register_buffer("in_box", in_box, persistent=False)
        self.register_buffer("ellipse", ellipse, persistent=False)
        self.from_cues = nn.Sequential(
            nn.Linear(self.num_cues, 32), nn.GELU(), nn.Linear(32, num_ranks)
        )
        self.from_semantics = nn.Linear(semantic_channels, num_ranks, bias=False)
        nn.init.zeros_(self.from_semantics.weight)

    def forward(self, scene: Scene, boxes: Sequence[Tensor]) -> Tensor:
        """Boxes (R_i, 4) for each image, in input pixels, to logits (sum R_i, K)."""
        rois = _rois(boxes)
        semantics = roi_align(scene.semantics, rois, 1, scene.scale, 3, aligned=True).flatten(1)
        # Ranked data is scarce: damped and dropped, the semantics cannot memorise it.
        semantics = F.dropout(F.normalize(semantics, dim=1), 0.5, self.training)
        return self.from_cues(self.cues(scene.maps, rois)) + self.from_semantics(semantics)

    def cues(self, maps: Tensor, rois: Tensor) -> Tensor:
        """For rois (R, 5) as image index, x0, y0, x1, y1: (R, 14), each of order 1."""
        row, low, high = rois[:, :1], rois[:, 1:3], rois[:, 3:]
        size = (high - low).clamp(min=1)
        pooled = roi_align(
            F.pad(maps, (0, 0, 0, 0, 0, 1), value=1.0), _windows(rois), _BINS, 1 / _STRIDE, 3, True
        )
        fixation, mask, colour, on_image = pooled[:, 0], pooled[:, 1], pooled[:, 2:5], pooled[:, 5]

        side = _STRIDE * int(maps.shape[-1])
        area = (size[:, 0] * size[:, 1]) / side**2
        mean_fixation = maps[:, 0].mean((1, 2)).index_select(0, row[:, 0].long()) + 1e-6
        share = area / (_BINS - 2 * _RIM) ** 2 / mean_fixation
        masses = [(fixation * w).sum((1, 2)) * share for w in (self.in_box, self.ellipse, 1.0)]
        peak = (fixation * self.in_box).flatten(1).max(1).values
        level = (fixation * self.ellipse).sum((1, 2)) / self.ellipse.sum()

        # Where the mask network sees nothing, the box's ellipse stands in for the object.
        inside = mask * self.in_box + 0.05 * self.ellipse
        outside = (on_image - mask).clamp(min=0) * (1.05 - self.ellipse)
        (mean_in, spread_in), (mean_out, spread_out) = (
            _moments(colour, w) for w in (inside, outside)
        )
        difference = (mean_in - mean_out).norm(dim=1)
        contrast = difference / ((spread_in + spread_out) / 2 + 0.1)

        offset = ((low + high) / side - 1).norm(dim=1)
        cues = [
            *(torch.log(mass + 1e-3) / 2 + 1.5 for mass in masses),
            4 * masses[1].sqrt() - 1,
            4 * peak - 2,
            4 * level - 1,
            torch.log(level + 0.01) + 2,
            torch.log(area) / 2 + 2,
            torch.log(size[:, 0] / size[:, 1]).abs(),
            3 * offset - 1.5,
            torch.log(mean_fixation + 0.01) + 2.5,
            torch.log(difference + 0.05) + 1,
            torch.log(contrast + 0.05) + 1,
            torch.log((spread_in + 0.05) / (spread_out + 0.05)),
        ]
        return torch.stack(cues, 1)


class TokenRankHead(CueRankHead):
    """For a transformer, whose tokens tell the object in a box from its ground."""

    num_cues = 22
    steps: Tensor

    def __init__(self, semantic_channels: int, num_ranks: int, timed: bool = False) -> None:
        super().__init__(semantic_channels, num_ranks, timed)
        # One number, along the scale of ranks, is less to learn than one for each rank.
        self.from_semantics = nn.Linear(semantic_channels, 1, bias=False)
        nn.init.zeros_(self.from_semantics.weight)
        self.register_buffer("steps", torch.linspace(-1, 1, num_ranks), persistent=False)

    def forward(self, scene: Scene, boxes: Sequence[Tensor]) -> Tensor:
        rois = _rois(boxes)
        tokens = F.normalize(scene.semantics, dim=1)
        tokens = roi_align(tokens, _windows(rois), _BINS, scene.scale, 1, True)
        middle, rim = (
            F.normalize((tokens * weight).sum((2, 3)), dim=1)
            for weight in (self.ellipse**2, 1 - self.in_box)
        )
        likeness = (tokens * (middle - rim)[:, :, None, None]).sum(1, keepdim=True)
        outline = (10 * likeness).sigmoid() * self.in_box
        cues = torch.cat([self.cues(scene.maps, rois), self.shares(scene.maps, rois, outline)], 1)
        looks = self.from_semantics(F.dropout(middle, 0.2, self.training))
        return self.from_cues(cues) + looks * self.steps

    def shares(self, maps: Tensor, rois: Tensor, outline: Tensor) -> Tensor:
        """(R, 8): how much of the image's fixation falls in `outline` (R, 1, B, B) and in the box.

        Powers of the map stress its peaks, where the first looks land.
        """
        fixation = maps[:, :1] / (maps[:, :1].amax((2, 3), keepdim=True) + 1e-6)
        powers = torch.cat([fixation, fixation**2, fixation**4], 1)
        pooled = roi_align(powers, _windows(rois), _BINS, 1 / _STRIDE, 3, True)
        size = (rois[:, 3:] - rois[:, 1:3]).clamp(min=1) / (_STRIDE * int(maps.shape[-1]))
        cell = size[:, :1] * size[:, 1:] / (_BINS - 2 * _RIM) ** 2
        totals = powers.mean((2, 3)).index_select(0, rois[:, 0].long()) + 1e-6
        boxed = pooled * self.in_box
        masses = torch.cat([pooled[:, :1] * outline, boxed[:, 1:]], 1).sum((2, 3))
        masses = masses * cell / totals
        cues = [
            torch.log(masses + 1e-3) / 2 + 1.5,
            4 * masses.sqrt() - 1,
            4 * boxed[:, :1].amax((2, 3)) - 2,
            torch.log(outline.sum((2, 3)) * cell + 1e-5) / 2 + 2,
        ]
        return torch.cat(cues, 1)


def _rois(boxes: Sequence[Tensor]) -> Tensor:
    return torch.cat([F.pad(box, (1, 0), value=float(row)) for row, box in enumerate(boxes)])


def _windows(rois: Tensor) -> Tensor:
    """Rois (R, 5) with a rim of their surroundings."""
    low, high = rois[:, 1:3], rois[:, 3:]
    rim = (high - low).clamp(min=1) * _RIM / (_BINS - 2 * _RIM)
    return torch.cat([rois[:, :1], low - rim, high + rim], 1)


def _moments(colour: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Weighted mean (R, 3) and spread (R,) of colour (R, 3, B, B)."""
    weight = (weight / (weight.sum((1, 2), keepdim=True) + 1e-6))[:, None]
    mean = (colour * weight).sum((2, 3))
    variance = ((colour - mean[:, :, None, None]) ** 2 * weight).sum((1, 2, 3))
    return mean, variance.sqrt()
