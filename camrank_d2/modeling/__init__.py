"""The networks. Importing this package registers them with Detectron2."""

from .backbones import StagedBackbone, StagedResNet, TimmPyramid
from .dense_heads import DECODER_REGISTRY, Decoder
from .dense_heads.guides import GUIDE_REGISTRY
from .meta_arch import CamRankRCNN
from .registry import LOSS_REGISTRY
from .roi_heads.mask_head import AffinityMaskHead
from .roi_heads.roi_heads import RankROIHeads

__all__ = [
    "DECODER_REGISTRY",
    "GUIDE_REGISTRY",
    "LOSS_REGISTRY",
    "AffinityMaskHead",
    "CamRankRCNN",
    "Decoder",
    "RankROIHeads",
    "StagedBackbone",
    "StagedResNet",
    "TimmPyramid",
]
