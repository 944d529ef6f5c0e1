# Plain cross-entropy in place of the similarity prior. Most boxes are classed rightly, and 0.2 is
# the prior's weight for those, so the loss keeps its size.
_BASE_: ../lsr_paper.yaml
MODEL:
  RANKING:
    PRIOR: [[0.2, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 0.2], [0.2, 0.2, 0.2, 0.2]]
OUTPUT_DIR: output/ablations/lsr_uniform_prior
