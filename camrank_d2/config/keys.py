"""The keys that this project adds to Detectron2's config."""

from pathlib import Path

import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.utils.file_io import PathManager
from detectron2.utils.registry import Registry

from .. import data, modeling  # noqa: F401 (importing them registers models and datasets)

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the configs; a checkout has them at the top level.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
CONFIG_REGISTRY = Registry("CONFIG")  # functions that add a user's own keys to a config

PathManager.set_logging(False)  # or iopath prints a traceback of its telemetry, in each process


def add_camrank_config(cfg: CfgNode) -> None:
    """Add this project's keys to `cfg`, and its models and datasets to Detectron2's registries."""
    _add_model_keys(cfg.MODEL)
    _add_data_keys(cfg)
    _add_training_keys(cfg)
    for _, add_keys in CONFIG_REGISTRY:
        add_keys(cfg)


def is_stock(cfg: CfgNode) -> bool:
    return cfg.MODEL.META_ARCHITECTURE == "GeneralizedRCNN"


def default_config(stock: bool = False) -> CfgNode:
    """What our own commands start from. A `stock` model keeps Detectron2's defaults."""
    cfg = get_cfg()
    add_camrank_config(cfg)
    if not stock:
        cfg.merge_from_file(str(SHIPPED / "Base-Defaults.yaml"))
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    return cfg


