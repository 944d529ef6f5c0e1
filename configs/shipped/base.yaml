# The shipped model `base`.
_BASE_: small.yaml
MODEL:
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
    LORA_BLOCKS: 4
    LORA_RANK: 16
SOLVER:
  EPOCHS: 1.2
OUTPUT_DIR: output/base
