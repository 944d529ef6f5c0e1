"""What makes an outlined target quick to find. Every cue grows as the target gets easier.

Most cues ask how unlike the whole background the target is, since a searcher must reject all of it.
They are logarithms of ratios, and are measured in a frame of one area, whatever the photo's size.
N is a number of photos, R of targets, and h and w are the frame's sides.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..batching import to_device
from ..filters import blur, gradients, halve, quantile, rgb_to_lab, variable_blur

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

_SIDE = 448  # of a square with the frame's area
_TAIL = 0.98  # a target competes with the most unusual parts of its background
_BIN, _CORNER, _BINS = (4.0, 2.0, 2.0), (0.0, -64.0, -64.0), (26, 65, 65)  # of the Lab histogram
_AT_ONCE = 32  # targets, which bounds the memory


def frame_shape(height: int, width: int) -> tuple[int, int]:
    scale = _SIDE / (height * width) ** 0.5
    return 32 * max(round(height * scale / 32), 1), 32 * max(round(width * scale / 32), 1)


def cover(mask: Tensor, shape: Sequence[int]) -> Tensor:
    """(h, w): the share of each cell that an (H, W) bool mask covers."""
    parts, shares = [], []
    for axis, cells in enumerate(shape):
        used = mask.any(1 - axis).nonzero()[:, 0].tolist() or [0]
        parts.append(slice(used[0], used[-1] + 1))
        edges = torch.arange(used[0], used[-1] + 2).double() * cells / mask.shape[axis]
        shares.append((edges - torch.arange(cells)[:, None]).clamp(0, 1).diff().float())
    return shares[0] @ mask[parts[0], parts[1]].float() @ shares[1].T


def appearance_cues(
    pixels: Tensor, stages: Sequence[Tensor], targets: Tensor, image: Tensor, sure: Tensor
) -> tuple[Tensor, "BackgroundStats"]:
    """(R, C) CUES, and what they were measured against.

    Args:
        pixels: (N, 3, H, W) RGB in 0..255; `stages` are the trunk's four for it.
        targets: (R, h, w), how much of each pixel of the frame a target covers.
        image: (R,), its photo.
        sure: (R,) bool, whether it is left out of the background.
    """
    hidden = targets.new_zeros(len(pixels), *targets.shape[1:])
    hidden.index_add_(0, image, targets * sure[:, None, None])
    frame = F.interpolate(pixels / 255, targets.shape[1:], mode="bilinear", antialias=True)
    background = BackgroundStats(frame, hidden)
    by_image = background.cues(background.lab, background.free, targets, image)
    return torch.cat([by_image, _token_cues(stages, targets, image, hidden)], 1), background


class BackgroundStats:
    """Photos less their targets, and how far a target departs from them."""

    def __init__(self, pixels: Tensor, hidden: Tensor) -> None:
        """From (N, 3, h, w) RGB in 0..1, and (N, h, w): how much of each pixel is a target."""
        self.lab, self.hidden = rgb_to_lab(pixels), hidden
        covered = (4 * blur(hidden[:, None], 1.5)).clamp(max=1)
        self.free = 1 - covered

        colours, clear = halve(self.lab).flatten(2), _clear(halve(covered))
        self.colours = _Gaussian(colours, clear)
        self.patches = _Gaussian(_patches(self.lab), _clear(blur(halve(halve(covered)), 1), 0.1))
        cells = _cells(colours).round().long()
        cells = (cells[:, 0] * _BINS[1] + cells[:, 1]) * _BINS[2] + cells[:, 2]
        counts = clear.new_zeros(len(clear), int(np.prod(_BINS)))
        counts = counts.scatter_add(1, cells, clear / clear.sum(1, keepdim=True)).view(-1, *_BINS)
        for bins in _BINS:  # a Gaussian along each axis in turn
            steps = torch.arange(bins, device=cells.device)
            steps = steps[:, None] - steps
            counts = counts.movedim(1, 3) @ ((-(steps**2) / 2).exp() * (steps.abs() <= 3) / 2.506)
        self.histogram = counts[:, None]
        self.log_detail = quantile(_detail(self.lab).log(), _clear(covered), _TAIL)

    def cues(self, lab: Tensor, free: Tensor, targets: Tensor, image: Tensor) -> Tensor:
        """(R, 9) IMAGE_CUES of `targets` (R, h, w), each in its `image` (R,) of `lab` (M, 3, h, w).

        `lab` and `free` are these photos' own, or M edited copies of one window of a single photo.
        """
        half, (gx, gy) = halve(lab), gradients(lab, 1.5)
        colours = half.flatten(2)
        grid = 2 * _cells(colours) / (to_device(_BINS, lab)[:, None] - 1) - 1
        histogram = self.histogram.expand(len(lab), -1, -1, -1, -1)
        density = F.grid_sample(histogram, grid.flip(1).mT[:, None, None], align_corners=True)
        log_density = (density.flatten(1) + 1e-6).log()
        colour, blotches = (
            self.colours.mahalanobis(colours),
            self.patches.mahalanobis(_patches(lab)),
        )
        detail = (_detail(lab) / self.log_detail.exp()[:, None] + 0.1).log()
        # Hue varies less than lightness does, so its steps count double.
        chroma = to_device([1.0, 2.0, 2.0], lab)[:, None, None]
        gx, gy = gx * chroma, gy * chroma
        xx, xy, yy = ((a * b).sum(1, keepdim=True) for a, b in ((gx, gx), (gx, gy), (gy, gy)))
        clutter, free = halve((xx + yy).sqrt()), halve(free).expand(len(lab), -1, -1, -1)
        mean, whiten, tail = (x.expand(len(lab), *x.shape[1:]) for x in self.colours.parameters)

        def of(inside: Tensor, image: Tensor) -> Tensor:
            area, halved = inside.sum((1, 2, 3)), halve(inside)
            radius = (area / torch.pi).sqrt().clamp(3, 32)
            near = variable_blur(halved, radius / 3) * free[image] + 1e-12
            own, around = _mean(half[image], halved), _mean(half[image], near)
            step = (whiten[image] @ (own - around)[..., None]).square().sum((1, 2)) / tail[image]
            shown = (halved >= halved.amax((2, 3), keepdim=True) / 2).flatten(1).float()

            nx, ny = gradients(inside, 1)
            rim = torch.hypot(nx, ny) + 1e-12
            nx, ny, sxx, syy = nx / rim, ny / rim, xx[image], yy[image]
            across = (sxx * nx * nx + 2 * xy[image] * nx * ny + syy * ny * ny).clamp(min=0)
            across, along = across.sqrt(), (sxx + syy - across).clamp(min=0).sqrt()
            cues = [
                (area[:, None] / self.hidden[0].numel() + 1e-7).log(),
                (_mean(colour[image, None], halved) + 0.02).log(),
                -quantile(log_density[image], shown, 0.2)[:, None] / 2,
                (step[:, None] + 0.05).log(),
                (mean[image, 0] - own[:, :1]).clamp(min=0) / 20,
                (_mean(blotches[image, None], halve(halved)) + 0.02).log(),
                _mean(detail[image, None], inside),
                ((_mean(across, rim) + 0.2) / (_mean(clutter[image], near) + 0.2)).log(),
                8 * _mean(across / (across + along + 0.15), rim),
            ]
            return torch.cat(cues, 1)

        parts = zip(targets.split(_AT_ONCE), image.split(_AT_ONCE), strict=True)
        return torch.cat([of(part[:, None] + 1e-12, rows) for part, rows in parts])


class _Gaussian:
    """Fitted to each photo's Lab vectors (N, D, P), where `clear` (N, P) is 1."""

    def __init__(self, vectors: Tensor, clear: Tensor) -> None:
        mean = _mean(vectors, clear[:, None])[..., None]
        # The added variance is a step of about two Lab units, which nobody sees.
        root = _covariance_root(vectors - mean, clear, added=5.0)
        identity = torch.eye(root.shape[1], device=root.device)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        self.parameters = mean, whiten, torch.ones_like(clear[:, 0])
        tail = quantile((self.mahalanobis(vectors) + 1e-6).log(), clear, _TAIL)
        self.parameters = mean, whiten, tail.exp().clamp(min=1)

    def mahalanobis(self, vectors: Tensor) -> Tensor:
        """(N, P): the squared distance, which is 1 at the edge of the fitted vectors."""
        mean, whiten, tail = self.parameters
        return (whiten @ (vectors - mean)).square().sum(1) / tail[:, None]


