"""What makes an outlined target quick to find. Every cue grows as the target gets easier.

Most cues ask how unlike the whole ground the target is, since a searcher must reject all of it.
They are logarithms of ratios, and are measured in a frame of one area, whatever the photo's size.
"""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter, map_coordinates
from torch import Tensor
from torch.nn import functional as F

IMAGE_CUES = (
    "size",
    "colour",
    "rare_colour",
    "surround",
    "darkness",
    "blotches",
    "detail",
    "outline",
    "clean_outline",
)
TOKEN_CUES = ("odd_early", "odd_middle", "odd_late", "far_late", "even_ground")
CUES = IMAGE_CUES + TOKEN_CUES

Window = tuple[slice, slice]

_SIDE = 448  # of a square with the frame's area
_TAIL = 0.98  # a target competes with the oddest parts of its ground
_BIN, _CORNER, _BINS = np.array([4, 2, 2]), np.array([0, -64, -64]), np.array([26, 65, 65])  # Lab
_CHROMA = np.array([1, 4, 4], np.float32)  # of squared steps: hue varies less than lightness does


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)


def cover(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(h, w) float32: the share of each cell that a bool or 0..1 mask of any size covers."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask > 0).view(np.uint8))
    down = _overlaps(shape[0], mask.shape[0], y, height)
    across = _overlaps(shape[1], mask.shape[1], x, width)
    return down @ mask[y : y + height, x : x + width].astype(np.float32) @ across.T


class BackgroundStats:
    """A photo less its targets, and how far a target departs from it."""

    def __init__(self, pixels: np.ndarray, targets: np.ndarray) -> None:
        """From (h, w, 3) float32 RGB in 0..1, and (h, w): how much of each pixel is a target."""
        self.lab, self.targets = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), targets
        self.free = 1 - np.minimum(4 * blur(self.targets, 1.5), 1)

        half, patches = _halve(self.lab), _patches(self.lab)
        colours = half[_clear(1 - _halve(self.free))]
        self.lightness = colours[:, 0].mean()
        self.colours = _Spread(colours)
        self.patches = _Spread(patches[_clear(blur(1 - _halve(_halve(self.free)), 1), 0.1)])
        cells = np.ravel_multi_index(np.rint(_cells(colours)).astype(int), _BINS)
        counts = np.bincount(cells, minlength=_BINS.prod()).reshape(_BINS).astype(np.float32)
        self.histogram = gaussian_filter(counts / len(colours), 1, mode="constant", truncate=3)

        self.detail = np.quantile(_detail(self.lab)[_clear(1 - self.free)], _TAIL)

    def window(self, target: np.ndarray) -> Window:
        """The part of the frame that the cues of a target (h, w) read."""
        x, y, width, height = cv2.boundingRect((target > 0).view(np.uint8))
        rim = min(_radius(target), 32) + 12
        rows, columns = (
            slice(max(int(start - rim) // 4 * 4, 0), -(-int(start + length + rim) // 4) * 4)
            for start, length in ((y, height), (x, width))
        )
        return rows, columns

    def cues(self, target: np.ndarray, window: Window, lab: np.ndarray | None = None) -> np.ndarray:
        """IMAGE_CUES of a target (h, w). `lab` stands in for the window's own pixels."""
        lab = self.lab[window] if lab is None else lab
        inside = target[window] + np.float32(1e-12)
        half, halved = _halve(lab), _halve(inside)
        near = blur(halved, min(_radius(inside), 32) / 3) * _halve(self.free[window]) + 1e-12
        own, around = _mean(half, halved), _mean(half, near)

        shown = halved >= halved.max() / 2
        density = map_coordinates(self.histogram, _cells(half[shown]), order=1)
        quartered = _halve(halved)

        normal = np.stack(_gradients(inside, 1))
        rim = np.hypot(*normal) + 1e-12
        nx, ny = (normal / rim)[..., None]
        gx, gy = _gradients(lab)
        across = np.sqrt((gx * nx + gy * ny) ** 2 @ _CHROMA)
        along = np.sqrt((gx * ny - gy * nx) ** 2 @ _CHROMA)
        clutter = _mean(_halve(np.sqrt((gx**2 + gy**2) @ _CHROMA)), near)
        return np.array(
            [
                np.log(inside.sum() / self.targets.size + 1e-7),
                np.log(_mean(self.colours.mahalanobis(half), halved) + 0.02),
                -np.log(np.quantile(density, 0.2) + 1e-6) / 2,
                np.log(self.colours.mahalanobis(self.colours.mean + own - around) + 0.05),
                max(self.lightness - own[0], 0) / 20,
                np.log(_mean(self.patches.mahalanobis(_patches(lab)), quartered) + 0.02),
                _mean(np.log(_detail(lab) / self.detail + 0.1), inside),
                np.log((_mean(across, rim) + 0.2) / (clutter + 0.2)),
                8 * _mean(across / (across + along + 0.15), rim),
            ]
        )


class Reading(NamedTuple):
    ground: BackgroundStats
    targets: list[np.ndarray]  # (h, w) each: how much of each pixel of the frame it covers
    cues: np.ndarray  # (R, C) CUES


def read_cues(
    pixels: np.ndarray,
    stages: Sequence[Tensor],
    masks: Iterable[np.ndarray],
    sure: Sequence[bool] | None = None,
) -> Reading:
    """From (H, W, 3) float32 RGB in 0..1, its four stages (C, h, w), and masks of any size.

    No target is part of another's ground, unless `sure` says that it may be no target.
    """
    scale = _SIDE / np.sqrt(pixels.shape[0] * pixels.shape[1])
    shape = [32 * max(round(side * scale / 32), 1) for side in pixels.shape[:2]]
    method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
    targets = [cover(mask, shape) for mask in masks]
    hidden = sum(compress(targets, sure or repeat(True)), np.zeros(shape, np.float32))
    ground = BackgroundStats(cv2.resize(pixels, shape[::-1], interpolation=method), hidden)
    cues = [ground.cues(target, ground.window(target)) for target in targets]
    return Reading(ground, targets, np.c_[cues, token_cues(stages, targets, hidden)])


def token_cues(
    stages: Sequence[Tensor], targets: Sequence[np.ndarray], hidden: np.ndarray
) -> np.ndarray:
    """(R, 5) TOKEN_CUES, from four stages (C, h, w). `hidden` covers what is not ground."""
    early, middle, late = (_Tokens(stages[index], targets, hidden) for index in (0, 1, 3))
    cues = [
        early.mahalanobis(),
        middle.mahalanobis(),
        late.mahalanobis(),
        late.distance(),
        middle.evenness(),
    ]
    return torch.stack(cues, 1).numpy()


class _Tokens:
    """One stage's tokens, as offsets from the ground's mean. Each method gives a cue (R,)."""

    def __init__(self, stage: Tensor, targets: Sequence[np.ndarray], hidden: np.ndarray) -> None:
        shape = stage.shape[1:]
        self.clear = torch.from_numpy(_clear(cover(hidden, shape), 0.02))
        tokens = F.normalize(stage.detach().float().cpu(), dim=0).permute(1, 2, 0)
        self.offsets = tokens - tokens[self.clear].mean(0)
        # Squared, so that tokens that are mostly ground count for little.
        shares = torch.from_numpy(np.stack([cover(t, shape) for t in targets])).flatten(1) ** 2
        self.shares = F.normalize(shares + 1e-20, p=1, dim=1, eps=0)

    def mahalanobis(self) -> Tensor:
        ground = self.offsets[self.clear]
        covariance = ground.T @ ground / len(ground)
        covariance.diagonal().add_(3 * (covariance.trace() + 1e-4) / len(covariance))
        root = torch.linalg.cholesky(covariance)
        white = torch.linalg.solve_triangular(root, self.offsets.flatten(0, 1).T, upper=False)
        odd = white.square().sum(0)
        return ((self.shares @ odd + 1) / (odd[self.clear.flatten()].quantile(_TAIL) + 1)).log()

    def distance(self) -> Tensor:
        return (self.shares @ self.offsets.square().sum(2).flatten() + 0.01).log()

    def evenness(self) -> Tensor:
        down = self.offsets.diff(dim=0)[self.clear[1:] & self.clear[:-1]]
        across = self.offsets.diff(dim=1)[self.clear[:, 1:] & self.clear[:, :-1]]
        step = torch.cat([down, across]).square().sum(1).mean().nan_to_num()
        return -(step + 0.05).log().expand(len(self.shares))


class _Spread:
    """A cloud of Lab vectors (N, D)."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.mean = vectors.mean(0, dtype=np.float64).astype(np.float32)
        offsets = vectors - self.mean
        # The added variance is a step of about two Lab units, which nobody sees.
        covariance = offsets.T @ offsets / len(vectors) + 5 * np.eye(len(self.mean))
        self.whiten = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
        self.tail = 1.0
        self.tail = max(float(np.quantile(self.mahalanobis(vectors), _TAIL)), 1)

    def mahalanobis(self, vectors: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distance, which is 1 at the edge of the cloud."""
        white = (vectors - self.mean) @ self.whiten
        return np.einsum("...d,...d->...", white, white) / self.tail


def _overlaps(cells: int, whole: int, start: int, length: int) -> np.ndarray:
    """(cells, length): the share of each cell that each of some pixels makes up."""
    edges = np.arange(start, start + length + 1) * cells / whole
    return np.diff(np.clip(edges - np.arange(cells)[:, None], 0, 1)).astype(np.float32)


def _halve(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _clear(covered: np.ndarray, most: float = 0.5) -> np.ndarray:
    """Where the ground shows; if targets fill the frame, its least covered part."""
    clear = covered <= most
    return clear if clear.mean() >= 0.02 else covered <= np.quantile(covered, 0.02)


def _radius(target: np.ndarray) -> float:
    return max(float(np.sqrt(target.sum() / np.pi)), 3)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.tensordot(weights, values, 2) / weights.sum()


def _cells(colours: np.ndarray) -> np.ndarray:
    """(3, N): where colours (N, 3) lie in the histogram."""
    return np.clip((colours - _CORNER) / _BIN, 0, _BINS - 1).T


def _patches(lab: np.ndarray) -> np.ndarray:
    """(h/4, w/4, 27): the 3 x 3 neighbourhoods of a coarse copy."""
    coarse = np.pad(_halve(blur(_halve(lab), 0.7)), ((1, 1), (1, 1), (0, 0)), mode="edge")
    patches = sliding_window_view(coarse, (3, 3), (0, 1))  # type: ignore[call-overload]
    return patches.reshape(*patches.shape[:2], -1)


def _detail(lab: np.ndarray) -> np.ndarray:
    """The local energy of fine lightness pattern."""
    lightness = np.ascontiguousarray(lab[..., 0])
    return blur((lightness - blur(lightness, 1.2)) ** 2, 1) + 0.5


def _gradients(values: np.ndarray, sigma: float = 1.5) -> tuple[np.ndarray, np.ndarray]:
    smooth = blur(values, sigma)
    return cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), cv2.Sobel(smooth, -1, 0, 1, scale=1 / 8)
