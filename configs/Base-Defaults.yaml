# Detectron2's keys as CamRankRCNN needs them. `camrank train` starts every config from these.
MODEL:
  META_ARCHITECTURE: CamRankRCNN
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  MASK_ON: True
  BACKBONE:
    NAME: StagedResNet
  RESNETS:
    STRIDE_IN_1X1: False # torchvision's ResNet, as in both papers
    OUT_FEATURES: [res2, res3, res4, res5]
  ROI_HEADS:
    NAME: RankROIHeads
    NUM_CLASSES: 3 # the number of ranks
  ROI_BOX_HEAD:
    CLS_AGNOSTIC_BBOX_REG: True
  ROI_MASK_HEAD:
    CLS_AGNOSTIC_MASK: True
INPUT:
  FORMAT: RGB
  MASK_FORMAT: bitmask
  MIN_SIZE_TEST: 0 # DefaultPredictor then leaves resizing to the model
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: False # photos with nothing in them are the negatives
SOLVER:
  WEIGHT_DECAY_BIAS: 0.0
SEED: 0
VIS_PERIOD: 200
VERSION: 2