def _covariance_root(offsets: Tensor, clear: Tensor, added: Tensor | float) -> Tensor:
    """(N, D, D): the Cholesky factor for offsets (N, D, P), with variance added to each axis."""
    covariance = (offsets * clear[:, None]) @ offsets.mT / clear.sum(1)[:, None, None]
    covariance.diagonal(0, 1, 2).add_(added)
    return torch.linalg.cholesky_ex(covariance).L


def _token_cues(stages: Sequence[Tensor], targets: Tensor, image: Tensor, hidden: Tensor) -> Tensor:
    """(R, 5) TOKEN_CUES."""
    early, middle, late = (_Tokens(stages[index], targets, image, hidden) for index in (0, 1, 3))
    odd = [tokens.mahalanobis() for tokens in (early, middle, late)]
    return torch.stack([*odd, late.distance(), middle.evenness()], 1)


class _Tokens:
    """One stage's tokens, as offsets from the background's mean. Each method gives a cue (R,)."""

    def __init__(self, stage: Tensor, targets: Tensor, image: Tensor, hidden: Tensor) -> None:
        self.shape, self.image = (stage.shape[2], stage.shape[3]), image
        self.clear = _clear(F.adaptive_avg_pool2d(hidden, self.shape), 0.02)
        tokens = F.normalize(stage.float(), dim=1).flatten(2)
        self.offsets = tokens - _mean(tokens, self.clear[:, None])[..., None]
        self.squares = self.offsets.square().sum(1, keepdim=True)
        # Squared, so that tokens that are mostly background count for little.
        self.shares = F.adaptive_avg_pool2d(targets, self.shape)[:, None] ** 2 + 1e-20

    def mahalanobis(self) -> Tensor:
        variance = (_mean(self.squares, self.clear[:, None]) + 1e-4) / self.offsets.shape[1]
        root = _covariance_root(self.offsets, self.clear, added=3 * variance)
        odd = torch.linalg.solve_triangular(root, self.offsets, upper=False).square().sum(1)
        tail = odd.masked_fill(self.clear == 0, torch.nan).nanquantile(_TAIL, 1)[self.image]
        return ((_mean(odd[self.image, None], self.shares)[:, 0] + 1) / (tail + 1)).log()

    def distance(self) -> Tensor:
        return (_mean(self.squares[self.image], self.shares)[:, 0] + 0.01).log()

    def evenness(self) -> Tensor:
        offsets, clear = self.offsets.unflatten(2, self.shape), self.clear.unflatten(1, self.shape)
        steps = [offsets.diff(dim=axis).square().sum(1).flatten(1) for axis in (2, 3)]
        both = [clear[:, 1:] * clear[:, :-1], clear[..., 1:] * clear[..., :-1]]
        weights = torch.cat([each.flatten(1) for each in both], 1)
        step = _mean(torch.cat(steps, 1)[:, None], weights[:, None]).nan_to_num()
        return -(step[self.image, 0] + 0.05).log()


