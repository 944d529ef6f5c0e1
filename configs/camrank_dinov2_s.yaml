# The joint model on a frozen DINOv2-S. Point DATASETS at your own; see also shipped/.
_BASE_: Base-Quick.yaml
MODEL:
  BACKBONE:
    NAME: TimmPyramid
    PRETRAINED: timm/vit_small_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_small_patch14_dinov2
    CACHE_DIR: output/feature_cache
  FIXATION:
    DECODER: TokenDecoder
    LOSS: bce+cc
  CAMOUFLAGE:
    DECODER: AffinityDecoder
    GUIDE: GateGuide
    SHARPNESS: 1.5
  UNCERTAINTY:
    QUALITY_WEIGHT: 0.2
  ROI_HEADS:
    NMS_THRESH_TEST: 0.7 # only near copies: the rest are suppressed by mask
  ANCHOR_GENERATOR:
    SIZES: [[32, 52], [80, 120], [176, 248], [340, 450]]
INPUT:
  SIZES_TRAIN: [448] # the transformer sees 392 px, as 28 x 28 patches
  SIZE_TEST: 576 # a whole photo at about the scale of the training crops
  CROP_SCALE: 0.7
  VIEWS: 3
DATASETS:
  TRAIN: [CAM-FR_train]
  TEST: [CAM-FR_test]
SOLVER:
  IMS_PER_BATCH: 6
  EPOCHS: 12.0
  BASE_LR: 3.0e-3
  WEIGHT_DECAY: 0.05
TEST:
  EVAL_PERIOD: 400
OUTPUT_DIR: output/camrank_dinov2_s
