# For tools/benchmarks/ablate.py: LSR's three branches on OSIE, which has labels for all of them.
# The last block trains, and is all that they share.
_BASE_: quick_masks.yaml
MODEL:
  TIMM:
    LORA_BLOCKS: 1
  CAMOUFLAGE:
    GUIDE: ""
  UNCERTAINTY:
    ENABLED: False
  RANKING:
    ENABLED: True
    CUES: False
    USE_DENSE_MASK: False
  ANCHOR_GENERATOR:
    SIZES: [[16, 26], [40, 60], [88, 124], [170, 225]]
INPUT:
  VIEWS: 2
DATASETS:
  TRAIN: [OSIE_train]
  SUPERVISES: []
SOLVER:
  IMS_PER_BATCH: 4
  EPOCHS: 6.0
  BACKBONE_LR: 1.0e-3
OUTPUT_DIR: output/ablations/quick_ranks
