"""Generated camouflage scenes and simulated observers, so that the demo needs no dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..utils.tables import write_csv

OBSERVERS = 8
MIN_SIZE = 48

# Likeness to the ground, from 0 (plain to see) to 1. The gaps keep the ranks readable.
_LIKENESS_BANDS = ((0.0, 0.12), (0.5, 0.6), (0.9, 1.0))
_OBJECT_COUNT_ODDS = (0.1, 0.5, 0.3, 0.1)

# Four tones of a ground, dark to light: moss, sand, sea floor, leaf litter, lichen.
_GROUNDS = (
    ((52, 72, 44), (80, 102, 56), (112, 130, 72), (146, 154, 100)),
    ((104, 84, 58), (134, 112, 78), (158, 138, 98), (178, 162, 124)),
    ((36, 72, 82), (54, 100, 106), (82, 128, 124), (122, 156, 142)),
    ((72, 50, 38), (108, 74, 46), (140, 102, 58), (160, 132, 84)),
    ((66, 72, 70), (94, 104, 94), (124, 134, 114), (152, 160, 134)),
)

# One side of each animal, nose (x = 1) to tail, and its eyespot: moth, fish, ray, turtle.
# fmt: off
_ANIMALS = (
    (((.6, 0), (.45, .15), (.8, .7), (.7, 1.05), (.1, .95), (-.1, .5), (-.4, .85), (-.85, .5),
      (-.55, .12), (-.75, 0)), (.36, .6)),
    (((1.1, 0), (.8, .42), (.25, .68), (-.25, .52), (-.55, .12), (-.95, .6), (-1.05, .45),
      (-.85, 0)), (.58, .06)),
    (((1, 0), (.7, .28), (.45, .7), (0, 1.12), (-.2, .9), (-.3, .45), (-.65, .16), (-1.15, 0)),
     (.42, 0)),
    (((1.1, 0), (.95, .26), (.58, .2), (.72, .8), (.42, .95), (.25, .6), (-.3, .64), (-.65, .85),
      (-.82, .6), (-.66, .3), (-.95, 0)), (.2, 0)),
)
# fmt: on


@dataclass(frozen=True)
class _Animal:
    cover: np.ndarray  # (size, size) float32, the share of each pixel that it covers
    eye: np.ndarray  # x, y of the tell-tale part
    radius: float
    likeness: float


def write_scenes(root: Path, count: int, seed: int, size: int = 128) -> None:
    """Write `Imgs/`, `Instance/` and `gaze.csv` under `root`, as `camrank label` reads them."""
    if count < 1 or size < MIN_SIZE:
        raise CamrankError(f"scenes need a count of 1 or more and a size of {MIN_SIZE} or more")
    for folder in ("Imgs", "Instance"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    likenesses = _likenesses(rng)
    rows: list[tuple[object, ...]] = []
    for index in range(count):
        name = f"scene_{index:04d}.png"
        animals = _place(rng, size, likenesses)
        instances = np.zeros((size, size), np.uint8)
        for number, animal in enumerate(animals, 1):
            instances[animal.cover >= 0.5] = number
        Image.fromarray(_paint(rng, size, animals)).save(root / "Imgs" / name, compress_level=1)
        labels = Image.fromarray(instances)
        labels.putpalette([0, 0, 0, 230, 159, 0, 86, 180, 233, 0, 158, 115])
        labels.save(root / "Instance" / name, bits=8)
        ground = _search_points(rng, instances)
        for observer in range(1, OBSERVERS + 1):
            rows += [(f"sim{observer}", name, *look) for look in _watch(rng, size, animals, ground)]
    write_csv(root / "gaze.csv", ("observer", "image", "x", "y", "onset_ms", "duration_ms"), rows)


def _likenesses(rng: np.random.Generator) -> Iterator[float]:
    """Deal the bands evenly, so that the tertiles of the delays fall between them."""
    while True:
        for low, high in rng.permutation(_LIKENESS_BANDS):
            yield rng.uniform(low, high)


def _place(rng: np.random.Generator, size: int, likenesses: Iterator[float]) -> list[_Animal]:
    wanted = rng.choice(len(_OBJECT_COUNT_ODDS), p=_OBJECT_COUNT_ODDS)
    largest = 0.31 - 0.04 * wanted
    gap = np.ones((2 * (size // 32) + 1,) * 2, np.uint8)
    taken = np.zeros((size, size), np.uint8)
    animals: list[_Animal] = []
    for _ in range(40):
        if len(animals) == wanted:
            break
        radius = size * rng.uniform(0.16 if wanted > 1 else 0.19, largest)
        outline, eye = _pose(rng, size, radius)
        fine = np.zeros((2 * size, 2 * size), np.uint8)
        cv2.fillPoly(fine, [np.rint(2 * outline).astype(np.int32)], (255,))
        cover = cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA)
        if not taken[cover > 0].any():
            taken[cv2.dilate(cover, gap) > 0] = 255
            animals.append(_Animal(cover / np.float32(255), eye, radius, next(likenesses)))
    return animals


def _pose(rng: np.random.Generator, size: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """An animal somewhere inside the picture: its (N, 2) outline and its (2,) eyespot."""
    side, eye = _ANIMALS[rng.integers(len(_ANIMALS))]
    half = np.array(side) * rng.uniform(0.94, 1.06, (len(side), 2))
    outline = np.vstack([half, half[-2:0:-1] * (1, -1)])
    for _ in range(2):  # Chaikin's corner cutting
        step = (np.roll(outline, -1, axis=0) - outline) / 4
        outline = np.stack([outline + step, outline + 3 * step], axis=1).reshape(-1, 2)
    angle = rng.uniform(0, 2 * np.pi)
    turn = radius * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    outline = outline @ turn
    centre = rng.uniform(2 - outline.min(axis=0), size - 3 - outline.max(axis=0))
    return outline + centre, np.array(eye) @ turn + centre


def _noise(rng: np.random.Generator, size: int, cells: float) -> np.ndarray:
    """Smooth (size, size) float32 noise of about unit spread, `cells` blobs across."""
    coarse = rng.standard_normal((round(cells), round(cells)), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _mottle(rng: np.random.Generator, size: int, tones: np.ndarray, cells: float) -> np.ndarray:
    """Patches in four tones, as on a camouflage print: (size, size, 3) float32."""
    field = _noise(rng, size, cells) + 0.45 * _noise(rng, size, 2.3 * cells)
    steps = [np.clip((field - edge) * 5 + 0.5, 0, 1) for edge in (-0.8, 0, 0.8)]
    return tones[0] + np.stack(steps, axis=-1) @ np.diff(tones, axis=0)


def _paint(rng: np.random.Generator, size: int, animals: list[_Animal]) -> np.ndarray:
    """(size, size, 3) uint8 RGB."""
    tones = (_GROUNDS[rng.integers(len(_GROUNDS))] + rng.uniform(-6, 6, 3)).astype(np.float32)
    cells = rng.uniform(13, 18)
    picture = _mottle(rng, size, tones, cells)
    rows, columns = np.ogrid[:size, :size]
    for animal in animals:
        # The less alike, the paler and warmer the skin. Even the best keeps a finer grain.
        unlike = 0.14 + 0.86 * (1 - animal.likeness)
        pale = 0.6 * tones + np.array((160, 128, 74), np.float32)
        skin = _mottle(rng, size, tones + np.float32(unlike) * (pale - tones), 2 * cells)
        distance = np.hypot(columns - animal.eye[0], rows - animal.eye[1])
        for reach, colour in ((0.2, tones[0] * 0.6), (0.15, (238, 222, 160)), (0.08, (24, 20, 18))):
            _lay(skin, colour, np.clip(reach * animal.radius - distance + 0.5, 0, 1))
        shadow = cv2.GaussianBlur(animal.cover, (0, 0), size / 80)
        picture *= 1 - 0.55 * shadow[..., None]
        _lay(picture, skin, animal.cover)
    light = 1 + 0.04 * _noise(rng, size, 3) + 0.025 * _noise(rng, size, size / 1.5)
    return np.clip(picture * light[..., None], 0, 255).astype(np.uint8)


def _lay(picture: np.ndarray, paint: np.ndarray | tuple[int, ...], opacity: np.ndarray) -> None:
    picture += opacity.astype(np.float32)[..., None] * (np.asarray(paint, np.float32) - picture)


def _search_points(rng: np.random.Generator, instances: np.ndarray) -> np.ndarray:
    """(N, 2) x, y on the bare ground, drawn to the centre as real gaze is."""
    size = len(instances)
    points = (size * rng.beta(3, 3, (64, 2))).astype(int)
    return points[instances[points[:, 1], points[:, 0]] == 0] + 0.5


def _watch(
    rng: np.random.Generator, size: int, animals: list[_Animal], ground: np.ndarray
) -> list[tuple[float, float, int, int]]:
    """One observer's fixations, in order: x, y, onset and duration in ms."""
    looks = [(0.0, ground[rng.integers(len(ground))])]
    if not animals:
        looks += [(onset, ground[rng.integers(len(ground))]) for onset in (1200.0, 2400.0)]
    for animal in animals:
        if rng.random() < 4.5 * (animal.likeness - 0.88):  # only the best hidden are ever missed
            continue
        found = (400 + 2600 * animal.likeness) * rng.lognormal(0, 0.06)
        for glance, spread in enumerate((0.06, 0.06, 0.16)):
            looks.append((found + 150 * glance, rng.normal(animal.eye, spread * animal.radius)))
    fixations = []
    onset = -np.inf
    for wanted, point in sorted(looks, key=lambda look: look[0]):
        onset = max(wanted, onset + 150)  # one place at a time
        x, y = (round(min(max(value, 0), size - 1), 1) for value in point.tolist())
        fixations.append((x, y, round(onset), 120))
    return fixations
