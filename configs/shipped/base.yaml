# The shipped model `base`: the trunk is tuned further, with more of CAMO and of gaze.
_BASE_: base_third.yaml
MODEL:
  WEIGHTS: output/base_third
  CAMOUFLAGE:
    CLUTTER_WEIGHT: 0.2
    SHARPNESS: 2.5 # chosen on validation
  ZOOM:
    LARGE_WEIGHT: 0.6 # on validation, the second look is worth its time
    LIKELY_LOGIT: 0.0 # on validation, lower ones spent time on clutter and gave worse masks
    FAINT_LOGIT: -1.5
DATASETS:
  TRAIN: [Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances,
    Field/CAMO-instances, Field/CAMO-instances, OSIE_train, OSIE_train, OSIE_train, OSIE_train,
    OSIE_train, Field/pasted-scenes, Field/Fish-outlined/train, Field/Fish-outlined/train,
    Field/Deer-outlined/train, Field/TrailCams/train, Field/ImageNet/train, Butterflies]
SOLVER:
  MAX_ITER: 600
  WARMUP_ITERS: 30
  BASE_LR: 1.0e-3
SEED: 3
OUTPUT_DIR: output/base