def _add_model_keys(model: CfgNode) -> None:
    # "auto" is bfloat16 on processors and GPUs that have it, else float32.
    # SOLVER.AMP.ENABLED turns "auto" into mixed precision on any device.
    model.PRECISION = "auto"  # or "float32", "bfloat16", "float16"
    # A Hugging Face name, or a file or folder with the same weights. "" is a random start.
    model.BACKBONE.PRETRAINED = ""
    model.EXTRA_LOSSES = ()  # in LOSS_REGISTRY

    model.TIMM = CfgNode()
    model.TIMM.NAME = "vit_small_patch14_dinov2"
    model.TIMM.BLOCKS = (3, 6, 9, 12)  # whose outputs are the four stages, counted from 1
    model.TIMM.LORA_BLOCKS = 0  # so many of the last blocks train, at SOLVER.BACKBONE_LR
    model.TIMM.LORA_RANK = 16
    model.TIMM.PYRAMID_STAGES = 2  # the ranking branch reads so many of them, from the last
    model.TIMM.CACHE_DIR = ""  # where training keeps the frozen features; "" keeps none
    model.TIMM.CACHE_GB = 20.0  # the most that it keeps there

    model.DECODERS = CfgNode()
    model.DECODERS.CHANNELS = 32  # each stage is reduced to this many
    # PAM averages its keys down to this many a side, to bound its cost. 0 keeps all.
    model.DECODERS.MAX_KEY_SIDE = 0
    model.DECODERS.CASCADE_REDUCER = "dilated"  # LSR; CANet has "triple"
    model.DECODERS.CASCADE_ATTENTION = False  # CANet's PAM(f) + CAM(f)

    model.FIXATION = CfgNode()
    model.FIXATION.ENABLED = True
    model.FIXATION.DECODER = "DualAttentionDecoder"  # in DECODER_REGISTRY
    model.FIXATION.LOSS = "bce"  # L_f of LSR eq. 3; or "mse", or "bce+cc"
    model.FIXATION.LOSS_WEIGHT = 1.0

    model.CAMOUFLAGE = CfgNode()
    model.CAMOUFLAGE.ENABLED = True
    model.CAMOUFLAGE.DECODER = "DualAttentionDecoder"
    # A supervised mask from the unguided stages: "" for none, "shared" to run DECODER twice,
    # or the name of a decoder with weights of its own.
    model.CAMOUFLAGE.FIRST_PASS = ""
    model.CAMOUFLAGE.GUIDE = "RerunGuide"  # in GUIDE_REGISTRY; "" for none
    model.CAMOUFLAGE.GUIDE_SOURCE = "fixation"  # 1 - F; or "first_pass"
    model.CAMOUFLAGE.DETACH_GUIDE = False  # True: masks do not train the guide's source
    model.CAMOUFLAGE.BOUNDARY_WEIGHT = 5.0
    model.CAMOUFLAGE.OVERLAP = "iou"  # or "dice"
    model.CAMOUFLAGE.LOSS_WEIGHT = 1.0  # lambda of LSR eq. 3
    model.CAMOUFLAGE.HARD_NEGATIVE_WEIGHT = 0.0  # of a loss on an empty photo's highest logits
    model.CAMOUFLAGE.CLUTTER_WEIGHT = 0.0  # of the same loss in every photo, away from its objects
    model.CAMOUFLAGE.SMALL_OBJECT_WEIGHT = 0.0  # of a loss in which each small object counts alike
    model.CAMOUFLAGE.SITE_DECODER = False  # a model that version 0.2.0 fine-tuned has one
    model.CAMOUFLAGE.SITE_COSINES = (0.47, 0.62)  # to its own tokens: no say, and all of it
    # Scales the output mask's logits. Above 1 it is less grey, and its outline stays where it is.
    model.CAMOUFLAGE.SHARPNESS = 1.0

    model.UNCERTAINTY = CfgNode()
    model.UNCERTAINTY.ENABLED = True
    model.UNCERTAINTY.WIDTHS = (16, 32, 64, 128, 256)
    model.UNCERTAINTY.DROPOUT = 0.5
    model.UNCERTAINTY.STRIDE = 1  # the UNet sees its input this many times smaller
    model.UNCERTAINTY.ANCHORED = False  # True: it corrects 2p(1 - p) instead of starting blank
    model.UNCERTAINTY.SUPERVISION = "dynamic"  # CANet eq. 4; or "adversarial", eq. 6
    model.UNCERTAINTY.LAMBDA = 10.0  # lambda of CANet eq. 5
    model.UNCERTAINTY.DYNAMIC_LAMBDA = False  # lambda_D in its place
    model.UNCERTAINTY.QUALITY_WEIGHT = 0.0  # of a loss that asks its mean to be the image's MAE

    model.RANKING = CfgNode()
    model.RANKING.ENABLED = True
    model.RANKING.PRIOR = []  # S_p[predicted][true], (K+1) x (K+1); [] is 0.2 + 0.1 |m - n|
    model.RANKING.MASK_GATE = True  # the mask loss counts only boxes whose predicted rank is not 0
    model.RANKING.CUES = False  # an ordinal head ranks, from cues, in place of the box head
    model.RANKING.SEARCH_TIME = False  # that head gives times too; training sets it from the data
    # The dense mask informs the pyramid and the scores, and the instances share it out.
    # INPUT.CLOSE_UP_SIZE implies it.
    model.RANKING.USE_DENSE_MASK = False
    model.RANKING.SPLIT_THRESHOLD = 0.3  # a weaker detection neither joins nor parts its regions
    model.RANKING.SPLIT_REACH = 0.5  # it reaches to where its own mask falls to this
    model.RANKING.SPLIT_SHARE = 0.3  # of the smaller, that a detection and its region must share
    model.RANKING.SPLIT_PAIRS = True  # two detections inside a third can outvote it
    model.RANKING.COVERED_SHARE = 0.7  # a detection with so much inside better ones is dropped
    model.RANKING.PAIR_MARGIN = 0.5  # how far above an object its easier copy should rank
    model.RANKING.SCORE_THRESHOLD = 0.5  # weaker instances count for AP only

    model.REHEARSAL = CfgNode()
    model.REHEARSAL.STORE = False  # after training, add to the model what fine-tuning rehearses
    model.REHEARSAL.ANIMALS = -1  # how many it holds, or -1 for no store; training sets it
    # Above 0, only the layers that read the trunk learn masks and instances, at SOLVER.SITE_LR.
    # This weighs the loss on what changes for the photos that the model was first trained on.
    model.REHEARSAL.WEIGHT = 0.0

    # With INPUT.CLOSE_UP_SIZE. Sizes are shares of the photo's longer side, and a weight is a
    # later view's share of the logits.
    model.ZOOM = CfgNode()
    model.ZOOM.LIKELY_LOGIT = -1.0  # a region above this gets a closer look
    model.ZOOM.ROUNDS = 2  # of close-ups; a later one is for regions that an earlier one showed
    model.ZOOM.DETECT = True  # the RPN and the ROI heads read the close-ups too
    model.ZOOM.MARGIN = 2.0  # a close-up's size, against its region's
    model.ZOOM.MIN_SIZE = 0.1
    model.ZOOM.WEIGHT = 0.65
    model.ZOOM.FADE = 0.06  # of a view, at each edge
    model.ZOOM.LARGE_SIZE = 0.3333  # regions this large share one mirrored view of the full size
    model.ZOOM.LARGE_MARGIN = 1.3
    model.ZOOM.LARGE_REACH = 1.2  # within so many times their box, small ones get no close-up
    model.ZOOM.LARGE_WEIGHT = 0.6
    model.ZOOM.FAINT_LOGIT = -3.5  # if none is large, peaks between the two logits get a look
    model.ZOOM.SPOTS = 2  # so many of them
    model.ZOOM.SPOT_SIZE = 0.28
    model.ZOOM.SPOT_SPACING = 0.35  # of that size
    model.ZOOM.TILES = False  # first search the photo tile by tile, as --thorough does
    model.ZOOM.TILE_SIZE = 640  # pixels of the photo, in which an animal of 30 is large enough
    model.ZOOM.TILE_OVERLAP = 0.15
    model.ZOOM.BOX_MARGIN = 1.6  # of the view that outlines a person's box
    model.ZOOM.BOX_LOGITS = (3.0, -5.0)  # the outline lies so far under its peak, and over this
    model.ZOOM.BOX_FILL = 0.1  # if it fills less of the box, an ellipse is guessed


