"""Fine-tuning at a site: what it trains on, and whether it helped."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from tabulate import tabulate  # type: ignore[import-untyped]
from torch import Tensor

from ..checkpoint.model_file import Header
from ..data.splits import Source
from ..data.supervision import Example
from ..datasets.pasted_scenes import write_site_scenes
from ..errors import CamrankError
from ..io.dataset import Dataset
from ..metrics.catalogue import direction
from ..modeling import CamRankRCNN
from ..structures.prediction import ModelInfo
from ..utils.distributed import on_main
from .calibration import SCORE_HEAD, score_shift
from .validation import evaluate

logger = logging.getLogger(__name__)
_FINDING = frozenset({"mask", "instances"})
_SCORED = 24  # photos are enough to fit one number
_TELLING = {
    "missed_objects": "missed animals, per photo",
    "false_objects": "false objects, per photo",
    "false_alarm_instances": "share of empty photos with an object",
    "S": "outlines (S, of 1)",
    "rank_accuracy": "share of ranks that are right",
    "CC": "fixation (CC, of 1)",
}
_CHANGES = {1: "better", 0: "the same", -1: "worse"}


def plan_site(
    cfg: CfgNode, examples: Sequence[Example], earlier: Header | None, scratch: Path
) -> list[Example]:
    """Set what the model inherits, and give the examples, with scenes made under `scratch`."""
    masked = [one for one in examples if "mask" in one.supervises]
    keys, stored = cfg.MODEL.REHEARSAL, earlier.config if earlier else {}
    keys.WEIGHT *= bool(masked)
    # Training on masks moves the model away from what these were made for.
    keys.ANIMALS = stored.get("MODEL.REHEARSAL.ANIMALS", -1) if keys.WEIGHT or not masked else -1
    has_one = bool(stored.get("MODEL.CAMOUFLAGE.SITE_DECODER"))
    cfg.MODEL.CAMOUFLAGE.SITE_DECODER = has_one and not masked
    if has_one and masked:
        logger.warning("The site decoder of MODEL.WEIGHTS is left behind, with what it learnt")
    if not keys.WEIGHT:
        return [*examples]
    if keys.ANIMALS < 0:
        raise CamrankError(
            f"MODEL.WEIGHTS is {cfg.MODEL.WEIGHTS!r}, which stores no animals to rehearse; start "
            "from small with all of your reviewed datasets, or set MODEL.REHEARSAL.WEIGHT 0"
        )
    count = cfg.DATASETS.SITE_SCENES
    logger.info("Fine-tuning on %d photos and %d scenes on them", len(masked), count)
    others = (e._replace(supervises=e.supervises - _FINDING - {"uncertainty"}) for e in examples)
    scenes = write_site_scenes(scratch, [one.sample for one in masked], count)
    return [one for one in others if one.supervises] + [
        Example(scene, masked[scene.id].supervises & _FINDING, masked[scene.id].source)
        for scene in scenes
    ]


def fit_site_scores(
    cfg: CfgNode, model: CamRankRCNN, about: ModelInfo, sources: Sequence[Source]
) -> float:
    """The `score_shift` for some of the training photos, spread evenly over each source."""
    sources = [source for source in sources if "instances" in source.allowed]
    step = math.ceil(sum(len(source.dataset.samples) for source in sources) / _SCORED)
    outcomes = []
    for source in sources:
        some = source.only(source.dataset.samples[::step])
        some = replace(some, name=f"{source.name}, trained on", allowed=frozenset({"instances"}))
        outcomes += evaluate(cfg, model, about, some)[1]
    head, threshold = model.score_head, model.score_threshold
    shift = on_main(lambda: score_shift(head, outcomes, threshold) if head and outcomes else 0.0)
    logger.info(
        "The odds of each score are multiplied by %.1f, to fit your photos", math.exp(shift)
    )
    return shift


@contextmanager
def shifted_scores(model: CamRankRCNN, shift: float) -> Iterator[dict[str, Tensor]]:
    """Add to each score's log odds for a while. Gives the changed weights, by their keys."""
    if not shift or (head := model.score_head) is None:
        yield {}
        return
    earlier = head.bias.clone()
    try:
        yield {f"{SCORE_HEAD}bias": head.bias.add_(shift).cpu().clone()}
    finally:
        head.bias.copy_(earlier)


def before_and_after(
    dataset: Dataset, before: Mapping[str, float], after: Mapping[str, float]
) -> str:
    """The figures that say whether it helped, as a table, and a verdict if it did not."""
    found = [one for sample in dataset.samples for one in sample.annotations or ()]
    shown = {name for name in _TELLING if name in before and name in after}
    if not found and not any(sample.mask_file for sample in dataset.samples):
        shown -= {"missed_objects", "S"}
    if any("review" in one.extra for one in found):
        shown -= {"S"}  # these outlines are the earlier model's own, so it would always win
    gains = {name: direction(name) * round(after[name] - before[name], 3) for name in shown}
    rows = [
        [meaning, before[name], after[name], _CHANGES[int(np.sign(gains[name]))]]
        for name, meaning in _TELLING.items()
        if name in shown
    ]
    table = tabulate(rows, [f"{after['images']} photos", "before", "after", ""], floatfmt=".3f")
    errors = gains.get("missed_objects", 0) + gains.get("false_objects", 0)
    if (round(errors, 3) or max(gains.values(), default=0)) > 0:
        return table
    return f"{table}\nThe new model is no better on these photos. Keep the earlier one."
