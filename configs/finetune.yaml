# Fine-tune the shipped model `small` on your own photos: add DATASETS.TRAIN with their dataset.
_BASE_: shipped/small.yaml
MODEL:
  WEIGHTS: small
  CAMOUFLAGE:
    SITE_DECODER: True # so that it keeps what it knows
    HARD_NEGATIVE_WEIGHT: 0.0
    CLUTTER_WEIGHT: 1.0
    SMALL_OBJECT_WEIGHT: 1.0
INPUT:
  EMPTY_CROP_PROB: 0.0
  VIEWS: 1
  CLOSE_UP_VIEWS: 3 # each costs a third of a whole view
DATASETS:
  TRAIN: []
  TEST: []
  SUPERVISES: []
  VAL_FRACTION: 0.2 # held out, to show whether it helped
  SITE_SCENES: 280
SOLVER:
  EPOCHS: 7.5
  SITE_LR: 2.0e-3
  BASE_LR: 2.0e-4 # low, since fixation and ranks learn in place, if there are labels for them
  WEIGHT_DECAY: 0.0
  WARMUP_ITERS: 10
  CLIP_GRADIENTS: {ENABLED: True, CLIP_TYPE: norm}
TEST:
  EVAL_PERIOD: 0
OUTPUT_DIR: output/finetune
