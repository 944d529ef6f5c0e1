# One small budget for the papers' networks on CAMO: a smaller input, and rates to suit few steps.
_BASE_: ../lsr_released.yaml
INPUT:
  SIZES_TRAIN: [160]
  SIZE_TEST: 160
DATASETS:
  TRAIN: [CAMO_train]
  TEST: [CAMO_test]
  VAL_FRACTION: 0.0
SOLVER:
  IMS_PER_BATCH: 6
  EPOCHS: 2.0
  DECAY_EPOCHS: []
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 30
  WARMUP_FACTOR: 0.05
  BASE_LR: 5.0e-4
  BACKBONE_LR: 6.0e-5
  UNCERTAINTY_LR: 1.0e-3
  CHECKPOINT_PERIOD: 200
OUTPUT_DIR: output/short/lsr_released
