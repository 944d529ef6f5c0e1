# The shipped model `base`: the same recipe on DINOv2-B.
_BASE_: small.yaml
MODEL:
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
    LORA_RANK: 24 # the file stays under 25 MB
OUTPUT_DIR: output/base
