"""Guides: how one map steers the stages that the next decoder reads.

A guide is built as `cls(backbone)`. It is called with the four stages, logits (N, 1, h, w) that
are high where the decoder should look, and the backbone, and returns four new stages.
"""

import copy
from collections.abc import Sequence

import torch
from detectron2.utils.registry import Registry
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import CamrankError
from ..backbones import StagedBackbone, StagedResNet
from ..backbones.resnet import STAGES
from .blocks import resize

GUIDE_REGISTRY = Registry("GUIDE")


def _attention(logits: Tensor, stage: Tensor, align_corners: bool = False) -> Tensor:
    return resize(logits.float(), stage.shape[-2:], align_corners).sigmoid()


def _need_resnet(backbone: StagedBackbone) -> None:
    if not isinstance(backbone, StagedResNet):
        raise CamrankError("this guide reruns ResNet stages; set MODEL.CAMOUFLAGE.GUIDE GateGuide")


@GUIDE_REGISTRY.register()
class RerunGuide(nn.Module):
    """LSR as the paper draws it: weigh s1, and send it through stages 2 to 4 again."""

    def __init__(self, backbone: StagedBackbone) -> None:
        super().__init__()
        _need_resnet(backbone)

    def forward(
        self, stages: Sequence[Tensor], logits: Tensor, backbone: StagedBackbone
    ) -> list[Tensor]:
        guided = [stages[0] * _attention(logits, stages[0]).to(stages[0].dtype)]
        for name in STAGES[1:]:
            guided.append(backbone.bottom_up.get_submodule(name)(guided[-1]))
        return guided


@GUIDE_REGISTRY.register()
class HolisticGuide(nn.Module):
    """Both released networks: widen the map, weigh s2, and run copies of stages 3 and 4."""

    def __init__(self, backbone: StagedBackbone) -> None:
        super().__init__()
        _need_resnet(backbone)
        bell = torch.exp(-0.5 * (torch.arange(-15.0, 16.0) / 5.3) ** 2)
        self.kernel = nn.Parameter(torch.outer(bell, bell)[None, None] / bell.sum() ** 2)
        # Under the trunk's names, so that they start from its weights and learn at its rate.
        self.bottom_up = nn.ModuleDict(
            {name: copy.deepcopy(backbone.bottom_up.get_submodule(name)) for name in STAGES[2:]}
        )

    def forward(
        self, stages: Sequence[Tensor], logits: Tensor, backbone: StagedBackbone
    ) -> list[Tensor]:
        attention = _attention(logits, stages[1], align_corners=True)
        with torch.autocast(attention.device.type, enabled=False):
            wide = F.conv2d(attention, self.kernel, padding=15)
        low, high = wide.amin((2, 3), keepdim=True), wide.amax((2, 3), keepdim=True)
        attention = torch.maximum((wide - low) / (high - low + 1e-8), attention)
        guided = [stages[0], stages[1] * attention.to(stages[1].dtype)]
        for stage in self.bottom_up.values():
            guided.append(stage(guided[-1]))
        return guided


@GUIDE_REGISTRY.register()
class GateGuide(nn.Module):
    """For a trunk too costly to rerun: damp each stage by up to a half where the map is low."""

    def __init__(self, backbone: StagedBackbone) -> None:
        super().__init__()

    def forward(
        self, stages: Sequence[Tensor], logits: Tensor, backbone: StagedBackbone
    ) -> list[Tensor]:
        return [stage * (0.5 + 0.5 * _attention(logits, stage)).to(stage.dtype) for stage in stages]
