"""Detectron2 evaluators: thin layers over `metrics`, which `camrank score` uses too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from fvcore.common.registry import Registry

from .conversion import to_prediction
from .data.catalog import registered_dataset
from .io.dataset import Dataset, Sample
from .metrics.scoring import Scorer, figures_of
from .metrics.tally import Tally
from .structures.prediction import Prediction
from .structures.ranks import rank_names

Batch = Sequence[Any]
Results = dict[str, dict[str, float]]

EVALUATOR_REGISTRY = Registry("EVALUATOR")
EVALUATOR_REGISTRY.__doc__ = "DatasetEvaluator classes, each built as `cls(dataset: Dataset)`."


class MetricEvaluator(DatasetEvaluator):
    """Scores any model that returns `Instances` or maps, one image at a time, and keeps no map."""

    family: str

    def __init__(self, dataset: str | Dataset, score_threshold: float = 0.5) -> None:
        """`dataset` is a registered name. Instances below the threshold count for AP only."""
        if isinstance(dataset, str):
            dataset, ids = registered_dataset(dataset)
        else:
            ids = [sample.id for sample in dataset.samples]
        self.scorer = Scorer(dataset, [self.family])
        self.score_threshold = score_threshold
        self._samples = dict(zip(ids, dataset.samples, strict=True))
        self.reset()

    def reset(self) -> None:
        self._tally = Tally()
        self.per_image: dict[str, dict[str, float]] = {}  # filled by `evaluate`

    def process(self, inputs: Batch, outputs: Batch) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            sample, names = self._samples[item["image_id"]], self.scorer.dataset.rank_names
            if "instances" in output and output["instances"].has("rank_probs"):
                names = rank_names(output["instances"].rank_probs.shape[1])
            size = sample.height, sample.width
            self.add(sample, to_prediction(output, *size, names, self.score_threshold))

    def add(self, sample: Sample, prediction: Prediction) -> None:
        if self.family == "mask" and prediction.mask is None and prediction.instances is not None:
            union = np.zeros((prediction.height, prediction.width), np.float32)
            for instance in prediction.instances:
                union[instance.mask] = 1
            prediction = replace(prediction, mask=union)
        self._tally.add(self.scorer.score(prediction, sample))

    def evaluate(self) -> Results:
        whole = Tally()
        for part in comm.gather(self._tally):  # empty, except on the main process
            whole.merge(part)
        self.per_image = whole.per_image()
        figures = figures_of(whole.totals())
        return {self.family: figures} if figures else {}


@EVALUATOR_REGISTRY.register()
class MaskEvaluator(MetricEvaluator):
    """S, weighted F, F, E and MAE; false alarms on empty scenes."""

    family = "mask"


@EVALUATOR_REGISTRY.register()
class RankEvaluator(MetricEvaluator):
    """r_MAE, COCO mask AP, and the ranks of matched instances."""

    family = "rank"


@EVALUATOR_REGISTRY.register()
class FixationEvaluator(MetricEvaluator):
    """The eight metrics of the MIT saliency benchmark."""

    family = "fixation"


@EVALUATOR_REGISTRY.register()
class UncertaintyEvaluator(MetricEvaluator):
    """Error AUROC, AUSE and quality Spearman, each beside that of 2p(1 - p)."""

    family = "uncertainty"
