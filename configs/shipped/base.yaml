# How the shipped model `base` is trained.
_BASE_: [../camrank_dinov2_b.yaml, Base-Data.yaml]
OUTPUT_DIR: output/base
