# LSR as its paper describes it: fixation, camouflage and ranking, without a confidence network.
_BASE_: camrank_R50_FPN.yaml
MODEL:
  UNCERTAINTY:
    ENABLED: False
DATASETS:
  VAL_FRACTION: 0.0 # the paper trains on all, and keeps the last model
OUTPUT_DIR: output/lsr_paper
