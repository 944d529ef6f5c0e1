"""Settings that would fail late, or be ignored without a word."""

from collections.abc import Iterator

import numpy as np
from detectron2.config import CfgNode

from ..errors import CamrankError
from .keys import default_config
from .merging import get_value, merge, plain

_CHOICES = {
    "MODEL.PRECISION": ("auto", "float32", "bfloat16", "float16", "int8"),
    "MODEL.DECODERS.CASCADE_REDUCER": ("dilated", "triple"),
    "MODEL.FIXATION.LOSS": ("bce", "mse", "bce+cc"),
    "MODEL.CAMOUFLAGE.GUIDE_SOURCE": ("fixation", "first_pass"),
    "MODEL.CAMOUFLAGE.OVERLAP": ("iou", "dice"),
    "MODEL.UNCERTAINTY.SUPERVISION": ("dynamic", "adversarial"),
    "INPUT.RANDOM_FLIP": ("horizontal", "vertical", "none"),
    "SOLVER.LR_SCHEDULER_NAME": ("WarmupMultiStepLR", "WarmupCosineLR"),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("value", "norm"),
}
# Stock keys that this model does not follow, and what to do instead.
_FIXED = {
    "INPUT.FORMAT": "the model reads RGB",
    "INPUT.MIN_SIZE_TRAIN": "set INPUT.SIZES_TRAIN",
    "INPUT.MAX_SIZE_TRAIN": "set INPUT.SIZES_TRAIN",
    "INPUT.MIN_SIZE_TEST": "set INPUT.SIZE_TEST",
    "INPUT.MAX_SIZE_TEST": "set INPUT.SIZE_TEST",
    "INPUT.CROP.ENABLED": "set INPUT.CROP_SCALE",
    "MODEL.MASK_ON": "set MODEL.RANKING.ENABLED",
    "MODEL.KEYPOINT_ON": "there is no keypoint head",
    "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": "an object has one box, whatever its rank",
    "MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK": "an object has one mask, whatever its rank",
    "DATALOADER.SAMPLER_TRAIN": "list a dataset twice to repeat it",
    "SOLVER.MOMENTUM": "the optimiser is Adam",
    "SOLVER.REFERENCE_WORLD_SIZE": "SOLVER.IMS_PER_BATCH is the total over all processes",
    "TEST.AUG.ENABLED": "there is no test-time augmentation",
    "TEST.PRECISE_BN.ENABLED": "running statistics are used as they are",
}
_SHARES = (
    "DATASETS.VAL_FRACTION",
    "INPUT.CROP_SCALE",
    "INPUT.COLOR_JITTER",
    "INPUT.EMPTY_CROP_PROB",
    "INPUT.MASK_NOISE",
    "INPUT.PAIR_PROB",
    "INPUT.ROTATION_PROB",
    "MODEL.RANKING.SCORE_THRESHOLD",
    "MODEL.UNCERTAINTY.DROPOUT",
)
_COUNTS = (
    "MODEL.ROI_HEADS.NUM_CLASSES",
    "MODEL.UNCERTAINTY.STRIDE",
    "SOLVER.CHECKPOINT_PERIOD",
    "SOLVER.IMS_PER_BATCH",
    "SOLVER.KEEP_CHECKPOINTS",
    "SOLVER.MAX_ITER",
)
_RATES = ("SOLVER.BASE_LR", "SOLVER.BACKBONE_LR", "SOLVER.UNCERTAINTY_LR", "SOLVER.EPOCHS")


def check_config(cfg: CfgNode) -> None:
    """Raise the first fault. A choice typed in another case is respelt in place."""
    for key, choices in _CHOICES.items():
        typed = get_value(cfg, key).strip().lower()
        if respelt := {choice.lower(): choice for choice in choices}.get(typed):
            merge(cfg, {key: respelt}, "config")
    for fault in (*_value_faults(cfg), *_model_faults(cfg)):
        raise CamrankError(fault)


def _value_faults(cfg: CfgNode) -> Iterator[str]:
    defaults = default_config()
    for key, choices in _CHOICES.items():
        if get_value(cfg, key) not in choices:
            yield f"{key} is {get_value(cfg, key)!r}; choose from {', '.join(choices)}"
    for key, remedy in _FIXED.items():
        if plain(get_value(cfg, key)) != plain(get_value(defaults, key)):
            yield f"{key} cannot be changed: {remedy}"
    yield from (
        f"{key} must be from 0 to 1" for key in _SHARES if not 0 <= get_value(cfg, key) <= 1
    )
    yield from (f"{key} must be at least 1" for key in _COUNTS if get_value(cfg, key) < 1)
    yield from (f"{key} must not be negative" for key in _RATES if get_value(cfg, key) < 0)
    if cfg.MODEL.CAMOUFLAGE.SHARPNESS <= 0:
        yield "MODEL.CAMOUFLAGE.SHARPNESS must be above 0"
    sizes = (*cfg.INPUT.SIZES_TRAIN, cfg.INPUT.SIZE_TEST)
    if not cfg.INPUT.SIZES_TRAIN or any(size < 32 or size % 32 for size in sizes):
        yield "INPUT.SIZES_TRAIN and INPUT.SIZE_TEST must be multiples of 32"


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
    if cfg.INPUT.PAIR_PROB and not model.RANKING.CUES:
        yield "INPUT.PAIR_PROB trains the cue head; set MODEL.RANKING.CUES True"
    if model.UNCERTAINTY.QUALITY_WEIGHT and model.UNCERTAINTY.SUPERVISION == "adversarial":
        yield "an adversarial UNet does not learn errors; set MODEL.UNCERTAINTY.QUALITY_WEIGHT 0"
    if model.RANKING.RESCORE and not model.RANKING.USE_DENSE_MASK:
        yield "MODEL.RANKING.RESCORE reads the dense mask; set MODEL.RANKING.USE_DENSE_MASK True"
    if model.TIMM.CACHE_DIR and not cfg.INPUT.VIEWS:
        yield 'endless augmentation cannot be cached; set INPUT.VIEWS, or MODEL.TIMM.CACHE_DIR ""'
    side = model.ROI_HEADS.NUM_CLASSES + 1
    if model.RANKING.PRIOR and np.array(model.RANKING.PRIOR, object).shape != (side, side):
        yield f"MODEL.RANKING.PRIOR must be {side} x {side}: background and each rank"
