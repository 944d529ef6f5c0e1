"""Running a model over a dataset, and the one figure that says which model is best."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluators, inference_context
from detectron2.utils import comm

from ..conversion import to_prediction
from ..data.splits import Source
from ..errors import CamrankError
from ..evaluation import EVALUATOR_REGISTRY, MetricEvaluator
from ..inference import batch_size, in_batches, run_batches
from ..io.dataset import Sample
from ..media.images import read_photo
from ..metrics.catalogue import direction
from ..modeling import CamRankRCNN
from ..modeling.postprocessing import Output, resize_output
from ..modeling.registry import look_up
from ..results.report import write_report
from ..results.writer import PredictionWriter
from ..structures.prediction import ModelInfo
from ..utils.folders import atomic_write
from ..utils.progress import track
from .calibration import Outcome, count_errors, outcome_of

logger = logging.getLogger(__name__)
_EVALUATORS = {
    "mask": "MaskEvaluator",
    "instances": "RankEvaluator",
    "fixation": "FixationEvaluator",
    "uncertainty": "UncertaintyEvaluator",
}


def evaluate(
    cfg: CfgNode, model: CamRankRCNN, about: ModelInfo, source: Source, folder: Path | None = None
) -> tuple[dict[str, float], list[Outcome]]:
    """The flat scores and each photo's outcome, on the main process.

    `folder` gets predictions and a report. Without one, the slow metrics are left out.
    """
    dataset = source.dataset
    names = [v for k, v in _EVALUATORS.items() if k in source.allowed & model.output_names]
    names += cfg.TEST.EXTRA_EVALUATORS
    evaluators = [look_up(EVALUATOR_REGISTRY, name)(dataset) for name in dict.fromkeys(names)]
    ours = [each for each in evaluators if isinstance(each, MetricEvaluator)]
    theirs = DatasetEvaluators([each for each in evaluators if each not in ours])
    theirs.reset()
    for evaluator in ours:
        evaluator.scorer.quick = folder is None
    writer = folder and PredictionWriter(folder, about, dataset.category_ids(about.rank_names))
    entries, outcomes = [], []
    share = dataset.samples[comm.get_rank() :: comm.get_world_size()]
    for sample, photo, output in _outputs(model, share):
        size = sample.height, sample.width
        prediction = to_prediction(output, *size, about.rank_names, about.score_threshold)
        for evaluator in ours:
            evaluator.add(sample, prediction)
        if len(ours) < len(evaluators):
            item = {"file_name": str(sample.image), "image_id": sample.id}
            item |= {"height": sample.height, "width": sample.width}
            theirs.process([item], [resize_output(output, *size)])
        if writer:
            entries.append(writer.add(sample.name, sample.coco_id, sample.image, prediction, photo))
        elif "instances" in source.allowed and (outcome := outcome_of(output, prediction, sample)):
            outcomes.append(outcome)
    families, parts = DatasetEvaluators(evaluators).evaluate(), comm.gather((entries, outcomes))
    if not comm.is_main_process():
        return {}, []
    scores = _flatten({"images": len(dataset.samples), **families})
    if outcomes := [outcome for _, part in parts for outcome in part]:
        # An outline that a model drew in a person's box is no measure of another model's.
        scores |= count_errors(outcomes, about.score_threshold)
    if writer:
        writer.finish(entry for part, _ in parts for entry in part)
        with atomic_write(writer.root / "scores.json") as path:
            path.write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
        per_image: dict[str, dict[str, float]] = {}
        for name, values in (item for each in ours for item in each.per_image.items()):
            per_image.setdefault(name, {}).update(values)
        write_report(writer.root, per_image, scores)
    logger.info("%s: %s", source.name, "  ".join(f"{k} {v:.4g}" for k, v in scores.items()))
    return scores, outcomes


def _outputs(
    model: CamRankRCNN, samples: Sequence[Sample]
) -> Iterator[tuple[Sample, np.ndarray, Output]]:
    size = batch_size(model.device)
    shown = track(samples, "Scoring") if comm.is_main_process() else samples
    with inference_context(model):
        for batch in in_batches(((s, s.height * s.width) for s in shown), size):
            photos = [read_photo(sample.image) for sample in batch]
            outputs, size = run_batches(model, photos, None, size)
            yield from zip(batch, photos, outputs, strict=True)


def _flatten(results: Mapping[str, Any]) -> dict[str, float]:
    """Nested results as one flat object. A name that is taken becomes `family/name`."""
    flat: dict[str, float] = {}
    for family, figures in results.items():
        for name, value in figures.items() if isinstance(figures, Mapping) else [(family, figures)]:
            key = f"{family}/{name}" if name in flat else name
            flat[key] = value if isinstance(value, int) else float(value)
    return flat


def validation_score(results: Sequence[Mapping[str, float]], metric: str) -> float:
    """Higher is better: TEST.BEST_METRIC, averaged over the validation sets that have it."""
    values = []
    for scores in results:
        if metric != "auto":
            values += [direction(metric) * scores[metric]] if metric in scores else []
            continue
        values += [
            scores[k] / top for k, top in (("S", 1), ("CC", 1), ("AP50", 100)) if k in scores
        ]
        if "false_alarm_instances" in scores:
            values.append(1 - scores["false_alarm_instances"])
        if scores.get("r_MAE_background"):
            values.append(1 - scores["r_MAE"] / scores["r_MAE_background"])
    if metric != "auto" and not (values and direction(metric)):
        known = ", ".join(dict.fromkeys(k for scores in results for k in scores if direction(k)))
        raise CamrankError(f"TEST.BEST_METRIC is {metric!r}; validation can choose by {known}")
    return fmean(values) if values else 0.0
