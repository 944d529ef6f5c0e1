"""Training scenes: small animals pasted on photos that have nothing in them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from .. import rle
from ..errors import CamrankError
from ..io.dataset import Annotation, Dataset, Sample, save_dataset
from ..io.images import read_photo
from ..io.progress import track
from .cutouts import cut_out, place

_LONGEST = 1000  # of a scene
_CUTOUT_SIDE = 256
_SIZES = (0.04, 0.16)  # of an object, as a share of the scene's longer side
_ANIMAL_ODDS = (0.15, 0.2, 0.15, 0.1, 0.1, 0.1, 0.1, 0.1)  # of 0 to 7 in a scene
_DECOYS = 1.0  # in a scene, on average
PATCH_SIDES = (60, 200)  # in pixels, of the ground that a decoy is cut from
_GREY = 0.08  # as a camera trap sees at night


def is_whole(annotation: Annotation) -> bool:
    """Whether the frame does not cut it."""
    x, y, width, height = rle.bbox(annotation.segmentation)
    rows, columns = annotation.segmentation["size"]
    return min(x, y, columns - x - width, rows - y - height) > 2


def cut_animal(photo: np.ndarray, annotation: Annotation) -> np.ndarray:
    return cut_out(photo, 255 * rle.decode(annotation.segmentation).view(np.uint8))


def animals_in(samples: Sequence[Sample]) -> list[np.ndarray]:
    """Cut-outs of the instances that the frame does not cut."""
    cutouts = []
    for sample in track(samples, "Cutting out"):
        for annotation in sample.annotations or ():
            if is_whole(annotation):
                cutout = Image.fromarray(cut_animal(read_photo(sample.image), annotation))
                cutout.thumbnail((_CUTOUT_SIDE, _CUTOUT_SIDE))
                cutouts.append(np.asarray(cutout))
    return cutouts


def write_pasted_scenes(
    root: Path,
    pools: Sequence[Sequence[np.ndarray]],
    grounds: Sequence[Path],
    count: int,
    seed: int,
) -> Dataset:
    """A dataset of each ground as it is, and `count` scenes.

    Each pool of cut-outs is as likely. A ground that is listed twice gets twice the scenes.
    """
    if not pools or not all(pools):
        raise CamrankError("there is no whole animal to paste; give cut-outs, or outlined photos")
    (root / "images").mkdir(parents=True)
    samples, bare = [], [*dict.fromkeys(grounds)]
    for number in track(range(len(bare) + count), "Pasting"):
        rng = np.random.default_rng([seed, number])
        ground = bare[number] if number < len(bare) else grounds[number % len(grounds)]
        scene, masks = _read_ground(ground), list[np.ndarray]()
        name = f"ground_{number + 1:05d}"
        if number >= len(bare):
            name = f"scene_{number + 1 - len(bare):05d}"
            other = _read_ground(grounds[int(rng.integers(len(grounds)))])
            scene, masks = _compose(scene, other, pools, rng)
        file = root / "images" / f"{name}.jpg"
        Image.fromarray(scene).save(file, quality=int(rng.integers(70, 96)))
        found = tuple(Annotation(rle.encode(mask)) for mask in masks)
        samples.append(Sample(number + 1, name, file, len(scene), scene.shape[1], found))
    dataset = Dataset(root, tuple(samples), info={"description": "pasted scenes, not photographs"})
    save_dataset(dataset)
    return dataset


def _read_ground(path: Path) -> np.ndarray:
    ground = Image.fromarray(read_photo(path, at_least=_LONGEST))
    ground.thumbnail((_LONGEST, _LONGEST))
    return np.asarray(ground)


def _compose(
    ground: np.ndarray,
    other: np.ndarray,
    pools: Sequence[Sequence[np.ndarray]],
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A scene (H, W, 3) on a part of `ground`, and its animals' (H, W) masks."""
    scene = part(ground, rng.uniform(0.7, 1, 2) * ground.shape[:2], rng)[:, :: rng.choice([1, -1])]
    height, width = scene.shape[:2]
    taken, masks = np.zeros((height, width), bool), []
    animals = rng.choice(len(_ANIMAL_ODDS), p=_ANIMAL_ODDS)
    for index in range(animals + rng.poisson(_DECOYS)):
        pool = pools[int(rng.integers(len(pools)))]
        if index < animals:
            cutout = pool[int(rng.integers(len(pool)))]
        else:
            cutout = blob(part(other, rng.uniform(*PATCH_SIDES, 2), rng), rng)
        size = min(
            np.exp(rng.uniform(*np.log(_SIZES))) * max(height, width), min(height, width) / 2
        )
        centre = rng.uniform(size / 2, np.subtract((width, height), size / 2))
        pasted, mask = paste(scene, cutout, centre, size, rng)
        if mask.any() and not (mask & taken).any():
            scene, taken = pasted, taken | mask
            masks += [mask] if index < animals else []
    return in_grey(scene) if rng.random() < _GREY else scene, masks


def paste(
    scene: np.ndarray, cutout: np.ndarray, centre: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`place` at x, y with this longer side, tinted, mirrored and turned at random."""
    (left, top), (right, bottom) = ((centre + side * size / 2).astype(int) for side in (-1, 1))
    under = scene[top : bottom + 1, left : right + 1]
    cutout = _tinted(cutout, under, rng.uniform(-0.4, 0.8))[:, :: rng.choice([1, -1])]
    angle = rng.uniform(-180, 180) if rng.random() < 0.6 else rng.normal(0, 12)
    return place(
        scene, cutout, tuple(centre), size * cutout.shape[1] / max(cutout.shape[:2]), angle
    )


def in_grey(scene: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(scene).convert("L").convert("RGB"))


def part(photo: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = np.clip(size, 1, photo.shape[:2]).astype(int)
    top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
    return photo[top : top + height, left : left + width]


def blob(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A decoy: a cut-out of a patch of ground. It is no animal, so a pasted edge is no cue."""
    turn = np.linspace(0, 2 * np.pi, 60)
    radius = 0.7 + sum(
        rng.uniform(0, 0.1) * np.cos(k * turn + rng.uniform(0, 7)) for k in (2, 3, 5)
    )
    outline = (1 + radius * np.array([np.cos(turn), np.sin(turn)])).T * patch.shape[1::-1] / 2
    alpha = np.zeros(patch.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [outline.astype(np.int32)], (255,))
    return cut_out(patch, alpha)


def _tinted(cutout: np.ndarray, ground: np.ndarray, share: float) -> np.ndarray:
    """Its mean colour moved by `share` of the way to the ground's. Below 0 it stays."""
    shown = np.average(cutout[..., :3].reshape(-1, 3), 0, cutout[..., 3].ravel() + 1e-3)
    gain = ((ground.mean((0, 1)) + 8) / (shown + 8)) ** max(share, 0)
    return np.rint(cutout * [*gain, 1]).clip(0, 255).astype(np.uint8)
