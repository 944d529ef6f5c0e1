"""What `rate` says of a target that the user outlined."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .prediction import Instance

GIVEAWAYS = ("colour", "edge", "pattern")
FOUND_IOU = 0.5


@dataclass(frozen=True)
class Giveaway:
    """What shortens a target's time, against the same outline filled with its surround."""

    shares: Mapping[str, float]  # by GIVEAWAYS: they sum to 1, or are all 0 if nothing does
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 of the photo that `parts` covers
    parts: np.ndarray = field(repr=False, compare=False)  # (h, w) 0..1: 1 shortens it most


@dataclass(frozen=True)
class Rating(Instance):
    """With an `error`, nothing was measured. `score` is the detector's, or 0 if it saw nothing."""

    error: str | None = None
    outline_guessed: bool = False  # nothing was seen in its box, so it is the box's ellipse
    time_is_lower_bound: bool = False  # it is the time limit of the model's study
    found: bool | None = None  # whether `predict` gives an instance with an IoU of FOUND_IOU
    iou: float | None = None  # of the nearest of those instances
    gabrat: tuple[float | None, ...] = (None, None, None)  # of CIELAB's L, a and b
    colour_distance: float | None = None  # between the mean CIELAB of target and surround
    luminance_distance: float | None = None  # the same, of L alone
    giveaway: Giveaway | None = None