def _clear(covered: Tensor, most: float = 0.5) -> Tensor:
    """(N, P): 1 where the background shows; if targets fill the frame, its least covered part."""
    covered = covered.flatten(1)
    clear = covered <= most
    least = covered <= quantile(covered, torch.ones_like(covered), 0.02)[:, None] + 0.01
    return torch.where(clear.float().mean(1, keepdim=True) >= 0.02, clear, least).float()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """(R, C), from values (R, C, ...) and weights (R, 1, ...)."""
    weights = weights.flatten(2)
    return (values.flatten(2) * weights).sum(2) / weights.sum(2)


def _cells(colours: Tensor) -> Tensor:
    """(N, 3, P): where colours (N, 3, P) lie in the histogram."""
    corner, step, bins = to_device([_CORNER, _BIN, _BINS], colours)[..., None]
    return ((colours - corner) / step).clamp(min=0).minimum(bins - 1)


def _patches(lab: Tensor) -> Tensor:
    """(N, 27, hw / 16): the 3 x 3 neighbourhoods of a coarse copy."""
    return F.unfold(F.pad(halve(blur(halve(lab), 0.7)), (1, 1, 1, 1), "replicate"), 3)


def _detail(lab: Tensor) -> Tensor:
    """(N, hw): the local energy of fine lightness pattern."""
    return blur((lab[:, :1] - blur(lab[:, :1], 1.2)) ** 2, 1).flatten(1) + 0.5
