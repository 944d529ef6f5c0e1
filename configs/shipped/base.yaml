# How the shipped model `base` is trained.
_BASE_: small.yaml
MODEL:
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
OUTPUT_DIR: output/base
