# The first stage of the shipped model `small`, which tunes its trunk.
_BASE_: ../camrank_dinov2_s.yaml
MODEL:
  TIMM:
    LORA_BLOCKS: 6
    LORA_RANK: 32
    PYRAMID_STAGES: 4 # the early ones tell two animals' patterns apart
    CACHE_DIR: "" # no view comes twice
  CAMOUFLAGE:
    GUIDE: "" # reverse attention gains nothing here: see docs/results.md
    HARD_NEGATIVE_WEIGHT: 1.0
    SMALL_OBJECT_WEIGHT: 0.25
  ROI_HEADS:
    IOU_THRESHOLDS: [0.65] # so that a box round a pair is no match for either
    BATCH_SIZE_PER_IMAGE: 40
    POSITIVE_FRACTION: 0.4
  ROI_MASK_HEAD:
    NAME: AffinityMaskHead
  ANCHOR_GENERATOR:
    SIZES: [[18, 40], [72, 112], [168, 240], [330, 440]]
  REHEARSAL:
    STORE: True
  ZOOM:
    MIN_SIZE: 0.14
    FAINT_LOGIT: -2.5 # on validation, fainter spots cost time and added no animal
    LARGE_WEIGHT: 0.0 # on validation, a second look at large animals was not worth its time
INPUT:
  SIZES_TRAIN: [384] # crops, at about the scale of a whole photo in prediction
  SIZE_TEST: 448
  CLOSE_UP_SIZE: 256
  CROP_SCALE: 0.8
  COLOR_JITTER: 0.25
  EMPTY_CROP_PROB: 0.03
  OVERFLOW_PROB: 0.15 # of the photos with a large animal
  NIGHT_PROB: 0.08
  VIEWS: 0
DATASETS:
  # A set counts as often as it is listed.
  TRAIN: [Field/CAMO-instances, Field/CAMO-instances, Field/CAMO-instances, OSIE_train, OSIE_train,
    Field/pasted-scenes, Field/Fish-outlined/train, Field/Fish-outlined/train,
    Field/Deer-outlined/train, Field/TrailCams/train, Field/ImageNet/train, Butterflies]
  VAL: [Field/CAMO/val, Field/Empty/val, Field/Butterflies/val, Field/Fish-outlined/val,
    Field/Deer-outlined/val, Field/Overflow/val, Field/Night/val]
  TEST: []
  SUPERVISES:
    - [OSIE, [fixation]]
    - [Butterflies, [search_time]]
    - [Field/TrailCams/train, [mask, uncertainty]] # its labels join animals that touch
SOLVER:
  IMS_PER_BATCH: 4
  EPOCHS: 1.1
  WARMUP_ITERS: 150
  BASE_LR: 3.0e-3
  BACKBONE_LR: 4.0e-4
  UNCERTAINTY_LR: 2.0e-3
  CLIP_GRADIENTS: {ENABLED: True, CLIP_TYPE: norm}
  CHECKPOINT_PERIOD: 100
TEST:
  EVAL_PERIOD: 0 # the last model is kept, and the validation sets fit its scores and doubt
VIS_PERIOD: 0
OUTPUT_DIR: output/small_first