def _add_data_keys(cfg: CfgNode) -> None:
    cfg.INPUT.SIZES_TRAIN = (352,)  # each batch is one step at each size
    cfg.INPUT.SIZE_TEST = 352
    # Above 0, the model learns from close-ups of this size too, and predicts in several looks.
    # It then sees photos at their own shape, with the area of a square of the sizes above.
    cfg.INPUT.CLOSE_UP_SIZE = 0
    cfg.INPUT.CLOSE_UP_STEPS = 1  # each batch is so many more steps, on other close-ups
    cfg.INPUT.CROP_BORDER = 0  # crop up to this many pixels from the width and the height
    cfg.INPUT.CROP_SCALE = 1.0  # or keep at least this share of each
    cfg.INPUT.ROTATION = 15.0  # degrees
    cfg.INPUT.ROTATION_PROB = 0.0
    cfg.INPUT.COLOR_JITTER = 0.0  # brightness, contrast and saturation are scaled by 1 +- this
    cfg.INPUT.MASK_NOISE = 0.0  # share of mask pixels set at random
    cfg.INPUT.EMPTY_CROP_PROB = 0.0  # train on an object-free part of the image instead
    cfg.INPUT.OVERFLOW_PROB = 0.0  # or on a part from inside a large animal, which then fills it
    cfg.INPUT.NIGHT_PROB = 0.0  # make it grey, dark or burnt out, and noisy, as infrared frames are
    cfg.INPUT.PAIR_PROB = 0.0  # add a copy on another ground, model-labelled as easier to spot
    # Each image has this many fixed augmentations, so that features can be cached. 0: endless.
    cfg.INPUT.VIEWS = 0
    cfg.INPUT.CLOSE_UP_VIEWS = 0  # so many fixed close-ups; 0 is as many as VIEWS

    cfg.DATASETS.VAL = ()  # chooses the best model
    cfg.DATASETS.VAL_FRACTION = 0.1  # of each training set, when VAL is empty
    # ((dataset, (output, ...)), ...): what a dataset trains and is scored on, out of
    # fixation, mask, uncertainty, instances and rank. Others train all that they have labels for.
    cfg.DATASETS.SUPERVISES = ()
    cfg.DATASETS.SITE_SCENES = 0  # pasted from the training photos, with MODEL.REHEARSAL.WEIGHT


def _add_training_keys(cfg: CfgNode) -> None:
    # SOLVER.BASE_LR is the heads' rate. The optimiser is Adam, with decoupled weight decay.
    cfg.SOLVER.BACKBONE_LR = 5e-5
    cfg.SOLVER.UNCERTAINTY_LR = 1.5e-5
    cfg.SOLVER.SITE_LR = 1e-3
    cfg.SOLVER.EPOCHS = 0.0  # the length, in place of MAX_ITER: whichever is set last holds
    cfg.SOLVER.DECAY_EPOCHS = ()  # STEPS, in epochs
    cfg.SOLVER.KEEP_CHECKPOINTS = 2
    # A key of scores.json, or "auto": the mean of S, CC, AP50 / 100, 1 - false_alarm_instances
    # and 1 - r_MAE / its all-background score, as far as they apply.
    cfg.TEST.BEST_METRIC = "auto"
    cfg.TEST.EXTRA_EVALUATORS = ()  # in EVALUATOR_REGISTRY
