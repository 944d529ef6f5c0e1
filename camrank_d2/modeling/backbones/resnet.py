"""Detectron2's ResNet and FPN, with the stages kept for the decoders."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone, ResNet, build_resnet_backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from torch import Tensor

from .base import StagedBackbone

STAGES = ("res2", "res3", "res4", "res5")


def detectron2_name(key: str) -> str:
    """The name in Detectron2's ResNet of a tensor in torchvision's."""
    key = key if key.startswith("layer") else f"stem.{key}"
    key = re.sub(r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}", key)
    key = re.sub(r"bn(\d)", r"conv\1.norm", key)
    return key.replace("downsample.0", "shortcut").replace("downsample.1", "shortcut.norm")


def detectron2_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The trunk's part of a torchvision or timm ResNet."""
    return {
        detectron2_name(key): value
        for key, value in weights.items()
        if not key.startswith("fc.") and not key.endswith("num_batches_tracked")
    }


class _GivenStages(Backbone):
    """Lets the stock FPN run on stages that are already computed."""

    def __init__(self, shapes: dict[str, ShapeSpec]) -> None:
        super().__init__()
        self.shapes = shapes

    def output_shape(self) -> dict[str, ShapeSpec]:
        return self.shapes

    def forward(self, stages: Sequence[Tensor]) -> dict[str, Tensor]:
        return dict(zip(STAGES, stages, strict=True))


@BACKBONE_REGISTRY.register()
class StagedResNet(StagedBackbone):
    @configurable
    def __init__(self, *, resnet: ResNet, fpn: FPN | None) -> None:
        super().__init__()
        self.bottom_up = resnet
        self.fpn = fpn
        self.stage_channels = tuple(resnet.output_shape()[name].channels for name in STAGES)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        resnet = build_resnet_backbone(cfg, input_shape)
        fpn = None
        if cfg.MODEL.RANKING.ENABLED:
            fpn = FPN(
                _GivenStages(resnet.output_shape()),
                cfg.MODEL.FPN.IN_FEATURES,
                cfg.MODEL.FPN.OUT_CHANNELS,
                cfg.MODEL.FPN.NORM,
                LastLevelMaxPool(),
                cfg.MODEL.FPN.FUSE_TYPE,
            )
        return {"resnet": resnet, "fpn": fpn}

    def stages(self, image: Tensor) -> list[Tensor]:
        features = self.bottom_up(image)
        return [features[name] for name in STAGES]

    def pyramid(self, stages: Sequence[Tensor]) -> dict[str, Tensor]:
        assert self.fpn is not None
        return self.fpn(stages)

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {} if self.fpn is None else self.fpn.output_shape()

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        self.bottom_up.load_state_dict(detectron2_names(weights))
