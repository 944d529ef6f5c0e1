# For tools/benchmarks/ablate.py: CAMO's masks and OSIE's gaze, on a frozen trunk, in minutes.
_BASE_: ../camrank_dinov2_s.yaml
MODEL:
  TIMM:
    CACHE_DIR: ""
  RANKING:
    ENABLED: False
INPUT:
  SIZES_TRAIN: [192]
  SIZE_TEST: 224
  VIEWS: 1
DATASETS:
  TRAIN: [CAMO-instances_train, OSIE_train]
  TEST: []
  SUPERVISES: [[OSIE, [fixation]]]
  VAL_FRACTION: 0.2
SOLVER:
  EPOCHS: 4.0
VIS_PERIOD: 0
OUTPUT_DIR: output/ablations/quick_masks
