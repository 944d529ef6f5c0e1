# LSR table 4: the camouflage branch alone, on the usual 4,040 training images.
_BASE_: ../lsr_paper.yaml
MODEL:
  FIXATION:
    ENABLED: False
  RANKING:
    ENABLED: False
  CAMOUFLAGE:
    GUIDE: ""
DATASETS:
  TRAIN: [COD10K_train, CAMO_train]
  TEST: [CAMO_test]
OUTPUT_DIR: output/ablations/lsr_camouflage_only
