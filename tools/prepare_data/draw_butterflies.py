#!/usr/bin/env python
"""Draw the "Find the Butterfly" study as a dataset with search times.

    draw_butterflies.py SRC OUTPUT

SRC holds targets/*.png, grounds/*.jpg and times.csv (target, species, ground, time_ms). The study's
places were not published, so each butterfly gets a random place and angle by the study's rule.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from camrank_d2.datasets.cutouts import place, read_cutout
from camrank_d2.io.dataset import Annotation, Dataset, Sample, save_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.structures import rle
from camrank_d2.structures.ranks import rank_names
from camrank_d2.utils.folders import new_folder

SCALE = 0.0003  # of a cut-out, for each pixel of the ground's width
LIMIT_S = 10.0
APART = 0.14  # of the ground's width, between butterflies that share a scene


def draw_scene(
    src: Path, pairs: pd.DataFrame, rng: np.random.Generator
) -> tuple[np.ndarray, tuple[Annotation, ...]]:
    scene = read_photo(src / "grounds" / f"{pairs.ground.iloc[0]}.jpg")
    frame = np.array(scene.shape[1::-1])
    centres: list[np.ndarray] = []
    annotations = []
    for pair in pairs.itertuples():
        cutout = read_cutout(src / "targets" / f"{pair.target}.png")
        height, width = np.multiply(cutout.shape[:2], SCALE * frame[0])
        margin = max(height, width)
        x, y = centre = next(
            at
            for at in rng.uniform(margin, frame - margin, (10_000, 2))
            if all(np.hypot(*(at - other)) > APART * frame[0] for other in centres)
        )
        centres.append(centre)
        scene, mask = place(scene, cutout, (x, y), width, rng.uniform(0, 360))
        annotations.append(
            Annotation(
                rle.encode(mask),
                pair.rank,
                extra={"target": pair.target, "species": pair.species, "ground": pair.ground},
                search_time_s=pair.time_s,
                timed_out=bool(pair.time_s >= LIMIT_S),
            )
        )
    return scene, tuple(annotations)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("src", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--per-scene", type=int, default=10, choices=range(1, 11), help="they share a trunk pass"
    )
    parser.add_argument("--pairs", type=int, help="draw only so many, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    table = pd.read_csv(args.src / "times.csv", dtype={"target": str})
    table["time_s"] = table.time_ms / 1000
    cuts = np.quantile(table.time_s, [1 / 3, 2 / 3])
    table["rank"] = 3 - np.searchsorted(cuts, table.time_s)
    table = table.iloc[rng.permutation(len(table))[: args.pairs]]
    groups = table.groupby(["ground", table.groupby("ground").cumcount() // args.per_scene])
    with new_folder(args.output, inputs=[args.src], command="butterflies") as folder:
        (folder / "images").mkdir()
        samples = []
        for number, ((ground, index), pairs) in enumerate(groups, 1):
            scene, annotations = draw_scene(args.src, pairs, rng)
            file = folder / "images" / f"{ground}_{index:02}.png"
            Image.fromarray(scene).save(file, compress_level=0)
            samples.append(Sample(number, file.stem, file, len(scene), scene.shape[1], annotations))
        info = {"times": {"cuts_s": cuts.tolist(), "limit_s": LIMIT_S}}
        save_dataset(Dataset(folder, tuple(samples), rank_names(3), info))
    print(f"Drew {len(table)} butterflies in {len(samples)} scenes")


if __name__ == "__main__":
    main()
