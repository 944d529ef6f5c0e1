#!/usr/bin/env python
"""Make the datasets that train and measure the shipped models: field_data.py SOURCES.

datasets/README.md describes SOURCES. Convert CAMO-instances, and run outline_boxes.py and
label_photos.py, first. Sources, sites, grounds and species are each on one side of the splits.
"""

import argparse
import csv
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from camrank_d2.data.catalog import datasets_root, find_dataset
from camrank_d2.data.splits import Source, split_off
from camrank_d2.datasets.convert import write_dataset
from camrank_d2.datasets.cutouts import place, read_cutout
from camrank_d2.datasets.duplicates import picture_groups
from camrank_d2.datasets.pasted_scenes import Scene, animals_in, write_pasted_scenes
from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset, save_dataset
from camrank_d2.media.images import image_size, read_photo
from camrank_d2.structures import rle

# Folders of Empty and of Fish, and grounds of Butterflies. All others train.
HELD_OUT = {
    "val": "budgie_backgrounds carrot_field octane_wallpapers flower3 moss2 smallrock3 9892 9908",
    "test": "debian_wallpapers forest_garden unsplash_pexels bush3 grass2 litter3 rock3 tree2 "
    "7426 7490 9866",
}
SPECIES = ("test", "test", "val", "train", "train", "train", "train", "train")  # by a name's hash
SCENES = 1000
BUTTERFLY_SCENES = {"val": 60, "test": 100}


def split_of(name: str) -> str:
    return next((split for split, names in HELD_OUT.items() if name in names.split()), "train")


def boxed_photos(sources: Path, name: str, split: str) -> list[Path]:
    """Of Fish or Deer. They are thinned, since neighbouring frames are near copies."""
    if name == "Fish":
        frames = sorted(sources.glob("Fish/*/*"))
        return [path for path in frames if split_of(path.parent.name) == split][::5]
    deer = sorted(sources.glob("Deer/*.jpg"))
    if split != "train":
        return deer[split == "test" :: 20]
    # The web has many photos twice.
    held, others = deer[::20] + deer[1::20], deer[2::4]
    groups = picture_groups([Sample(0, p.stem, p, *image_size(p)) for p in held + others])
    own = dict(zip(groups[len(held) :], others, strict=True))
    return [path for group, path in own.items() if group not in groups[: len(held)]]


def write_training_scenes(root: Path, targets: list[Path], grounds: list[Path]) -> None:
    def samples(name: str) -> tuple[Sample, ...]:
        return load_dataset(root / name).samples

    pools = 3 * [[*map(read_cutout, targets)]] + 4 * [animals_in(samples("CAMO-instances"))]
    pools += [animals_in(samples(f"{name}/train")) for name in ("ImageNet", "Deer-outlined")]
    water = [frame.image for frame in samples("Fish-outlined/train") if not frame.annotations]
    write_pasted_scenes(root / "pasted-scenes", pools, grounds + water[::8], SCENES, 0)


def write_hard_views(root: Path, split: str) -> None:
    """Large animals of unseen kinds, too close for the frame and in the dark.

    On purpose, these are not made by the code that makes such views for training.
    """
    rng, views = np.random.default_rng(0), defaultdict(list)
    for sample in load_dataset(root / "ImageNet" / split).samples:
        photo, mask = read_photo(sample.image), sample.mask()
        if mask is None or len(sample.annotations or ()) > 1 or mask.mean() < 0.1:
            continue
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        for top, bottom in ((0.15, 0.85), (0.4, 1)):  # cut on all sides; and its lower part
            rows = slice(y + int(top * height), y + int(bottom * height))
            window = rows, slice(x + int(0.15 * width), x + int(0.85 * width))
            if mask[window].mean() > 0.3:
                views["Overflow"].append((photo[window], mask[window]))
        dark = 0.2 * cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) + rng.normal(4, 3, mask.shape)
        views["Night"].append((dark.clip(0).astype(np.uint8), mask))
    for name, own in views.items():
        (images := root / name / split / "images").mkdir(parents=True)
        samples = []
        for number, (photo, mask) in enumerate(own, 1):
            Image.fromarray(photo).save(file := images / f"{number:03d}.jpg", quality=80)
            found = (Annotation(rle.encode(mask)),)
            samples.append(Sample(number, file.stem, file, len(mask), mask.shape[1], found))
        save_dataset(Dataset(images.parent, tuple(samples)))


