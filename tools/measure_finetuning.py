#!/usr/bin/env python
"""Whether a review teaches the model: measure_finetuning.py GROUNDS ANIMALS OUTPUT [KEY VALUE...].

The instances of the dataset ANIMALS are pasted on the empty photos GROUNDS. Half of the grounds
give the photos that are reviewed, and the other half those that judge the result. The reviewer is
simulated: it knows the truth, accepts or rejects each object, and draws a box round each miss.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from measure_field import overlaps
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2 import Predictor, rle
from camrank_d2.io.dataset import Dataset, load_dataset
from camrank_d2.io.decisions import ACCEPTED, REJECTED
from camrank_d2.io.photos import images_under
from camrank_d2.io.progress import track
from camrank_d2.labels.pasted_scenes import animals_in, write_pasted_scenes
from camrank_d2.report.reviewing import Review


def camrank(*arguments: object) -> None:
    entry = "from camrank_d2.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", entry, *map(str, arguments)], check=True)


def review(folder: Path, scenes: Dataset) -> None:
    session = Review(folder, Predictor().outline)
    labels = {sample.name: sample.annotations or () for sample in scenes.samples}
    for number, entry in enumerate(session.entries):
        truth = [animal.segmentation for animal in labels[entry.name]]
        right = overlaps([found.segmentation for found in entry.found], truth) >= 0.5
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


def errors(model: str | Path, scenes: Dataset) -> tuple[int, int]:
    """Animals that no object matches, and objects that match no animal."""
    predictor, missed, false = Predictor(model), 0, 0
    for sample in track(scenes.samples, "Judging"):
        found = [each.segmentation for each in predictor(sample.image).instances or ()]
        right = overlaps(found, [each.segmentation for each in sample.annotations or ()]) >= 0.5
        missed, false = missed + (~right.any(0)).sum(), false + (~right.any(1)).sum()
    return missed, false


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grounds", "animals", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--reviewed", type=int, default=50)
    parser.add_argument("--judged", type=int, default=100)
    parser.add_argument("settings", nargs="*", help="for `camrank train`")
    args = parser.parse_args()
    out, grounds = args.output, images_under(args.grounds)
    pools = [animals_in(load_dataset(args.animals).samples)]
    seen, unseen = (
        write_pasted_scenes(out / name, pools, half, count - len(half), count)
        for name, half, count in (
            ("seen", grounds[::2], args.reviewed),
            ("unseen", grounds[1::2], args.judged),
        )
    )
    camrank("predict", seen.root / "images", "--output", out / "predicted")
    review(out / "predicted", seen)
    camrank("convert", out / "predicted", "--output", out / "reviewed")
    start = time.perf_counter()
    places = ("DATASETS.TRAIN", out / "reviewed", "OUTPUT_DIR", out / "model")
    cache = ("MODEL.TIMM.CACHE_DIR", out / "cache")
    camrank("train", "--config-file", "finetune.yaml", *places, *cache, *args.settings)
    print(f"Fine-tuning took {time.perf_counter() - start:.0f} s")
    animals = sum(len(sample.annotations or ()) for sample in unseen.samples)
    rows = [("before", *errors("small", unseen)), ("after", *errors(out / "model", unseen))]
    print(tabulate(rows, [f"{animals} animals", "missed", "false objects"]))


if __name__ == "__main__":
    main()
