# What the two released networks share: a trunk that trains whole, the cascade, and augmentation.
_BASE_: Base-CamRank.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 0
  RESNETS:
    NORM: BN
  CAMOUFLAGE:
    DECODER: CascadeDecoder
    GUIDE: HolisticGuide
  RANKING:
    ENABLED: False
INPUT:
  CROP_BORDER: 30
  ROTATION_PROB: 0.2
  COLOR_JITTER: 0.5
  MASK_NOISE: 0.0015
DATASETS:
  VAL_FRACTION: 0.0 # both train on all, and keep the last model
SOLVER:
  BASE_LR: 2.5e-5
  BACKBONE_LR: 2.5e-5
