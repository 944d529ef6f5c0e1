# The third stage of the shipped model `base`, which tunes its trunk on `small`'s data and views.
_BASE_: small_first.yaml
MODEL:
  WEIGHTS: output/base_second
  BACKBONE:
    PRETRAINED: timm/vit_base_patch14_dinov2.lvd142m
  TIMM:
    NAME: vit_base_patch14_dinov2
    LORA_BLOCKS: 4
    PYRAMID_STAGES: 2 # this and the guide are as the earlier stages have them
  CAMOUFLAGE:
    GUIDE: GateGuide
    CLUTTER_WEIGHT: 0.15
  REHEARSAL:
    STORE: False
INPUT:
  OVERFLOW_PROB: 0.2
  NIGHT_PROB: 0.1
SOLVER:
  IMS_PER_BATCH: 6
  EPOCHS: 0.0
  MAX_ITER: 660
  WARMUP_ITERS: 40
  BASE_LR: 1.5e-3
  UNCERTAINTY_LR: 1.0e-3
  CHECKPOINT_PERIOD: 50
SEED: 2 # other views than the earlier stages'
OUTPUT_DIR: output/base_third
