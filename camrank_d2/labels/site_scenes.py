"""More scenes from a few labelled photos: their own animals, and decoys, pasted on them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from .. import rle
from ..io.dataset import Annotation, Sample
from ..io.images import read_photo
from ..io.progress import track
from .pasted_scenes import PATCH_SIDES, blob, cut_animal, in_grey, is_whole, part, paste
from .pieces import split_objects

_LONGEST = 1280  # of a scene: training reads each many times
_ANIMALS, _DECOYS = 5, 2  # added to a scene, on average
_SCALES = (0.4, 1.2)  # of a pasted animal, against its own size
_USUAL, _LEAST = 0.1, 12  # a decoy's share of the frame if no animal gives a size; pixels
_MOST_CUTOUTS = 400
_BESIDE, _RECOLOURED, _GREY = 0.3, 0.3, 0.1  # odds: next to an animal; of a scene's ground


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
        for _ in range(math.ceil(_DECOYS * count / len(samples))):
            if not (patch := part(marked, rng.uniform(*PATCH_SIDES, 2), rng))[..., 3].any():
                decoys.append(blob(patch[..., :3], rng))
    scenes = []
    for number in track(range(count), "Pasting"):
        photo, sample = _compose(plain[number % len(plain)], animals, decoys, rng)
        sample = replace(sample, name=f"{sample.name}, scene {number + 1}")
        scenes.append(_save(folder / f"scene {number + 1}.jpg", photo, sample))
    return plain + scenes


def _reduced(sample: Sample) -> tuple[np.ndarray, Sample]:
    scale = min(_LONGEST / max(sample.height, sample.width), 1)
    size = max(round(scale * sample.width), 1), max(round(scale * sample.height), 1)
    photo = cv2.resize(read_photo(sample.image, min(size)), size, interpolation=cv2.INTER_AREA)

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


def _compose(
    sample: Sample, animals: list[np.ndarray], decoys: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, Sample]:
    scene, taken = read_photo(sample.image), _taken(sample)
    objects, rejected = list(sample.annotations or ()), [*sample.rejected]
    if rng.random() < _RECOLOURED:  # few grounds would else teach that any other colour is odd
        turned = cv2.cvtColor(scene, cv2.COLOR_RGB2HSV_FULL)
        turned[..., 0] = (turned[..., 0].astype(int) + rng.integers(256)) % 256
        scene = np.where(taken[..., None], scene, cv2.cvtColor(turned, cv2.COLOR_HSV2RGB_FULL))
    frame = np.array([sample.width, sample.height])
    sizes = [max(cutout.shape[:2]) for cutout in animals] or [_USUAL * frame.max()]
    for pool, mean in ((animals, _ANIMALS), (decoys, _DECOYS)):
        for index in rng.integers(len(pool), size=rng.poisson(mean)) if pool else ():
            size = sizes[index % len(sizes)] * np.exp(rng.uniform(*np.log(_SCALES)))
            size = min(max(size, _LEAST), frame.min() / 2)
            centre = rng.uniform(size / 2, frame - size / 2)
            if objects and rng.random() < _BESIDE:
                box = np.array(rle.bbox(objects[rng.integers(len(objects))].segmentation))
                turn, away = rng.uniform(0, 2 * np.pi), rng.uniform(0.35, 0.55)
                step = away * (box[2:].max() + size) * np.array([np.cos(turn), np.sin(turn)])
                centre = np.clip(box[:2] + box[2:] / 2 + step, size / 2, frame - size / 2)
            pasted, mask = paste(scene, pool[index], centre, size, rng)
            if not mask.any() or (mask & taken).any():
                continue
            scene = pasted
            if pool is animals:
                taken |= mask
                objects.append(Annotation(rle.encode(mask)))
            else:
                rejected.append(tuple(cv2.boundingRect(mask.view(np.uint8))))
    scene = in_grey(scene) if rng.random() < _GREY else scene
    return scene, replace(sample, annotations=tuple(objects), rejected=tuple(rejected))


def _taken(sample: Sample) -> np.ndarray:
    mask = sample.mask()
    assert mask is not None
    return mask


def _save(file: Path, photo: np.ndarray, sample: Sample) -> Sample:
    Image.fromarray(photo).save(file, quality=92)
    return replace(sample, image=file)
