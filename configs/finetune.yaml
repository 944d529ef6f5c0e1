# Fine-tune the shipped model `small` on your own photos: add DATASETS.TRAIN with their dataset.
_BASE_: shipped/small.yaml
MODEL:
  WEIGHTS: small
  TIMM:
    CACHE_DIR: output/feature_cache
  RANKING:
    SCORE_THRESHOLD: 0.65 # as `small` is packed
  REHEARSAL:
    STORE: False
    WEIGHT: 3.0
  ROI_HEADS:
    IOU_THRESHOLDS: [0.35] # or a faint animal's rough box is taught to be ground
  CAMOUFLAGE:
    HARD_NEGATIVE_WEIGHT: 0.0
    CLUTTER_WEIGHT: 0.5 # ground that looks likely costs close-ups in prediction
    SMALL_OBJECT_WEIGHT: 1.0
INPUT:
  CROP_SCALE: 0.85
  COLOR_JITTER: 0.1
  EMPTY_CROP_PROB: 0.0
  OVERFLOW_PROB: 0.0
  NIGHT_PROB: 0.0
  VIEWS: 1
  CLOSE_UP_VIEWS: 2 # each costs two fifths of a whole view
DATASETS:
  TRAIN: []
  VAL: []
  SUPERVISES: []
  VAL_FRACTION: 0.2 # held out, to show whether it helped
SOLVER:
  EPOCHS: 8.0
  SITE_LR: 3.0e-3
  BASE_LR: 2.0e-4 # low, since fixation and ranks learn in place, if there are labels for them
  WEIGHT_DECAY: 0.0
  WARMUP_ITERS: 10
OUTPUT_DIR: output/finetune
