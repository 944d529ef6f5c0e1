"""The one result type: what a model says about a photo, at the photo's own size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from . import rle

MAPS = ("mask", "fixation", "uncertainty")
# From a photo and a box x0, y0, x1, y1 to the object's (H, W) mask, and whether that is a guess.
Outliner = Callable[[np.ndarray, Sequence[float]], tuple[np.ndarray, bool]]


@dataclass(frozen=True)
class ModelInfo:
    """`trained_on` maps each output that was trained to the names of the data that trained it.

    Its keys are among "mask", "fixation", "uncertainty", "instances", "rank" and "search_time".
    """

    name: str
    rank_names: tuple[str, ...]
    trained_on: Mapping[str, Sequence[str]]
    score_threshold: float


@dataclass(frozen=True)
class Instance:
    """One object. The rank fields are None when the model was not trained on ranks."""

    segmentation: rle.Rle
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels
    score: float  # 1 - P(background)
    rank_probs: tuple[float, ...] | None = None  # of ranks 1..K, given an object; sums to 1
    search_time_s: float | None = None  # how long people take to find it
    search_time_interval_s: tuple[float, float] | None = None  # holds 80% of true times
    # The chance that it makes the photo's answer wrong, if it is reported and if it is not.
    risks: tuple[float, float] | None = None

    @property
    def mask(self) -> np.ndarray:
        """(H, W) bool."""
        return rle.decode(self.segmentation)

    @property
    def rank(self) -> int | None:
        """The likeliest rank: 1 is the hardest to spot."""
        return None if self.rank_probs is None else int(np.argmax(self.rank_probs)) + 1

    @property
    def expected_rank(self) -> float | None:
        if self.rank_probs is None:
            return None
        return sum(rank * prob for rank, prob in enumerate(self.rank_probs, 1))


@dataclass(frozen=True, eq=False)
class Prediction:
    """Maps are (H, W) float32 probabilities. An output not trained or asked for is None."""

    height: int
    width: int
    mask: np.ndarray | None = None
    fixation: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    instances: tuple[Instance, ...] | None = None  # at or above the score threshold, best first
    candidates: tuple[Instance, ...] = ()  # below the threshold; average precision needs them
    rank_names: tuple[str, ...] = ()  # of ranks 1..K; empty when ranks were not trained
    doubt: float | None = None  # 0..1: the probability of a miss or a false object
    unseen_risk: float | None = None  # the part of it that is for an animal with no candidate
    at_limit: bool = False  # it has TEST.DETECTIONS_PER_IMAGE candidates, so more may be lost
    rank_image: np.ndarray | None = None  # (H, W) ranks that another tool gave without instances

    @property
    def rank_map(self) -> np.ndarray | None:
        """(H, W) uint8 in 0..K, with the higher score on top."""
        if self.instances is None or not self.rank_names:
            return self.rank_image
        ranks = np.zeros((self.height, self.width), np.uint8)
        for instance in sorted(self.instances, key=lambda instance: instance.score):
            if instance.rank is not None:
                ranks[instance.mask] = instance.rank
        return ranks


def to_bytes(probability: np.ndarray) -> np.ndarray:
    """A map as it is stored and scored: probability x 255, rounded and never stretched."""
    if probability.dtype == np.uint8:  # read from another tool's file
        return probability
    return np.rint(probability * np.float32(255)).astype(np.uint8)
