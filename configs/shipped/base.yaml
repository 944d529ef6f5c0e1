# The second stage of the shipped model `base`.
_BASE_: small.yaml
MODEL:
  WEIGHTS: output/base_first
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
SOLVER:
  EPOCHS: 6.0
OUTPUT_DIR: output/base
