# The first stage of the shipped model `base`.
_BASE_: small_first.yaml
MODEL:
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
OUTPUT_DIR: output/base_first
