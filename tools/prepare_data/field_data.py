#!/usr/bin/env python
"""Make the datasets that train and measure the shipped models: field_data.py SOURCES.

SOURCES holds Empty/ and Butterflies/, as datasets/README.md describes. CAMO-instances must be
converted already. Sources, grounds and species are each on one side of the splits below.
"""

import argparse
import csv
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from camrank_d2.data.catalog import datasets_root, find_dataset
from camrank_d2.data.splits import Source, split_off
from camrank_d2.datasets.convert import write_dataset
from camrank_d2.datasets.cutouts import place, read_cutout
from camrank_d2.datasets.pasted_scenes import animals_in, write_pasted_scenes
from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset, save_dataset
from camrank_d2.media.images import image_size, read_photo
from camrank_d2.structures import rle

# Folders of Empty, and grounds of Butterflies. All others train.
HELD_OUT = {
    "val": "budgie_backgrounds carrot_field octane_wallpapers flower3 moss2 smallrock3",
    "test": "debian_wallpapers forest_garden unsplash_pexels bush3 grass2 litter3 rock3 tree2",
}
SPECIES = ("test", "test", "val", "train", "train", "train", "train", "train")  # by a name's hash
SCENES = 660
BUTTERFLY_SCENES = {"val": 60, "test": 100}


def split_of(name: str) -> str:
    return next((split for split, names in HELD_OUT.items() if name in names.split()), "train")


def write_trials(root: Path, targets: list[Path], grounds: list[Path], count: int) -> None:
    """Scenes as the study showed them: one untinted butterfly, at its size, at any angle."""
    (root / "images").mkdir(parents=True)
    rng, samples = np.random.default_rng(0), []
    for number in range(count):
        ground, file = read_photo(grounds[number % len(grounds)]), targets[number % len(targets)]
        cutout = read_cutout(file)
        scale = 0.0003 * ground.shape[1]
        size = scale * max(cutout.shape)
        x, y = rng.uniform(size, np.subtract(ground.shape[1::-1], size))
        scene, mask = place(ground, cutout, (x, y), scale * cutout.shape[1], rng.uniform(0, 360))
        image = root / "images" / f"{number:03d}.jpg"
        Image.fromarray(scene).save(image, quality=92)
        found = (Annotation(rle.encode(mask)),)
        samples.append(Sample(number + 1, image.stem, image, len(mask), mask.shape[1], found))
    save_dataset(Dataset(root, tuple(samples)))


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
            pools = 2 * [[*map(read_cutout, targets)]] + 3 * [animals_in(fit.dataset.samples)]
            # The study's grounds are few but large and cluttered, so each counts eight times.
            write_pasted_scenes(root / "pasted-scenes", pools, empty + 8 * grounds, SCENES, 0)
            continue
        write_trials(root / "Butterflies" / split, targets, grounds, BUTTERFLY_SCENES[split])
        bare = (
            Sample(number, path.stem, path, *image_size(path), annotations=())
            for number, path in enumerate(empty + grounds, 1)
        )
        write_dataset(Dataset(root, tuple(bare)), root / "Empty" / split)


if __name__ == "__main__":
    main()
