"""Settings that would fail late, or be ignored without a word."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from ..errors import CamrankError
from ..structures.ranks import similarity_prior
from .keys import default_config
from .merging import flatten, get_value, merge, plain

_CHOICES = {
    "MODEL.PRECISION": ("auto", "float32", "bfloat16", "float16"),
    "MODEL.DECODERS.CASCADE_REDUCER": ("dilated", "triple"),
    "MODEL.FIXATION.LOSS": ("bce", "mse", "bce+cc"),
    "MODEL.CAMOUFLAGE.GUIDE_SOURCE": ("fixation", "first_pass"),
    "MODEL.CAMOUFLAGE.OVERLAP": ("iou", "dice"),
    "MODEL.UNCERTAINTY.SUPERVISION": ("dynamic", "adversarial"),
    "INPUT.RANDOM_FLIP": ("horizontal", "vertical", "none"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR"),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("value", "norm"),
}
# Stock keys that this model does not follow, by how they begin, and what to do instead.
_FIXED = {
    ("INPUT.FORMAT",): "the model reads RGB",
    ("INPUT.MIN_SIZE_TRAIN", "INPUT.MAX_SIZE_TRAIN"): "set INPUT.SIZES_TRAIN",
    ("INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST"): "set INPUT.SIZE_TEST",
    ("INPUT.CROP.",): "set INPUT.CROP_SCALE",
    ("MODEL.MASK_ON",): "set MODEL.RANKING.ENABLED",
    (
        "MODEL.KEYPOINT",
        "MODEL.ROI_KEYPOINT",
        "TEST.KEYPOINT",
        "MODEL.ROI_BOX_CASCADE",
    ): "no such head",
    ("MODEL.SEM_SEG", "MODEL.PANOPTIC", "MODEL.RETINANET"): "no such head",
    ("MODEL.LOAD_PROPOSALS", "DATASETS.PROPOSAL", "DATASETS.PRECOMPUTED"): "the RPN proposes",
    (
        "DATALOADER.SAMPLER",
        "DATALOADER.REPEAT",
        "DATALOADER.ASPECT",
    ): "each image counts once; list a dataset twice to see it twice as often",
    ("SOLVER.MOMENTUM", "SOLVER.NESTEROV"): "the optimiser is Adam",
    ("SOLVER.REFERENCE_WORLD_SIZE",): "SOLVER.IMS_PER_BATCH is the total over all processes",
    ("TEST.AUG.",): "there is no test-time augmentation",
    ("TEST.PRECISE_BN.",): "running statistics are used as they are",
    ("TEST.EXPECTED_RESULTS",): "compare with scores.json",
}
# A transformer's config inherits these from the ResNet's, so only setting one is a fault.
_RESNET_ONLY = r"MODEL\.(BACKBONE\.FREEZE_AT|RESNETS\.|FPN\.(?!OUT_CHANNELS))"
# One setting in iterations and in epochs, and the latter's value when it is unset.
_IN_EPOCHS = (("SOLVER.MAX_ITER", "SOLVER.EPOCHS", 0), ("SOLVER.STEPS", "SOLVER.DECAY_EPOCHS", ()))
_SHARES = (
    "DATASETS.VAL_FRACTION",
    "INPUT.CROP_SCALE",
    "INPUT.COLOR_JITTER",
    "INPUT.EMPTY_CROP_PROB",
    "INPUT.MASK_NOISE",
    "INPUT.NIGHT_PROB",
    "INPUT.OVERFLOW_PROB",
    "INPUT.PAIR_PROB",
    "INPUT.ROTATION_PROB",
    "MODEL.RANKING.SCORE_THRESHOLD",
    "MODEL.RANKING.SPLIT_THRESHOLD",
    "MODEL.RANKING.SPLIT_REACH",
    "MODEL.RANKING.SPLIT_SHARE",
    "MODEL.RANKING.COVERED_SHARE",
    "MODEL.UNCERTAINTY.DROPOUT",
    "MODEL.ZOOM.WEIGHT",
    "MODEL.ZOOM.LARGE_WEIGHT",
)
_COUNTS = (
    "MODEL.ROI_HEADS.NUM_CLASSES",
    "MODEL.UNCERTAINTY.STRIDE",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.IMS_PER_BATCH",
    "SOLVER.KEEP_CHECKPOINTS",
    "SOLVER.MAX_ITER",
    "TEST.DETECTIONS_PER_IMAGE",
    "MODEL.TIMM.LORA_RANK",
    "MODEL.ZOOM.TILE_SIZE",
)
_WIDTHS = r"(CHANNELS|_DIMS?|WIDTHS|_GROUPS?|NUM_(CONV|FC|CLASSES)|RESOLUTION|_RANK)$"
_NOT_NEGATIVE = (
    "DATASETS.SITE_SCENES",
    "INPUT.CLOSE_UP_STEPS",
    "INPUT.CLOSE_UP_VIEWS",
    "INPUT.VIEWS",
    "MODEL.REHEARSAL.WEIGHT",
    "SOLVER.BACKBONE_LR",
    "SOLVER.BASE_LR",
    "SOLVER.EPOCHS",
    "SOLVER.SITE_LR",
    "SOLVER.UNCERTAINTY_LR",
)


def apply_settings(cfg: CfgNode, values: Mapping[str, Any], source: str) -> None:
    """Merge one file's or command line's dotted keys, none of which may be lost without a word."""
    merge(cfg, values, source)
    if "GLOBAL.HACK" in values:  # a run's saved config, which lists every key, used or not
        return
    for steps, epochs, unset in _IN_EPOCHS:
        if (
            steps in values
            and epochs in values
            and get_value(cfg, steps)
            and get_value(cfg, epochs)
        ):
            raise CamrankError(f"{source}: {steps} and {epochs} are both set; keep one")
        if steps in values and epochs not in values:
            merge(cfg, {epochs: unset}, source)
    if "DATALOADER.FILTER_EMPTY_ANNOTATIONS" in values and cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        raise CamrankError(f"{source}: empty images are kept; use `camrank convert --skip-empty`")
    for key in values if cfg.MODEL.BACKBONE.NAME == "TimmPyramid" else ():
        if re.match(_RESNET_ONLY, key):
            raise CamrankError(
                f"{source}: {key} is for a ResNet, not a frozen transformer; remove it"
            )


def check_config(cfg: CfgNode) -> None:
    """Raise the first fault. A choice typed in another case is respelt in place."""
    for key, choices in _CHOICES.items():
        typed = get_value(cfg, key).strip().lower()
        if respelt := {choice.lower(): choice for choice in choices}.get(typed):
            merge(cfg, {key: respelt}, "config")
    for fault in (*_value_faults(cfg), *_model_faults(cfg)):
        raise CamrankError(fault)


def _value_faults(cfg: CfgNode) -> Iterator[str]:
    for key, choices in _CHOICES.items():
        if get_value(cfg, key) not in choices:
            yield f"{key} is {get_value(cfg, key)!r}; choose from {', '.join(choices)}"
    for key, default in flatten(default_config()):
        for starts, remedy in _FIXED.items():
            if key.startswith(starts) and plain(get_value(cfg, key)) != plain(default):
                yield f"{key} cannot be changed: {remedy}"
    yield from (
        f"{key} must be from 0 to 1" for key in _SHARES if not 0 <= get_value(cfg, key) <= 1
    )
    yield from (
        f"{key} must be at most 4096"
        for key, value in flatten(cfg.MODEL, "MODEL.")
        if re.search(_WIDTHS, key) and np.max(value, initial=0) > 4096
    )
    yield from (f"{key} must be at least 1" for key in _COUNTS if get_value(cfg, key) < 1)
    yield from (f"{key} must not be negative" for key in _NOT_NEGATIVE if get_value(cfg, key) < 0)
    if cfg.MODEL.CAMOUFLAGE.SHARPNESS <= 0:
        yield "MODEL.CAMOUFLAGE.SHARPNESS must be above 0"
    sizes = {
        "INPUT.SIZES_TRAIN": cfg.INPUT.SIZES_TRAIN or [0],
        "INPUT.SIZE_TEST": [cfg.INPUT.SIZE_TEST],
        "INPUT.CLOSE_UP_SIZE": [cfg.INPUT.CLOSE_UP_SIZE or 32],
    }
    for key, own in sizes.items():
        if any(not 32 <= size <= 4096 or size % 32 for size in own):
            yield f"{key} takes multiples of 32, up to 4096"


def _model_faults(cfg: CfgNode) -> Iterator[str]:
    model, mask = cfg.MODEL, cfg.MODEL.CAMOUFLAGE
    if not (model.FIXATION.ENABLED or mask.ENABLED or model.RANKING.ENABLED):
        yield "every branch is off; enable MODEL.FIXATION, MODEL.CAMOUFLAGE or MODEL.RANKING"
    if model.UNCERTAINTY.ENABLED and not mask.ENABLED:
        yield "uncertainty is about the mask; set MODEL.UNCERTAINTY.ENABLED False as well"
    if mask.ENABLED and mask.GUIDE:
        source = model.FIXATION.ENABLED if mask.GUIDE_SOURCE == "fixation" else mask.FIRST_PASS
        if not source:
            yield f'the guide needs the {mask.GUIDE_SOURCE} map; set MODEL.CAMOUFLAGE.GUIDE ""'
    if cfg.INPUT.CLOSE_UP_SIZE and not mask.ENABLED:
        yield "closer looks follow the mask; set INPUT.CLOSE_UP_SIZE 0"
    if not 1 <= model.TIMM.PYRAMID_STAGES <= 4:
        yield "MODEL.TIMM.PYRAMID_STAGES must be from 1 to 4"
    if model.ZOOM.TILES and not cfg.INPUT.CLOSE_UP_SIZE:
        yield "this model cannot search tile by tile; use small, or train with INPUT.CLOSE_UP_SIZE"
    if not (0 < model.ZOOM.FADE < 0.5 and 0 <= model.ZOOM.TILE_OVERLAP < 1):
        yield "MODEL.ZOOM.FADE must be between 0 and 0.5, and TILE_OVERLAP from 0 to under 1"
    rehearses = model.REHEARSAL.STORE or model.REHEARSAL.WEIGHT
    if rehearses and (model.BACKBONE.NAME, mask.DECODER) != ("TimmPyramid", "AffinityDecoder"):
        yield "MODEL.REHEARSAL needs a transformer and AffinityDecoder; leave it out"
    if cfg.INPUT.PAIR_PROB and not model.RANKING.CUES:
        yield "INPUT.PAIR_PROB trains the rank head; set MODEL.RANKING.CUES True"
    if model.UNCERTAINTY.QUALITY_WEIGHT and model.UNCERTAINTY.SUPERVISION == "adversarial":
        yield "an adversarial UNet does not learn errors; set MODEL.UNCERTAINTY.QUALITY_WEIGHT 0"
    if model.TIMM.CACHE_DIR and not cfg.INPUT.VIEWS:
        yield 'endless augmentation cannot be cached; set INPUT.VIEWS, or MODEL.TIMM.CACHE_DIR ""'
    similarity_prior(model.ROI_HEADS.NUM_CLASSES, model.RANKING.PRIOR)
