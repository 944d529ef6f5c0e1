# The joint model at LSR's size, rate and length, with CANet's confidence network.
_BASE_: Base-CamRank.yaml
DATASETS:
  TRAIN: [CAM-FR_train]
  TEST: [CAM-FR_test]
SOLVER:
  BASE_LR: 5.0e-5
  BACKBONE_LR: 5.0e-5
  UNCERTAINTY_LR: 1.5e-5
  MAX_ITER: 10000
OUTPUT_DIR: output/camrank_R50_FPN
