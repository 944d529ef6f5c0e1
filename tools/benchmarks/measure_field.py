#!/usr/bin/env python
"""Measure a model on what users bring: measure_field.py MODEL --traps DIR.

It needs the datasets that field_data.py makes. An animal is found by an object whose mask has an
IoU of 0.5 with it (0.6 for pairs that touch), or whose box has 0.3 where there are boxes alone. A
stray object lies mostly off every animal. A photo is answered wrongly if it has a stray or a miss.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2 import Predictor
from camrank_d2.data.catalog import datasets_root, find_dataset
from camrank_d2.engine.calibration import (
    BOX_IOU,
    MASK_IOU,
    Outcome,
    calibrate,
    compare,
    with_matches,
)
from camrank_d2.io.dataset import load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.media.photos import images_under
from camrank_d2.metrics.scoring import Scorer, summarise
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Prediction
from camrank_d2.utils.progress import track

SETS = (
    "Empty",
    "Butterflies",
    "CAMO",
    "Crowds",
    "Pairs",
    "Fish",
    "Deer",
    "Overflow",
    "Night",
    "OSIE",
)


class Answer(NamedTuple):
    animals: int
    found: int
    objects: int
    stray: bool
    doubt: float
    outcome: Outcome

    @property
    def wrong(self) -> bool:
        return self.stray or self.found < self.animals


def judge(
    predictor: Predictor, file: Path, truth: list, least: float, boxed: bool = False
) -> tuple[Answer, Prediction]:
    """`truth` holds RLE masks, or if `boxed` boxes as x, y, width, height."""
    photo = read_photo(file)
    (output,) = predictor.run([photo])
    result = predictor.finish(output, *photo.shape[:2])
    count = len(result.instances or ())
    outlines = [one.segmentation for one in (*(result.instances or ()), *result.candidates)]
    found: list = [*map(rle.bbox, outlines)] if boxed else outlines
    hits, stray = compare(found, truth, least)
    figures = len(truth), int(hits[:count].any(0).sum()), count, bool(stray[:count].any())
    return Answer(*figures, result.doubt or 0, with_matches(output, hits, stray)), result


def read_boxes(folder: Path) -> dict[Path, list[list[float]]]:
    """Each photo's x, y, width and height. One with no row in boxes.csv is empty."""
    boxes = defaultdict(list)
    with (folder / "boxes.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            boxes[folder / row["file"]].append(
                [float(row[k]) for k in ("x", "y", "width", "height")]
            )
    return boxes


def with_boxes(predictor: Predictor, folder: Path) -> Iterator[Answer]:
    boxes = read_boxes(folder)
    for photo in track(images_under(folder), folder.parent.name):
        yield judge(predictor, photo, boxes[photo], BOX_IOU, boxed=True)[0]


def calibration_error(doubts: np.ndarray, wrong: np.ndarray) -> float:
    """The mean gap between doubt and the share of wrong answers, in ten bins of equal width."""
    bins = np.minimum(10 * doubts, 9).astype(int)
    return float(abs(np.bincount(bins, doubts - wrong)).sum() / len(doubts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--traps", type=Path, help="camera-trap photos, with boxes.csv")
    parser.add_argument("--fit-doubt", action="store_true", help="print the doubt's best weights")
    args = parser.parse_args()
    predictor, test = Predictor(args.model), args.split == "test"
    if args.fit_doubt and (test or args.traps):
        parser.error("--fit-doubt is for --split val, without --traps")
    answers: dict[str, list[Answer]] = defaultdict(list)
    figures: dict[str, float] = {}
    for name in args.sets:
        folder = datasets_root() / "Field" / name / args.split
        if name in ("Fish", "Deer"):
            answers[name] = [*with_boxes(predictor, folder)]
        elif name == "OSIE" and test:
            dataset, gaze = (
                load_dataset(find_dataset(name, "test")),
                Predictor(args.model, outputs="fixation"),
            )
            scorer = Scorer(dataset, ["fixation"], quick=True)
            looked = summarise(scorer.score(gaze(s.image), s) for s in track(dataset.samples, name))
            figures |= {f"OSIE {key}": looked[key] for key in ("CC", "SIM", "NSS")}
        elif name != "OSIE":
            dataset = load_dataset(
                find_dataset("CAMO-instances", "test") if test and name == "CAMO" else folder
            )
            scorer, scores = Scorer(dataset, ["mask", "rank", "uncertainty"]), []
            for sample in track(dataset.samples, name):
                truth = [annotation.segmentation for annotation in sample.annotations or ()]
                answer, result = judge(
                    predictor, sample.image, truth, 0.6 if name == "Pairs" else MASK_IOU
                )
                answers[name].append(answer)
                scores += [scorer.score(result, sample)] if name == "CAMO" else []
            figures |= (
                {f"CAMO {key}": value for key, value in summarise(scores).items()} if scores else {}
            )
    if args.traps:
        answers["Traps"] = [*with_boxes(predictor, args.traps)]
    print(tabulate(figures.items(), floatfmt=".4g"))
    rows = [
        [name, len(own), sum(a.animals for a in own), sum(a.found for a in own)]
        + [sum(a.stray for a in own), sum(a.animals and not a.objects for a in own)]
        + [f"{sum(a.stray for a in own if not a.animals)} of {sum(not a.animals for a in own)}"]
        for name, own in answers.items()
    ]
    print(
        tabulate(
            rows,
            ["", "photos", "animals", "found", "with a stray", "called empty", "empty, flagged"],
        )
    )
    # Nearly every crowd has some error, and would flatter the doubt.
    mixed = [a for name, own in answers.items() if name not in ("Crowds", "Pairs") for a in own]
    doubts, wrong = np.array([a.doubt for a in mixed]), np.array([a.wrong for a in mixed], bool)
    if wrong.any() and not wrong.all():
        auroc = mannwhitneyu(doubts[wrong], doubts[~wrong]).statistic / wrong.sum() / (~wrong).sum()
        print(
            f"{wrong.sum()} of {len(wrong)} photos are answered wrongly. The doubt's AUROC is",
            end=" ",
        )
        print(f"{auroc:.3f}, and its calibration error {calibration_error(doubts, wrong):.3f}.")
    if args.fit_doubt:
        for key, value in calibrate(predictor.model, [a.outcome for a in mixed], False).items():
            print(key, value.double().round(decimals=3).tolist())


if __name__ == "__main__":
    main()
