#!/usr/bin/env python
"""Whether a review teaches the model: measure_finetuning.py FISH SITE OUTPUT [KEY VALUE...].

Frames from every other clip of FISH/SITE are predicted, reviewed, converted and trained on. The
reviewer is simulated: from the true boxes, it accepts or rejects each object and draws a box round
each miss. Both models are then judged on the other clips, and on other species pasted on those.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from measure_field import judge, read_boxes
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2 import Predictor
from camrank_d2.data.catalog import datasets_root
from camrank_d2.datasets.pasted_scenes import animals_in, write_pasted_scenes
from camrank_d2.engine.calibration import BOX_IOU, compare
from camrank_d2.io.dataset import load_dataset
from camrank_d2.io.decisions import ACCEPTED, REJECTED
from camrank_d2.structures import rle
from camrank_d2.survey.review import Review
from camrank_d2.utils.progress import track

Boxes = Mapping[Path, list[list[float]]]  # x, y, width, height


def camrank(*arguments: object) -> None:
    entry = "from camrank_d2.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", entry, *map(str, arguments)], check=True)


def split_clips(site: Path, boxes: Boxes) -> tuple[list[Path], list[Path]]:
    """The frames to review and to judge. Clips with and without fish alternate separately."""
    clips = defaultdict(list)
    for frame in sorted(site.iterdir()):
        clips[frame.stem.rpartition("_")[0]].append(frame)
    fish, empty = ([c for c in clips.values() if any(map(boxes.get, c)) == has] for has in (1, 0))
    return sum(fish[::2] + empty[1::2], []), sum(fish[1::2] + empty[::2], [])


def spread(frames: Sequence[Path], count: int) -> list[Path]:
    return [frames[i] for i in np.unique(np.linspace(0, len(frames) - 1, count).astype(int))]


def review(folder: Path, model: str, site: Path, boxes: Boxes) -> None:
    session = Review(folder, Predictor(model).outline)
    for number, entry in enumerate(session.entries):
        truth = boxes[site / Path(entry.path).name]
        right = compare([rle.bbox(found.segmentation) for found in entry.found], truth, BOX_IOU)[0]
        verdicts = [
            {"id": index, "verdict": ACCEPTED if hits.any() else REJECTED, "label": ""}
            for index, hits in enumerate(right)
        ]
        request = {"photo": number, "since": sys.maxsize, "checked": True, "objects": []}
        session.decide(request | {"objects": verdicts})
        for (x, y, width, height), hits in zip(truth, right.T, strict=True):
            if not hits.any() and min(width, height) > 2:  # the page refuses a smaller box
                session.decide(request | {"box": [x, y, x + width, y + height]})


def errors(predictor: Predictor, boxes: Boxes) -> np.ndarray:
    """Animals that no object matches, and objects that match no animal."""
    total = np.zeros(2, int)
    for frame in track([*boxes], "Judging"):
        answer = judge(predictor, frame, boxes[frame], BOX_IOU, boxed=True)[0]
        unmatched = ~answer.outcome.matches[: answer.objects].any(1)
        total += answer.animals - answer.found, int(unmatched.sum())
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("fish", "site", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="small")
    parser.add_argument("--reviewed", type=int, default=50)
    parser.add_argument("--judged", type=int, default=60)
    parser.add_argument("--split", choices=["val", "test"], default="test", help="of the species")
    parser.add_argument("settings", nargs="*", help="for `camrank train`")
    args = parser.parse_intermixed_args()
    out, site, boxes = args.output, args.fish / args.site, read_boxes(args.fish)
    seen, unseen = split_clips(site, boxes)
    (out / "frames").mkdir(parents=True)
    for frame in spread(seen, args.reviewed):
        shutil.copy(frame, out / "frames")
    camrank("predict", out / "frames", "--model", args.model, "--output", out / "predicted")
    review(out / "predicted", args.model, site, boxes)
    camrank("convert", out / "predicted", "--output", out / "reviewed")
    start = time.perf_counter()
    places = ["DATASETS.TRAIN", out / "reviewed", "OUTPUT_DIR", out / "model"]
    places += ["MODEL.TIMM.CACHE_DIR", out / "cache", "MODEL.WEIGHTS", args.model]
    camrank("train", "--config-file", "finetune.yaml", *places, *args.settings)
    print(f"Fine-tuning took {time.perf_counter() - start:.0f} s")

    sets = (datasets_root() / "Field" / name / args.split for name in ("Butterflies", "ImageNet"))
    pools = [animals_in(load_dataset(folder).samples) for folder in sets]
    grounds = spread([frame for frame in unseen if not boxes[frame]], 4)
    scenes = write_pasted_scenes(out / "pasted", pools, grounds, args.judged // 2, 0).samples
    judged = {
        "the site's other clips": {frame: boxes[frame] for frame in spread(unseen, args.judged)},
        "other species, pasted": {
            s.image: [rle.bbox(a.segmentation) for a in s.annotations or ()]
            for s in scenes[len(grounds) :]
        },
    }
    predictors, rows = (Predictor(args.model), Predictor(out / "model")), []
    for name, truth in judged.items():
        before, after = (errors(predictor, truth) for predictor in predictors)
        rows.append([name, sum(map(len, truth.values())), *before, *after])
    columns = ["animals", "missed before", "false before", "missed after", "false after"]
    print(tabulate(rows, columns))


if __name__ == "__main__":
    main()
