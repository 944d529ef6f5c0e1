"""Detectron2 evaluators: thin layers over `metrics`, which `camrank score` uses too."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.utils import comm
from fvcore.common.registry import Registry

from .errors import CamrankError
from .io.dataset import Dataset
from .io.folders import atomic_write
from .io.predictions import Entry, PredictionWriter
from .metrics.scoring import Scorer, figures_of
from .metrics.tally import Tally
from .modeling.results import outputs_of
from .prediction import ModelInfo
from .report.html import write_report

Batch = Sequence[Any]
Results = dict[str, dict[str, float]]

EVALUATOR_REGISTRY = Registry("EVALUATOR")
EVALUATOR_REGISTRY.__doc__ = "DatasetEvaluator classes, each built as `cls(dataset: Dataset)`."


class MetricEvaluator(DatasetEvaluator):
    """Scores each image as it arrives, by one family of metrics, and keeps no map."""

    family: str

    def __init__(self, dataset: Dataset) -> None:
        self.scorer = Scorer(dataset, [self.family])
        self._samples = {sample.id: sample for sample in dataset.samples}
        self.reset()

    def reset(self) -> None:
        self._tally = Tally()
        self.per_image: dict[str, dict[str, float]] = {}  # filled by `evaluate`

    def process(self, inputs: Batch, outputs: Batch) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            self._tally.add(self.scorer.score(outputs_of(output), self._samples[item["image_id"]]))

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


class _Evaluation(DatasetEvaluators):
    """Runs several evaluators, counts the images and, given a folder, writes everything there."""

    def __init__(
        self,
        evaluators: list[DatasetEvaluator],
        dataset: Dataset,
        folder: Path | None,
        about: ModelInfo,
    ) -> None:
        super().__init__(evaluators)
        self._samples = {sample.id: sample for sample in dataset.samples}
        self._folder = folder
        self._writer = None if folder is None else PredictionWriter(folder, about)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._images = 0
        self._entries: dict[int, Entry] = {}

    def process(self, inputs: Batch, outputs: Batch) -> None:
        super().process(inputs, outputs)
        self._images += len(inputs)
        if self._writer is None:
            return
        for item, output in zip(inputs, outputs, strict=True):
            sample = self._samples[item["image_id"]]
            self._entries[sample.id] = self._writer.add(
                sample.name, sample.id, sample.image, outputs_of(output)
            )

    def evaluate(self) -> Results:
        families = super().evaluate()
        parts = comm.gather((self._images, self._entries))
        if not comm.is_main_process():
            return {}
        results = {"dataset": {"images": sum(images for images, _ in parts)}, **families}
        if self._writer is not None and self._folder is not None:
            entries = {key: entry for _, part in parts for key, entry in part.items()}
            self._writer.finish([entries[key] for key in sorted(entries)])
            self._write_scores(self._folder, flatten(results))
        return results

    def _write_scores(self, folder: Path, summary: dict[str, float]) -> None:
        with atomic_write(folder / "scores.json") as path:
            path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        per_image: dict[str, dict[str, float]] = {}
        for evaluator in self._evaluators:
            for name, values in getattr(evaluator, "per_image", {}).items():
                per_image.setdefault(name, {}).update(values)
        write_report(folder, per_image, summary)


def build_evaluator(
    dataset: Dataset,
    names: Sequence[str],
    output_dir: Path | None,
    about: ModelInfo,
    quick: bool = False,
) -> DatasetEvaluator:
    """The named evaluators as one, whose results are {family: {metric: value}}.

    With `output_dir` it writes the prediction folder, `scores.json` and `report.html` there.
    `quick`, for validation during training, leaves out EMD, AUC-Borji and shuffled AUC.
    """
    evaluators = []
    for name in dict.fromkeys(names):
        if name not in EVALUATOR_REGISTRY:
            known = ", ".join(key for key, _ in EVALUATOR_REGISTRY)
            raise CamrankError(f"no evaluator is named {name!r}: use {known}")
        evaluator = EVALUATOR_REGISTRY.get(name)(dataset)
        if isinstance(evaluator, MetricEvaluator):
            evaluator.scorer.quick = quick
            evaluator.scorer.check_ranks(about.rank_names)
        evaluators.append(evaluator)
    return _Evaluation(evaluators, dataset, output_dir, about)


def flatten(results: Mapping[str, Any]) -> dict[str, float]:
    """Nested results as one flat object. A name that is taken becomes `family/name`."""
    flat: dict[str, float] = {}
    for family, figures in results.items():
        for name, value in figures.items() if isinstance(figures, Mapping) else [(family, figures)]:
            key = f"{family}/{name}" if name in flat else name
            flat[key] = value if isinstance(value, int) else float(value)
    return flat
