# The first stage of the shipped model `base`: large animals, and where the eye lands.
# CAMO teaches what a camouflaged object is. OSIE's everyday objects teach only gaze and rank.
_BASE_: ../camrank_dinov2_b.yaml
INPUT:
  EMPTY_CROP_PROB: 0.15
  PAIR_PROB: 0.07
DATASETS:
  TRAIN: [CAMO-instances_train, OSIE_train]
  TEST: [CAMO-instances_test, OSIE_test]
  SUPERVISES: [[OSIE, [fixation, rank]]]
  VAL_FRACTION: 0.05
TEST:
  EVAL_PERIOD: 0 # the last model is kept
OUTPUT_DIR: output/base_first
