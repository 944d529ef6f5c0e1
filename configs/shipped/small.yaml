# The shipped model `small`. The tuned trunk and its search times are kept, so the heads go on
# learning from cached features, at a fifth of the cost.
_BASE_: small_first.yaml
MODEL:
  WEIGHTS: output/small_first
  TIMM:
    CACHE_DIR: output/feature_cache
  CAMOUFLAGE:
    CLUTTER_WEIGHT: 0.2
INPUT:
  OVERFLOW_PROB: 0.2
  NIGHT_PROB: 0.1
  VIEWS: 1
  CLOSE_UP_VIEWS: 2
DATASETS:
  TRAIN: [Field/CAMO-instances, OSIE_train, Field/pasted-scenes, Field/Fish-outlined/train,
    Field/Deer-outlined/train, Field/TrailCams/train, Field/ImageNet/train]
  SUPERVISES: [[OSIE, [fixation]], [Field/TrailCams/train, [mask, uncertainty]]]
SOLVER:
  EPOCHS: 3.0
  WEIGHT_DECAY: 0.1
  UNCERTAINTY_LR: 1.0e-3
SEED: 1 # other views than the first stage's
OUTPUT_DIR: output/small
