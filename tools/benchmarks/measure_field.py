#!/usr/bin/env python
"""Measure a model on what users bring: measure_field.py MODEL --traps DIR.

It needs the datasets that field_data.py makes. An animal is found by an object whose mask has an
IoU of 0.5 with it, or whose box has 0.3 on the camera-trap photos, which have boxes alone. A stray
object lies mostly off every animal. A photo is answered wrongly if it has a stray or a miss.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pycocotools.mask import iou
from scipy.stats import mannwhitneyu
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2 import Prediction, Predictor
from camrank_d2.data.catalog import find_dataset
from camrank_d2.io.dataset import Sample, load_dataset
from camrank_d2.metrics.scoring import Scorer, summarise
from camrank_d2.structures import rle
from camrank_d2.utils.progress import track


class Answer(NamedTuple):
    animals: int
    found: int
    stray: bool
    doubt: float

    @property
    def wrong(self) -> bool:
        return self.stray or self.found < self.animals


def overlaps(found: list, truth: list, crowd: bool = False) -> np.ndarray:
    """(found, truth) IoUs. Against a crowd, pycocotools gives the share that lies inside."""
    return np.reshape(iou(found, truth, [crowd] * len(truth)), (len(found), len(truth)))


def judge(result: Prediction, truth: list, found: list, least: float) -> Answer:
    """`truth` and `found` are both RLE masks, or both boxes as x, y, width, height."""
    hits = int((overlaps(found, truth) >= least).any(0).sum())
    inside = overlaps(found, truth, crowd=True)
    return Answer(len(truth), hits, bool((inside.sum(1) < 0.25).any()), result.doubt or 0.0)


def judge_masks(result: Prediction, sample: Sample) -> Answer:
    truth = [annotation.segmentation for annotation in sample.annotations or ()]
    return judge(result, truth, [each.segmentation for each in result.instances or ()], 0.5)


def traps(predictor: Predictor, folder: Path) -> Iterator[Answer]:
    boxes = defaultdict(list)
    with (folder / "boxes.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            boxes[row["file"]].append([float(row[key]) for key in ("x", "y", "width", "height")])
    for name, truth in track(boxes.items(), "Traps"):
        result = predictor(folder / name)
        yield judge(result, truth, [rle.bbox(i.segmentation) for i in result.instances or ()], 0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--traps", type=Path, help="camera-trap photos, with boxes.csv")
    args = parser.parse_args()
    predictor, test = Predictor(args.model), args.split == "test"
    sets = {name: f"Field/{name}/{args.split}" for name in ("Empty", "Butterflies")}
    sets["CAMO"] = "CAMO-instances" if test else "Field/CAMO/val"
    answers: dict[str, list[Answer]] = defaultdict(list)
    figures: dict[str, float] = {}
    for name, place in sets.items():
        dataset = load_dataset(find_dataset(place, "test"))
        scorer, scores = Scorer(dataset, ["mask", "rank", "uncertainty"]), []
        for sample in track(dataset.samples, name):
            result = predictor(sample.image)
            answers[name].append(judge_masks(result, sample))
            scores += [scorer.score(result, sample)] if name == "CAMO" else []
    figures |= {f"CAMO {key}": value for key, value in summarise(scores).items()}
    if args.traps:
        answers["Traps"] = list(traps(predictor, args.traps))
    if test:
        dataset, gaze = (
            load_dataset(find_dataset("OSIE", "test")),
            Predictor(args.model, outputs="fixation"),
        )
        scorer = Scorer(dataset, ["fixation"], quick=True)
        looked = summarise(scorer.score(gaze(s.image), s) for s in track(dataset.samples, "OSIE"))
        figures |= {f"OSIE {key}": looked[key] for key in ("CC", "SIM", "NSS")}
    for name, own in answers.items():
        figures[f"{name} photos"] = len(own)
        figures[f"{name} photos with a stray object"] = sum(answer.stray for answer in own)
        figures[f"{name} animals"] = sum(answer.animals for answer in own)
        figures[f"{name} animals found"] = sum(answer.found for answer in own)
    mixed = [answer for own in answers.values() for answer in own]
    wrong, right = ([a.doubt for a in mixed if a.wrong == side] for side in (True, False))
    figures["photos answered wrongly"] = len(wrong)
    figures["AUROC of doubt for those"] = (
        mannwhitneyu(wrong, right).statistic / len(wrong) / len(right)
    )
    print(tabulate(figures.items(), floatfmt=".4g"))


if __name__ == "__main__":
    main()
