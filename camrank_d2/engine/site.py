"""Fine-tuning at a site: what it trains on, and whether it helped."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from tabulate import tabulate  # type: ignore[import-untyped]

from ..checkpoint.model_file import Header
from ..data.supervision import Example
from ..datasets.pasted_scenes import write_site_scenes
from ..errors import CamrankError
from ..io.dataset import Dataset
from ..metrics.catalogue import direction

logger = logging.getLogger(__name__)
# These stay as they are, since they have no copy to learn in.
_GENERAL = frozenset({"uncertainty", "instances"})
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
    """Turn the site decoder on or off, and give the examples, with scenes made under `scratch`."""
    keys, masked = cfg.MODEL.CAMOUFLAGE, [one for one in examples if "mask" in one.supervises]
    has_one = bool(earlier and earlier.config.get("MODEL.CAMOUFLAGE.SITE_DECODER"))
    keys.SITE_DECODER = has_one or (keys.SITE_DECODER and bool(masked))
    if not keys.SITE_DECODER or not masked:
        return [*examples]
    if not earlier or "mask" not in earlier.trained_on:
        raise CamrankError(
            "a site decoder starts from a model that gives masks; name one as MODEL.WEIGHTS, "
            "or set MODEL.CAMOUFLAGE.SITE_DECODER False"
        )
    count = cfg.DATASETS.SITE_SCENES
    logger.info("A site decoder learns from %d photos and %d scenes on them", len(masked), count)
    others = (one._replace(supervises=one.supervises - _GENERAL - {"mask"}) for one in examples)
    planned = [one for one in others if one.supervises]
    scenes = write_site_scenes(scratch, [one.sample for one in masked], count)
    return planned + [
        Example(scene, frozenset({"mask"}), masked[scene.id].source) for scene in scenes
    ]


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
