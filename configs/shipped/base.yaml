# The second stage of the shipped model `base`, on a part of the data, as it costs more.
_BASE_: small.yaml
MODEL:
  WEIGHTS: output/base_first
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
DATASETS:
  TRAIN: [Field/CAMO-instances-light, Field/pasted-scenes-light]
OUTPUT_DIR: output/base
