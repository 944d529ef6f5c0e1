# Both decoders train, but the fixation map does not guide the mask.
_BASE_: ../lsr_paper.yaml
MODEL:
  CAMOUFLAGE:
    GUIDE: ""
OUTPUT_DIR: output/ablations/lsr_no_reverse_attention
