# CANet beside the ranking branch.
_BASE_: ../canet.yaml
MODEL:
  RANKING:
    ENABLED: True
DATASETS:
  TRAIN: [CAM-FR_train]
  TEST: [CAM-FR_test]
OUTPUT_DIR: output/ablations/canet_ranking
