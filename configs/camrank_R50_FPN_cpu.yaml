# The joint model, cut to train on two cores within the hour.
_BASE_: Base-Quick.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 3
  DECODERS:
    MAX_KEY_SIDE: 16
  FIXATION:
    LOSS: bce+cc
  ANCHOR_GENERATOR:
    SIZES: [[16, 26], [40, 60], [88, 124], [170, 225]]
INPUT:
  SIZES_TRAIN: [256]
  SIZE_TEST: 256
  CROP_SCALE: 0.75
  COLOR_JITTER: 0.15
DATASETS:
  TRAIN: [CAMO_train]
  TEST: [CAMO_test]
  VAL_FRACTION: 0.05
SOLVER:
  IMS_PER_BATCH: 4
  EPOCHS: 7.0
  BACKBONE_LR: 6.0e-5
TEST:
  EVAL_PERIOD: 550
OUTPUT_DIR: output/camrank_R50_FPN_cpu
