# The second stage of the shipped model `base`: small animals, and photos with none.
_BASE_: ../camrank_dinov2_b.yaml
MODEL:
  WEIGHTS: output/base_first
  CAMOUFLAGE:
    HARD_NEGATIVE_WEIGHT: 1.0
INPUT:
  SIZE_TEST: 448
  CLOSE_UP_SIZE: 256
  EMPTY_CROP_PROB: 0.04
  VIEWS: 2
DATASETS:
  TRAIN: [Field/CAMO-instances, Field/pasted-scenes]
  TEST: [CAMO-instances_test, OSIE_test]
  SUPERVISES: [[OSIE, [fixation]]]
  VAL_FRACTION: 0.0
SOLVER:
  EPOCHS: 6.0
  BASE_LR: 7.0e-3 # at a lower rate, the first stage's decoder never learns small animals
  WEIGHT_DECAY: 0.1
  UNCERTAINTY_LR: 1.0e-3
  CHECKPOINT_PERIOD: 100
SEED: 1 # other views than the first stage's
VIS_PERIOD: 0
OUTPUT_DIR: output/base_second
