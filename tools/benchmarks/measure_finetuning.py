#!/usr/bin/env python
"""Whether a review teaches the model: measure_finetuning.py GROUNDS ANIMALS OUTPUT [KEY VALUE...].

The instances of the dataset ANIMALS are pasted on the empty photos GROUNDS. Half of the grounds
give the photos that are reviewed. The result is judged on new scenes, both on the other half and on
the reviewed grounds. The reviewer is simulated: it knows the truth, accepts or rejects each object,
and draws a box round each miss.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2 import Predictor
from camrank_d2.datasets.pasted_scenes import animals_in, write_pasted_scenes
from camrank_d2.engine.calibration import compare
from camrank_d2.io.dataset import Dataset, load_dataset
from camrank_d2.io.decisions import ACCEPTED, REJECTED
from camrank_d2.media.photos import images_under
from camrank_d2.metrics.matching import match
from camrank_d2.structures import rle
from camrank_d2.survey.review import Review
from camrank_d2.utils.progress import track


def camrank(*arguments: object) -> None:
    entry = "from camrank_d2.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", entry, *map(str, arguments)], check=True)


def review(folder: Path, scenes: Dataset) -> None:
    session = Review(folder, Predictor().outline)
    labels = {sample.name: sample.annotations or () for sample in scenes.samples}
    for number, entry in enumerate(session.entries):
        truth = [animal.segmentation for animal in labels[entry.name]]
        right = compare([found.segmentation for found in entry.found], truth, 0.5)[0]
        verdicts = [
            {"id": index, "verdict": ACCEPTED if hits.any() else REJECTED, "label": ""}
            for index, hits in enumerate(right)
        ]
        request = {"photo": number, "since": sys.maxsize, "checked": True, "objects": []}
        session.decide(request | {"objects": verdicts})
        for outline, hits in zip(truth, right.T, strict=True):
            if not hits.any():
                x, y, width, height = rle.bbox(outline)
                session.decide(request | {"box": [x, y, x + width, y + height]})


def errors(predictor: Predictor, scenes: Dataset) -> np.ndarray:
    """Animals that no object matches, and objects that match no animal."""
    matches = (
        match(predictor(sample.image).instances or (), (), sample.annotations or (), 0)
        for sample in track(scenes.samples, "Judging")
    )
    return np.sum([(each.missed, each.false) for each in matches], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grounds", "animals", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--reviewed", type=int, default=50)
    parser.add_argument("--judged", type=int, default=100)
    parser.add_argument("--others", type=Path, help="a dataset of animals that nobody reviews")
    parser.add_argument("settings", nargs="*", help="for `camrank train`")
    args = parser.parse_intermixed_args()
    out, grounds = args.output, images_under(args.grounds)
    ours, rest = grounds[::2], grounds[1::2]
    pools = [animals_in(load_dataset(args.animals).samples)]
    seen, unseen = (
        write_pasted_scenes(out / name, pools, half, count - len(half), count)
        for name, half, count in (("seen", ours, args.reviewed), ("unseen", rest, args.judged))
    )
    camrank("predict", seen.root / "images", "--output", out / "predicted")
    review(out / "predicted", seen)
    camrank("convert", out / "predicted", "--output", out / "reviewed")
    start = time.perf_counter()
    places = ("DATASETS.TRAIN", out / "reviewed", "OUTPUT_DIR", out / "model")
    cache = ("MODEL.TIMM.CACHE_DIR", out / "cache")
    camrank("train", "--config-file", "finetune.yaml", *places, *cache, *args.settings)
    print(f"Fine-tuning took {time.perf_counter() - start:.0f} s")

    judged, later = {"other grounds": unseen}, {"reviewed grounds": pools}
    if args.others:
        later["other animals"] = [animals_in(load_dataset(args.others).samples)]
    for seed, (name, animals) in enumerate(later.items(), args.reviewed + args.judged):
        scenes = write_pasted_scenes(out / name, animals, ours, args.judged, seed)
        judged[name] = replace(scenes, samples=scenes.samples[len(ours) :])  # no bare ground again
    predictors = Predictor(), Predictor(out / "model")
    rows = []
    for name, scenes in judged.items():
        count = sum(len(sample.annotations or ()) for sample in scenes.samples)
        before, after = (errors(predictor, scenes) for predictor in predictors)
        rows.append([name, count, *before, *after, after.sum() / max(before.sum(), 1)])
    columns = ["animals", "missed before", "false before", "missed after", "false after", "ratio"]
    print(tabulate(rows, columns, floatfmt=".2f"))


if __name__ == "__main__":
    main()
