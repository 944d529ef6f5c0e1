"""What each training image teaches, and the model that this calls for."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from detectron2.config import CfgNode

from ..errors import CamrankError
from ..io.dataset import Sample
from .splits import OUTPUTS, Source

BRANCHES = {
    "fixation": "FIXATION",
    "mask": "CAMOUFLAGE",
    "uncertainty": "UNCERTAINTY",
    "instances": "RANKING",
    "rank": "RANKING",
}


class Lesson(NamedTuple):
    sample: Sample
    teaches: frozenset[str]
    source: str


def plan_lessons(cfg: CfgNode, sources: Sequence[Source]) -> list[Lesson]:
    """The images that teach something to a branch that is on."""
    wanted = {output for output, branch in BRANCHES.items() if cfg.MODEL[branch].ENABLED}
    lessons = []
    for source in sources:
        for sample in source.dataset.samples:
            teaches = source.labels(sample) & wanted
            if "rank" in teaches and "instances" not in teaches and not cfg.MODEL.RANKING.CUES:
                raise CamrankError(
                    f"{source.name} teaches rank without instances; set MODEL.RANKING.CUES True"
                )
            lessons.append(Lesson(sample, teaches, source.name))
    # An empty mask also says "no instances", but a detector cannot be made of such images alone.
    usable = set(OUTPUTS)
    if not any("instances" in lesson.teaches and lesson.sample.annotations for lesson in lessons):
        usable -= {"instances", "rank"}
    if not any("mask" in lesson.teaches for lesson in lessons):
        usable -= {"uncertainty"}
    lessons = [
        one._replace(teaches=one.teaches & usable) for one in lessons if one.teaches & usable
    ]
    if not lessons:
        raise CamrankError(
            "no training image has a label for a branch that is on; "
            "`camrank check` shows which labels a dataset has"
        )
    return lessons


def trained_on(cfg: CfgNode, lessons: Sequence[Lesson]) -> dict[str, list[str]]:
    """For each output that is taught, the data that teaches it."""
    taught = {
        output: list(dict.fromkeys(one.source for one in lessons if output in one.teaches))
        for output in OUTPUTS
    }
    if cfg.INPUT.PAIR_PROB and taught["rank"]:
        taught["rank"] += [f"model-labelled pairs from {name}" for name in taught["instances"]]
    return {output: names for output, names in taught.items() if names}


def fit_branches(cfg: CfgNode, taught: Collection[str]) -> list[str]:
    """Switch off the branches that nothing would train, and return their keys."""
    model, mask = cfg.MODEL, cfg.MODEL.CAMOUFLAGE
    guides = "mask" in taught and mask.GUIDE and mask.GUIDE_SOURCE == "fixation"
    # An attached guide is part of the mask network, which trains it even without gaze.
    needed = {BRANCHES[output] for output in taught}
    needed |= {"FIXATION"} if guides and not mask.DETACH_GUIDE else set()
    dropped = [b for b in dict.fromkeys(BRANCHES.values()) if model[b].ENABLED and b not in needed]
    for branch in dropped:
        model[branch].ENABLED = False
    if guides and not model.FIXATION.ENABLED:
        mask.GUIDE = ""
    if "rank" not in taught:
        cfg.INPUT.PAIR_PROB = 0.0
        model.RANKING.CUES = False
    return dropped
