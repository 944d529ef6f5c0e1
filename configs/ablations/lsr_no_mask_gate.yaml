# The mask loss counts every object, whatever rank is predicted for it.
_BASE_: ../lsr_paper.yaml
MODEL:
  RANKING:
    MASK_GATE: False
OUTPUT_DIR: output/ablations/lsr_no_mask_gate