def write_trials(root: Path, targets: list[Path], grounds: list[Path], count: int) -> None:
    """Scenes as the study showed them: one untinted butterfly, at its size, at any angle."""

    def fill(scene: Scene, number: int, rng: np.random.Generator) -> None:
        scene.add(*_butterfly(scene, targets[number % len(targets)], rng))

    _write_scenes(root, grounds, count, fill)


def write_groups(
    root: Path, targets: list[Path], grounds: list[Path], count: int, animals: int, paired: bool
) -> None:
    """The same with many butterflies: none touching, or in pairs that touch."""

    def fill(scene: Scene, _: int, rng: np.random.Generator) -> None:
        while len(scene.objects) < animals:
            cutout, centre, width, angle = _butterfly(
                scene, targets[rng.integers(len(targets))], rng
            )
            if paired and len(scene.objects) % 2:
                scene.add_touching(cutout, width, angle, rng)
                continue
            mask = place(scene.photo, cutout, tuple(centre), width, angle)[1]
            gap = np.ones((round(3 * width) if paired else 9,) * 2, np.uint8)
            if not scene.taken[cv2.dilate(mask.view(np.uint8), gap) > 0].any():
                scene.add(cutout, centre, width, angle)

    _write_scenes(root, grounds, count, fill)


def _butterfly(
    scene: Scene, file: Path, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float, float]:
    cutout, frame = read_cutout(file), scene.photo.shape[1::-1]
    scale = 0.0003 * frame[0]
    size = scale * max(cutout.shape)
    centre = rng.uniform(size, np.subtract(frame, size))
    return cutout, centre, scale * cutout.shape[1], rng.uniform(0, 360)


def _write_scenes(
    root: Path,
    grounds: list[Path],
    count: int,
    fill: Callable[[Scene, int, np.random.Generator], None],
) -> None:
    (root / "images").mkdir(parents=True)
    rng, samples = np.random.default_rng(0), []
    for number in range(count):
        fill(scene := Scene(read_photo(grounds[number % len(grounds)])), number, rng)
        image, (height, width) = root / "images" / f"{number:03d}.jpg", scene.photo.shape[:2]
        Image.fromarray(scene.photo).save(image, quality=92)
        samples.append(Sample(number + 1, image.stem, image, height, width, (*scene.objects,)))
    save_dataset(Dataset(root, tuple(samples)))


def write_boxed(root: Path, source: Path, photos: list[Path]) -> None:
    """Copies of these photos, with their rows of boxes.csv."""
    names = [photo.relative_to(source).as_posix() for photo in photos]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, root / name)
    boxes = pd.read_csv(source / "boxes.csv")
    boxes[boxes.file.isin(names)].to_csv(root / "boxes.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    sources, root = parser.parse_args().sources, datasets_root() / "Field"
    with (sources / "Butterflies" / "times.csv").open(encoding="utf-8") as file:
        species = {row["target"]: row["species"] for row in csv.DictReader(file)}
    camo = load_dataset(find_dataset("CAMO-instances", "train"))
    fit, held = split_off([Source("", camo, frozenset())], 0.05)[0]
    write_dataset(fit.dataset, root / "CAMO-instances")
    write_dataset(held.dataset, root / "CAMO" / "val")

    for split in ("train", "val", "test"):
        empty = [p for p in sorted(sources.glob("Empty/*/*")) if split_of(p.parent.name) == split]
        grounds = sorted(sources.glob("Butterflies/grounds/*"))
        grounds = [path for path in grounds if split_of(path.stem) == split]
        targets = [
            path
            for path in sorted(sources.glob("Butterflies/targets/*"))
            if SPECIES[zlib.crc32(species[path.stem].encode()) % len(SPECIES)] == split
        ]
        print(f"{split}: {len(empty)} empty photos, {len(grounds)} grounds, {len(targets)} targets")
        if split == "train":
            # The study's grounds are few but large and cluttered, so each counts eight times.
            write_training_scenes(root, targets, empty + 8 * grounds)
            continue
        write_trials(root / "Butterflies" / split, targets, grounds, BUTTERFLY_SCENES[split])
        write_groups(root / "Crowds" / split, targets, grounds, len(grounds), 40, paired=False)
        write_groups(root / "Pairs" / split, targets, grounds, 4 * len(grounds), 6, paired=True)
        for name in ("Fish", "Deer"):
            write_boxed(root / name / split, sources / name, boxed_photos(sources, name, split))
        write_hard_views(root, split)
        bare = (
            Sample(number, path.stem, path, *image_size(path), annotations=())
            for number, path in enumerate(empty + grounds, 1)
        )
        write_dataset(Dataset(root, tuple(bare)), root / "Empty" / split)


if __name__ == "__main__":
    main()
