"""Training scenes: animals and decoys pasted on empty photos, or on a site's own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..io.dataset import Annotation, Dataset, Sample, save_dataset
from ..media.images import read_photo
from ..structures import rle
from ..utils.progress import track
from .cutouts import cut_out, place
from .pieces import split_objects

_LONGEST = 1000  # of a scene
_CUTOUT_SIDE = 256
_SIZES = (0.04, 0.16)  # of an object, as a share of the scene's longer side
_ANIMAL_ODDS = (0.15, 0.2, 0.15, 0.1, 0.1, 0.1, 0.1, 0.1)  # of 0 to 7 in a scene
_DECOYS = 1.0  # in a scene, on average
_PATCH_SIDES = (60, 200)  # in pixels, of the ground that a decoy is cut from
_CROWDED, _CROWD = 0.06, (15, 45)  # odds of a scene with so many animals
_TOUCHING, _OVERLAP = 0.35, 0.25  # odds of touching the last; the most that it then hides
_GREY = 0.08  # as a camera trap sees at night

_SITE_LONGEST = 1280  # of a scene on a site's photo: training reads each many times
_SITE_ANIMALS, _SITE_DECOYS = 5, 2  # added to it, on average
_SCALES = (0.4, 1.2)  # of a site's animal, against its own size
_USUAL, _LEAST = 0.1, 12  # a decoy's share of the frame if no animal gives a size; pixels
_MOST_CUTOUTS = 400
_RECOLOURED = 0.3  # odds, of a site's ground


class Scene:
    """An (H, W, 3) photo that cut-outs are pasted on, apart or just touching."""

    def __init__(self, photo: np.ndarray, objects: Sequence[Annotation] = ()) -> None:
        self.photo, self.objects = photo, [*objects]
        self.decoys: list[tuple[float, ...]] = []  # x, y, width, height
        self.taken = np.zeros(photo.shape[:2], bool)
        for found in objects:
            self.taken |= rle.decode(found.segmentation)

    def paste(
        self, cutout: np.ndarray, size: float, is_animal: bool, rng: np.random.Generator
    ) -> None:
        """With this longer side, tinted, mirrored and turned at random. Animals often touch."""
        frame = np.array(self.taken.shape[::-1])
        size = min(size, frame.min() / 2)
        centre = rng.uniform(size / 2, frame - size / 2)
        touching = is_animal and bool(self.objects) and rng.random() < _TOUCHING
        if touching:  # neighbours are mostly of one size
            x, y, *sides = rle.bbox(self.objects[-1].segmentation)
            centre = np.add((x, y), np.divide(sides, 2))
            size = min(max(sides) * rng.uniform(0.7, 1.3), frame.min() / 2)
        (left, top), (right, bottom) = (
            (centre + side * size / 2).clip(0).astype(int) for side in (-1, 1)
        )
        under = self.photo[top : bottom + 1, left : right + 1]
        cutout = _tinted(cutout, under, rng.uniform(-0.4, 0.8))[:, :: rng.choice([1, -1])]
        angle = rng.uniform(-180, 180) if rng.random() < 0.6 else rng.normal(0, 12)
        width = size * cutout.shape[1] / max(cutout.shape[:2])
        if touching:
            self.add_touching(cutout, width, angle, rng)
        else:
            self.add(cutout, centre, width, angle, is_animal)

    def add(
        self,
        cutout: np.ndarray,
        centre: np.ndarray,
        width: float,
        angle: float,
        is_animal: bool = True,
    ) -> bool:
        """As `place` does, unless it would overlap another. Returns whether it was added."""
        pasted, mask = place(self.photo, cutout, tuple(centre), width, angle)
        if not mask.any() or (mask & self.taken).any():
            return False
        self.photo, self.taken = pasted, self.taken | mask
        if is_animal:
            self.objects.append(Annotation(rle.encode(mask)))
        else:
            self.decoys.append(tuple(cv2.boundingRect(mask.view(np.uint8))))
        return True

    def add_touching(
        self, cutout: np.ndarray, width: float, angle: float, rng: np.random.Generator
    ) -> bool:
        """Slid away from the last animal until it hides only a little of it."""
        last = np.ascontiguousarray(rle.decode(self.objects[-1].segmentation))
        x, y, *sides = rle.bbox(self.objects[-1].segmentation)
        turn, hidden = rng.uniform(0, 2 * np.pi), rng.uniform(0, _OVERLAP / 2) * last.sum()
        step = (max(sides) + width) * np.array([np.cos(turn), np.sin(turn)])
        centre, best = np.add((x, y), np.divide(sides, 2)), None
        for _ in range(7):  # by halving
            step /= 2
            pasted, mask = place(self.photo, cutout, tuple(centre + step), width, angle)
            if np.count_nonzero(mask & last) > hidden:
                centre, best = centre + step, (pasted, mask)
        if best is None:
            return False
        pasted, mask = best
        if (mask & self.taken & ~last).any() or (mask & last).sum() > _OVERLAP * last.sum():
            return False
        self.photo, self.taken = pasted, self.taken | mask
        self.objects[-1] = replace(self.objects[-1], segmentation=rle.encode(last & ~mask))
        self.objects.append(Annotation(rle.encode(mask)))
        return True

    def finish(self, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= _GREY:
            return self.photo
        return np.asarray(Image.fromarray(self.photo).convert("L").convert("RGB"))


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
        photo, found = _read_ground(ground), list[Annotation]()
        name = f"ground_{number + 1:05d}"
        if number >= len(bare):
            name = f"scene_{number + 1 - len(bare):05d}"
            other = _read_ground(grounds[int(rng.integers(len(grounds)))])
            scene = _on_empty_ground(photo, other, pools, rng)
            photo, found = scene.finish(rng), scene.objects
        file = root / "images" / f"{name}.jpg"
        Image.fromarray(photo).save(file, quality=int(rng.integers(70, 96)))
        samples.append(Sample(number + 1, name, file, len(photo), photo.shape[1], (*found,)))
    dataset = Dataset(root, tuple(samples), info={"description": "pasted scenes, not photographs"})
    save_dataset(dataset)
    return dataset


def _read_ground(path: Path, longest: int = _LONGEST) -> np.ndarray:
    ground = Image.fromarray(read_photo(path, at_least=longest))
    ground.thumbnail((longest, longest))
    return np.asarray(ground)


def _on_empty_ground(
    ground: np.ndarray,
    other: np.ndarray,
    pools: Sequence[Sequence[np.ndarray]],
    rng: np.random.Generator,
) -> Scene:
    """On a part of `ground`, with decoys cut from `other`."""
    photo = _part(ground, rng.uniform(0.7, 1, 2) * ground.shape[:2], rng)[:, :: rng.choice([1, -1])]
    scene, animals = Scene(photo), rng.choice(len(_ANIMAL_ODDS), p=_ANIMAL_ODDS)
    sizes = np.log(_SIZES)
    if rng.random() < _CROWDED:  # of the smaller half, or they would not fit
        animals, sizes[1] = int(rng.integers(*_CROWD)), sizes.mean()
    for index in range(animals + rng.poisson(_DECOYS)):
        pool = pools[int(rng.integers(len(pools)))]
        if index < animals:
            cutout = pool[int(rng.integers(len(pool)))]
        else:
            cutout = _blob(_part(other, rng.uniform(*_PATCH_SIDES, 2), rng), rng)
        size = np.exp(rng.uniform(*sizes)) * max(photo.shape[:2])
        scene.paste(cutout, size, index < animals, rng)
    return scene


def write_site_scenes(folder: Path, samples: Sequence[Sample], count: int) -> list[Sample]:
    """Each of the samples, which have masks, at a handy size, and then `count` scenes on them.

    A result's `id` is the place in `samples` of the photo that it was made from.
    """
    rng = np.random.default_rng(0)
    plain, animals, decoys = list[Sample](), list[np.ndarray](), list[np.ndarray]()
    for index in track(rng.permutation(len(samples)), "Cutting out"):
        photo, sample = _reduced(replace(samples[index], id=int(index)))
        plain.append(_save(folder / f"{len(plain)}.jpg", photo, sample))
        for found in sample.annotations or ():
            if is_whole(found) and not found.crowd and len(animals) < _MOST_CUTOUTS:
                animals.append(cut_animal(photo, found).copy())
        if len(plain) > count:  # no scene is made on the rest
            continue
        marked = np.dstack([photo, _taken(sample).view(np.uint8)])
        for _ in range(math.ceil(_SITE_DECOYS * count / len(samples))):
            if not (patch := _part(marked, rng.uniform(*_PATCH_SIDES, 2), rng))[..., 3].any():
                decoys.append(_blob(patch[..., :3], rng))
    scenes = []
    for number in track(range(count), "Pasting"):
        sample = plain[number % len(plain)]
        scene = _on_labelled_photo(sample, animals, decoys, rng)
        labels: dict[str, Any] = {
            "annotations": (*scene.objects,),
            "rejected": (*sample.rejected, *scene.decoys),
        }
        sample = replace(sample, name=f"{sample.name}, scene {number + 1}", **labels)
        scenes.append(_save(folder / f"scene {number + 1}.jpg", scene.finish(rng), sample))
    return plain + scenes


def _reduced(sample: Sample) -> tuple[np.ndarray, Sample]:
    photo = _read_ground(sample.image, _SITE_LONGEST)
    size, scale = photo.shape[1::-1], len(photo) / sample.height

    def shrunk(mask: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))

    if sample.mask_file is not None:
        found = [*map(Annotation, split_objects(shrunk(_taken(sample))))]
    else:
        found = [
            Annotation(rle.encode(shrunk(rle.decode(each.segmentation))), crowd=each.crowd)
            for each in sample.annotations or ()
        ]
    objects = tuple(each for each in found if rle.area(each.segmentation))
    rejected = tuple(tuple(scale * side for side in box) for box in sample.rejected)
    return photo, Sample(
        sample.id, sample.name, sample.image, size[1], size[0], objects, rejected=rejected
    )


def _on_labelled_photo(
    sample: Sample, animals: list[np.ndarray], decoys: list[np.ndarray], rng: np.random.Generator
) -> Scene:
    scene = Scene(read_photo(sample.image), sample.annotations or ())
    if rng.random() < _RECOLOURED:  # or with few grounds, any other colour would seem an animal
        turned = cv2.cvtColor(scene.photo, cv2.COLOR_RGB2HSV_FULL)
        turned[..., 0] = (turned[..., 0].astype(int) + rng.integers(256)) % 256
        turned = cv2.cvtColor(turned, cv2.COLOR_HSV2RGB_FULL)
        scene.photo = np.where(scene.taken[..., None], scene.photo, turned)
    sizes = [max(cutout.shape[:2]) for cutout in animals] or [_USUAL * max(scene.taken.shape)]
    for pool, mean in ((animals, _SITE_ANIMALS), (decoys, _SITE_DECOYS)):
        for index in rng.integers(len(pool), size=rng.poisson(mean)) if pool else ():
            size = sizes[index % len(sizes)] * np.exp(rng.uniform(*np.log(_SCALES)))
            scene.paste(pool[index], max(size, _LEAST), pool is animals, rng)
    return scene


def _taken(sample: Sample) -> np.ndarray:
    mask = sample.mask()
    assert mask is not None
    return mask


def _save(file: Path, photo: np.ndarray, sample: Sample) -> Sample:
    Image.fromarray(photo).save(file, quality=92)
    return replace(sample, image=file)


def _part(photo: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = np.clip(size, 1, photo.shape[:2]).astype(int)
    top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
    return photo[top : top + height, left : left + width]


def _blob(patch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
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
