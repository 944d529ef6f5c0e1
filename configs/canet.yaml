# CANet: initial and refined masks, and one confidence UNet for both.
_BASE_: Base-Released.yaml
MODEL:
  DECODERS:
    CASCADE_REDUCER: triple
    CASCADE_ATTENTION: True
  FIXATION:
    ENABLED: False
  CAMOUFLAGE:
    FIRST_PASS: InitialCascadeDecoder
    GUIDE_SOURCE: first_pass
    BOUNDARY_WEIGHT: 0.0
    OVERLAP: dice
DATASETS:
  TRAIN: [COD10K_train, CAMO_train]
  TEST: [CAMO_test]
SOLVER:
  EPOCHS: 20.0
  UNCERTAINTY_LR: 1.5e-5
OUTPUT_DIR: output/canet
