"""What each training image supervises, and the model that this calls for."""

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
    "search_time": "RANKING",
}


class Example(NamedTuple):
    sample: Sample
    supervises: frozenset[str]
    source: str


def labels_of(sample: Sample) -> frozenset[str]:
    """The outputs that this image has the labels for."""
    has = {
        "fixation": sample.fixation_file is not None,
        "mask": sample.has_mask,
        "uncertainty": sample.has_mask,
        "instances": sample.annotations is not None,
        "rank": any(annotation.rank for annotation in sample.annotations or ()),
    }
    return frozenset(output for output in OUTPUTS if has.get(output))


def plan_examples(cfg: CfgNode, sources: Sequence[Source]) -> list[Example]:
    """The images that supervise something to a branch that is on."""
    wanted = {output for output, branch in BRANCHES.items() if cfg.MODEL[branch].ENABLED}
    examples = []
    for source in sources:
        for sample in source.dataset.samples:
            supervises = labels_of(sample) & source.allowed & wanted
            if (
                "rank" in supervises
                and "instances" not in supervises
                and not cfg.MODEL.RANKING.CUES
            ):
                raise CamrankError(
                    f"{source.name} supervises rank without instances; set MODEL.RANKING.CUES True"
                )
            examples.append(Example(sample, supervises, source.name))
    # An empty mask also says "no instances", but a detector cannot be made of such images alone.
    usable = set(OUTPUTS)
    if not any(
        "instances" in example.supervises and example.sample.annotations for example in examples
    ):
        usable -= {"instances", "rank"}
    if not any("mask" in example.supervises for example in examples):
        usable -= {"uncertainty"}
    examples = [
        one._replace(supervises=one.supervises & usable)
        for one in examples
        if one.supervises & usable
    ]
    if not examples:
        raise CamrankError(
            "no training image has a label for a branch that is on; "
            "`camrank check` shows which labels a dataset has"
        )
    return examples


def trained_on(cfg: CfgNode, examples: Sequence[Example]) -> dict[str, list[str]]:
    """For each output that is trained, the data that supervises it."""
    trained = {
        output: list(dict.fromkeys(one.source for one in examples if output in one.supervises))
        for output in OUTPUTS
    }
    if cfg.INPUT.PAIR_PROB and trained["rank"]:
        trained["rank"] += [f"model-labelled pairs from {name}" for name in trained["instances"]]
    return {output: names for output, names in trained.items() if names}


def fit_branches(cfg: CfgNode, trained: Collection[str]) -> list[str]:
    """Switch off the branches that nothing would train, and return their keys."""
    model, mask = cfg.MODEL, cfg.MODEL.CAMOUFLAGE
    guides = "mask" in trained and mask.GUIDE and mask.GUIDE_SOURCE == "fixation"
    # An attached guide is part of the mask network, which trains it even without gaze.
    needed = {BRANCHES[output] for output in trained}
    needed |= {"FIXATION"} if guides and not mask.DETACH_GUIDE else set()
    dropped = [b for b in dict.fromkeys(BRANCHES.values()) if model[b].ENABLED and b not in needed]
    for branch in dropped:
        model[branch].ENABLED = False
    if guides and not model.FIXATION.ENABLED:
        mask.GUIDE = ""
    if not mask.ENABLED:
        cfg.INPUT.CLOSE_UP_SIZE = 0
    model.RANKING.SEARCH_TIME = "search_time" in trained
    model.RANKING.CUES |= model.RANKING.SEARCH_TIME
    if "rank" not in trained:
        cfg.INPUT.PAIR_PROB = 0.0
        model.RANKING.CUES = False
    return dropped
