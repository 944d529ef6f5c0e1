"""Would another origin or placement put the positions on the objects far more often?

People look at, and click on, each image's own objects. So a geometry is scored by how much more
often an image's positions land on its objects than on those of the other images. That leaves out
the pull of the centre, which would favour any geometry that crowds positions there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...io.dataset import Sample
from .display import ON_A_SCREEN, ORIGINS, Display
from .log import Log

_SCREENS = (
    *((640, 480), (800, 600), (1024, 768), (1152, 864), (1280, 720), (1280, 800), (1280, 1024)),
    *((1366, 768), (1440, 900), (1600, 900), (1600, 1200), (1680, 1050), (1920, 1080)),
    *((1920, 1200), (2560, 1440), (3840, 2160)),
)
_SHIFTS = (-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3)  # of the image
_ZOOMS = (0.5, 0.65, 0.8, 1.25, 1.6, 2)
_GRID = 96  # cells a side
_FEWEST_IMAGES, _MOST_IMAGES, _MOST_POSITIONS = 4, 48, 500  # the last is for each image
_LEAST_GAIN = 0.05


class _Evidence(NamedTuple):
    """What counts as far better. Chosen on OSIE's training split: see `check_alignment.py`."""

    ratio: float  # of the mean scores
    gain: float  # the mean gain, times the root of the number of images
    t: float  # Student's t of the images' gains
    t_alone: float  # enough without a large gain, which small objects never give


_CLEAR, _CERTAIN = _Evidence(1.6, 0.5, 2, 5), _Evidence(2, 0.8, 2.5, 6)


def check_alignment(
    log: Log, rows: pd.DataFrame, placed: np.ndarray, samples: Sequence[Sample], display: Display
) -> None:
    """`placed` is the rows' (N, 2) logged positions as `display` puts them, in image fractions."""
    by_sample = rows.groupby("sample").indices
    numbers = [number for number in by_sample if _has_objects(samples[number])]
    if len(numbers) < _FEWEST_IMAGES:
        return
    rng = np.random.default_rng(0)
    numbers = rng.permutation(numbers)[:_MOST_IMAGES].tolist()
    covers = np.array([_cover(samples[number]) for number in numbers])
    contrasts = (covers - covers.mean(axis=0)) * len(covers) / (len(covers) - 1)

    others = list(_other_displays(display))
    moves = np.array([(0, 0, 1, 1), *_moves()])
    logged, observer = rows[["x", "y"]].to_numpy(), rows["observer"].to_numpy()
    scores = []
    for number, contrast in zip(numbers, contrasts, strict=True):
        at, sample = rng.permutation(by_sample[number])[:_MOST_POSITIONS], samples[number]
        frames = np.array([other.frame(sample.width, sample.height) for other in others])
        own = np.array([display.frame(sample.width, sample.height)])
        trials = (placed[at], moves), (logged[at], frames), (logged[at, ::-1], own)
        found = np.hstack([_at(contrast, *trial) for trial in trials])
        scores.append(pd.DataFrame(found).groupby(observer[at]).mean())
    table = pd.concat(scores, keys=numbers)  # a row for each image and observer

    if best := _far_better(table.groupby(level=0).mean().to_numpy(), _CLEAR):
        how = "if they were shifted or scaled. Check --screen and --placement"
        if best == len(moves) + len(others):
            how = "with x and y swapped. Name them with --column if it is so"
        elif best >= len(moves):
            how = f"with {_options(others[best - len(moves)], display)}. Pass that if it is so"
        raise CamrankError(
            f"{log.sources[rows['source'].iloc[0]].name}: the positions would fit the objects far "
            f"better {how}, or pass --trust-positions if they are right as they are"
        )
    # Observers are many and each is noisy: ask for more, unless only the origin is in question.
    placements = [(other.placement, other.screen) for other in others]
    same = [
        n for n, p in enumerate(placements, len(moves)) if p == (display.placement, display.screen)
    ]
    odd = [
        name
        for name, own in table.groupby(level=1)
        if _far_better(own.to_numpy(), _CERTAIN)
        or _far_better(own.to_numpy()[:, [0, *same]], _CLEAR)
    ]
    if odd:
        raise CamrankError(
            f"{log.whose(rows[np.isin(observer, odd)])}: the positions would fit the objects far "
            "better with another origin or placement than the others'. Correct those rows, pass "
            "--leave-out NAME, or pass --trust-positions if they are right as they are"
        )


def _far_better(scores: np.ndarray, needed: _Evidence) -> int:
    """The best of (images, geometries) scores' columns if it far beats the first; otherwise 0."""
    count, means = len(scores), scores.mean(axis=0)
    best = int(means.argmax())
    if count < _FEWEST_IMAGES or means[best] <= needed.ratio * max(means[0], 0):
        return 0
    gains = scores[:, best] - scores[:, 0]
    total, spread = gains.mean() * np.sqrt(count), gains.std(ddof=1)
    large = total > max(needed.gain, needed.t * spread)
    steady = count >= 2 * _FEWEST_IMAGES and total > max(_LEAST_GAIN, needed.t_alone * spread)
    return best if large or steady else 0


def _has_objects(sample: Sample) -> bool:
    return bool(sample.annotations or sample.mask_file)


def _cover(sample: Sample) -> np.ndarray:
    """The share of each cell that objects cover, inside a border of empty cells."""
    mask = np.asarray(sample.mask(), np.uint8) * np.uint8(255)
    return np.pad(cv2.resize(mask, (_GRID, _GRID), interpolation=cv2.INTER_AREA) / 255, 1)


def _at(cells: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(N, F) the cell under each of (N, 2) points, for each of the image's (F, 4) frames."""
    x, y = (
        ((points[:, [axis]] - frames[:, axis]) * (_GRID / frames[:, axis + 2]) + 1)
        .clip(0, _GRID + 1)
        .astype(int)
        for axis in (0, 1)
    )
    return cells[y, x]


def _moves() -> Iterator[tuple[float, float, float, float]]:
    """Frames, in fractions of the image, for what no usual screen explains."""
    yield from ((x, y, 1, 1) for x, y in product(_SHIFTS, repeat=2) if x or y)
    for zoom in _ZOOMS:
        yield from ((0, 0, zoom, zoom), ((1 - zoom) / 2, (1 - zoom) / 2, zoom, zoom))


def _other_displays(display: Display) -> Iterator[Display]:
    """Those nearest to what the user said come first."""
    if display.screen or display.placement in (None, "image"):
        yield from (replace(display, origin=origin) for origin in ORIGINS)
    screens = [screen for screen in (display.screen, *_SCREENS) if screen not in (None, (1, 1))]
    for origin in dict.fromkeys((display.origin, "top-left", "bottom-left")):
        yield Display("image", None, origin, display.units)
        for screen, placement in product(screens, ON_A_SCREEN):
            if placement != "shrink":  # which is fit or centred
                yield Display(placement, screen, origin, display.units)


def _options(other: Display, display: Display) -> str:
    words = []
    if (other.placement, other.screen) != (display.placement, display.screen):
        words += ["--screen {}x{}".format(*other.screen)] if other.screen else []
        words += [f"--placement {other.placement}"]
    if other.origin != display.origin or not words:
        words += [f"--origin {other.origin}"]
    return " ".join(words)
