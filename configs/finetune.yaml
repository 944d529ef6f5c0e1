# Teach the shipped model `small` your own photos: add DATASETS.TRAIN with their dataset.
_BASE_: shipped/small.yaml
MODEL:
  WEIGHTS: small
DATASETS:
  TRAIN: []
  TEST: []
  SUPERVISES: []
  VAL_FRACTION: 0.2 # held out, to show whether it helped
SOLVER:
  EPOCHS: 4.0
  BASE_LR: 2.0e-4 # low, so that it keeps what it knows
  UNCERTAINTY_LR: 2.0e-4
  WARMUP_ITERS: 10
TEST:
  EVAL_PERIOD: 0
OUTPUT_DIR: output/finetune
