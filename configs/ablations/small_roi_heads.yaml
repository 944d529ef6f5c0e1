# ROI heads that part touching animals. tools/benchmarks/train_roi_heads.py tries them on `small`.
_BASE_: ../shipped/small.yaml
MODEL:
  WEIGHTS: ""
  TIMM:
    PYRAMID_STAGES: 4 # the early ones tell two animals' patterns apart
  ZOOM:
    DETECT: True
  RANKING:
    SCORE_THRESHOLD: 0.5
    SPLIT_REACH: 0.5
    SPLIT_PAIRS: True
  ROI_HEADS:
    IOU_THRESHOLDS: [0.65] # so that a box round a pair is no match for either
    BATCH_SIZE_PER_IMAGE: 24
    POSITIVE_FRACTION: 0.33
  ROI_MASK_HEAD:
    NAME: AffinityMaskHead
INPUT:
  VIEWS: 1
  CLOSE_UP_STEPS: 4
DATASETS:
  TRAIN: [Field/pasted-scenes]
  TEST: []
  SUPERVISES: [[Field/pasted-scenes, [instances]]]
SOLVER:
  EPOCHS: 0.0
  MAX_ITER: 1500
  BASE_LR: 3.0e-3
OUTPUT_DIR: output/small_roi_heads
