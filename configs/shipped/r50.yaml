# The shipped model `r50`. It goes on with larger, gentler views, and more of them CAMO's.
_BASE_: r50_first.yaml
MODEL:
  WEIGHTS: output/r50_first
INPUT:
  SIZES_TRAIN: [288]
  CROP_SCALE: 0.75
  ROTATION_PROB: 0.0
  COLOR_JITTER: 0.2
DATASETS:
  TRAIN: [Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances,
    Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances,
    OSIE_train, OSIE_train, OSIE_train, OSIE_train, OSIE_train, Butterflies,
    Field/Deer-outlined/train, Field/TrailCams/train, Field/ImageNet/train, Field/Woodland/train]
SOLVER:
  MAX_ITER: 2200
  WARMUP_ITERS: 60
  BASE_LR: 2.0e-3
  BACKBONE_LR: 1.0e-4
SEED: 1 # other views than the first stage's
OUTPUT_DIR: output/r50
