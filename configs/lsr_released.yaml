# The network and recipe of LSR's released code.
_BASE_: Base-Released.yaml
MODEL:
  FIXATION:
    DECODER: ConcatDecoder
    LOSS: mse
  CAMOUFLAGE:
    FIRST_PASS: shared
  UNCERTAINTY:
    ENABLED: False
INPUT:
  SIZES_TRAIN: [352, 480, 608]
  SIZE_TEST: 480
DATASETS:
  TRAIN: [CAM-FR_train]
  TEST: [CAM-FR_test]
SOLVER:
  EPOCHS: 50.0
  DECAY_EPOCHS: [40]
  GAMMA: 0.9
OUTPUT_DIR: output/lsr_released
