"""Running a model over a dataset, and the one figure that says which model is best."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import torch
from detectron2.config import CfgNode
from detectron2.evaluation.evaluator import inference_context
from detectron2.utils import comm

from ..data.loaders import build_test_loader
from ..data.splits import Source
from ..errors import CamrankError
from ..evaluation import build_evaluator, flatten
from ..io.progress import track
from ..modeling import CamRankRCNN
from ..prediction import ModelInfo

logger = logging.getLogger(__name__)
_EVALUATORS = {
    "mask": "MaskEvaluator",
    "instances": "RankEvaluator",
    "fixation": "FixationEvaluator",
    "uncertainty": "UncertaintyEvaluator",
}
_LOWER_IS_BETTER = ("MAE", "r_MAE", "rank_MAE", "EMD", "KLD", "AUSE")


def evaluate(
    cfg: CfgNode, model: CamRankRCNN, about: ModelInfo, source: Source, folder: Path | None = None
) -> dict[str, float]:
    """The flat scores, on the main process. Without a `folder` the slow metrics are left out."""
    names = [v for k, v in _EVALUATORS.items() if k in source.allowed & model.output_names]
    names += cfg.TEST.EXTRA_EVALUATORS
    evaluator = build_evaluator(source.dataset, names, folder, about, quick=folder is None)
    evaluator.reset()
    loader = build_test_loader(cfg, source.dataset)
    with inference_context(model), torch.no_grad():
        for batch in track(loader, f"Scoring {source.name}") if comm.is_main_process() else loader:
            evaluator.process(batch, model(batch))
    scores = flatten(evaluator.evaluate() or {})
    logger.info("%s: %s", source.name, "  ".join(f"{k} {v:.4g}" for k, v in scores.items()))
    return scores


def merit(results: Sequence[Mapping[str, float]], metric: str) -> float:
    """Higher is better: TEST.BEST_METRIC, averaged over the validation sets that have it."""
    values = []
    for scores in results:
        if metric != "auto":
            sign = -1 if metric in _LOWER_IS_BETTER else 1
            values += [sign * scores[metric]] if metric in scores else []
            continue
        values += [
            scores[k] / top for k, top in (("S", 1), ("CC", 1), ("AP50", 100)) if k in scores
        ]
        if scores.get("r_MAE_background"):
            values.append(1 - scores["r_MAE"] / scores["r_MAE_background"])
    if not values and metric != "auto":
        known = ", ".join(dict.fromkeys(key for scores in results for key in scores))
        raise CamrankError(f"TEST.BEST_METRIC is {metric!r}; validation gives only {known}")
    return fmean(values) if values else 0.0
