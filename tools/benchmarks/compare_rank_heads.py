#!/usr/bin/env python
"""Train stock Mask R-CNN with its own heads and with RankROIHeads, and score both.

Both use Detectron2's DefaultTrainer and mapper, one config and one seed. Each model's score
threshold is the one with the lowest r_MAE on every twentieth training image, which neither
trains on. The stock heads are also scored with one NMS over all ranks, as ours have.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog, build_detection_test_loader
from detectron2.evaluation import inference_context
from tabulate import tabulate  # type: ignore[import-untyped]
from torchvision.ops import nms

from camrank_d2.config import load_config
from camrank_d2.data import register_dataset
from camrank_d2.engine.checkpoints import FINAL
from camrank_d2.engine.runs import run
from camrank_d2.engine.stock import StockModel
from camrank_d2.evaluation import RankEvaluator

FIGURES = ("r_MAE", "r_MAE_background", "AP50", "rank_accuracy", "matched_instances")
Output = dict[str, Any]


def register(dataset: Path) -> None:
    for split in ("train", "test"):
        register_dataset(split, dataset / split)
    records = DatasetCatalog.get("train")
    held = records[::20]
    for name, part in (("fit", [r for r in records if r not in held]), ("held", held)):
        DatasetCatalog.register(name, part.copy)
        MetadataCatalog.get(name).thing_classes = MetadataCatalog.get("train").thing_classes


def train(heads: str, output: Path) -> tuple[CfgNode, torch.nn.Module]:
    settings = ["MODEL.ROI_HEADS.NAME", heads, "OUTPUT_DIR", str(output / heads)]
    cfg = load_config("Base-Stock-Mask-RCNN.yaml", [*settings, "DATASETS.TRAIN", "fit"])
    run(cfg, resume=True)
    return cfg, StockModel(cfg, output / heads / FINAL).model


def one_nms(output: Output) -> Output:
    found = output["instances"]
    return {"instances": found[nms(found.pred_boxes.tensor, found.scores, 0.5)]}


@torch.no_grad()
def score(
    cfg: CfgNode, model: torch.nn.Module, after: Callable[[Output], Output]
) -> list[float | None]:
    def figures(name: str, thresholds: list[float]) -> list[dict[str, float]]:
        evaluators = [RankEvaluator(name, score_threshold=cut) for cut in thresholds]
        with inference_context(model):
            for batch in build_detection_test_loader(cfg, name):
                outputs = [after(output) for output in model(batch)]
                for evaluator in evaluators:
                    evaluator.process(batch, outputs)
        return [evaluator.evaluate()["rank"] for evaluator in evaluators]

    cuts = [tenths / 10 for tenths in range(1, 10)]
    errors = [each["r_MAE"] for each in figures("held", cuts)]
    cut = cuts[errors.index(min(errors))]
    (test,) = figures("test", [cut])
    return [cut, *map(test.get, FIGURES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a folder with train/ and test/, in three ranks")
    parser.add_argument("--output", type=Path, default=Path("output/rank_heads"))
    args = parser.parse_args()
    register(args.dataset)
    stock, ours = (train(heads, args.output) for heads in ("StandardROIHeads", "RankROIHeads"))
    rows = [
        ["StandardROIHeads", *score(*stock, dict)],
        ["the same, with one NMS", *score(*stock, one_nms)],
        ["RankROIHeads", *score(*ours, dict)],
    ]
    print(tabulate(rows, ["heads", "threshold", *FIGURES], "github", ".3f"))


if __name__ == "__main__":
    main()
