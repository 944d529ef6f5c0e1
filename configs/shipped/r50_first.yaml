# The first stage of the shipped model `r50`: the papers' branches on one ResNet-50-FPN.
_BASE_: ../Base-Quick.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 2
  DECODERS:
    MAX_KEY_SIDE: 12
  FIXATION:
    LOSS: bce+cc
  CAMOUFLAGE:
    GUIDE: GateGuide
    SHARPNESS: 1.5
  UNCERTAINTY:
    QUALITY_WEIGHT: 0.2
  ROI_HEADS:
    NMS_THRESH_TEST: 0.7
INPUT:
  SIZES_TRAIN: [256] # crops, at the scale of a whole photo in prediction
  SIZE_TEST: 352
  CROP_SCALE: 0.55
  ROTATION_PROB: 0.3
  COLOR_JITTER: 0.4
DATASETS:
  # A set counts as often as it is listed. The last four are model-labelled.
  TRAIN: [Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances,
    OSIE_train, OSIE_train, OSIE_train, Butterflies,
    Field/Deer-outlined/train, Field/TrailCams/train, Field/ImageNet/train, Field/Woodland/train]
  VAL: [Field/CAMO/val]
  TEST: []
  SUPERVISES: [[OSIE, [fixation]], [Butterflies, [search_time]]]
SOLVER:
  IMS_PER_BATCH: 6
  MAX_ITER: 2050
  WARMUP_ITERS: 100
  BACKBONE_LR: 8.0e-5
  CHECKPOINT_PERIOD: 100
TEST:
  EVAL_PERIOD: 0 # the last model is kept
VIS_PERIOD: 0
OUTPUT_DIR: output/r50_first
