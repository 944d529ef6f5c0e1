"""The fixation and camouflage decoders, and the guide between them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode, configurable
from torch import Tensor, nn

from ..backbones import StagedBackbone
from ..registry import look_up
from .blocks import resize
from .decoder import Decoder, build_decoder
from .guides import GUIDE_REGISTRY
from .site import SiteDecoder


class DenseLogits(NamedTuple):
    """Each is (N, 1, H, W) float32 at the input's size."""

    fixation: Tensor | None
    masks: list[Tensor]  # the last one is the answer
    draft: Tensor | None = None  # the mask decoder's rough map, at its own size


class DenseNetwork(nn.Module):
    @configurable
    def __init__(
        self,
        *,
        fixation_decoder: Decoder | None,
        mask_decoder: Decoder | None,
        first_decoder: Decoder | None = None,
        shared_first_pass: bool = False,
        guide: nn.Module | None = None,
        guide_by_fixation: bool = True,
        detach_guide: bool = False,
        site: SiteDecoder | None = None,
    ) -> None:
        super().__init__()
        self.fixation_decoder = fixation_decoder
        self.first_decoder = first_decoder
        self.mask_decoder = mask_decoder
        self.guide = guide
        self.shared_first_pass = shared_first_pass
        self.guide_by_fixation = guide is not None and guide_by_fixation
        self.detach_guide = detach_guide
        self.site = site

    @classmethod
    def from_config(cls, cfg: CfgNode, backbone: StagedBackbone) -> dict[str, Any]:
        def decoder(name: str, wanted: bool) -> Decoder | None:
            return build_decoder(name, cfg, backbone.stage_channels) if wanted else None

        fixation, mask = cfg.MODEL.FIXATION, cfg.MODEL.CAMOUFLAGE
        own_first_pass = mask.ENABLED and mask.FIRST_PASS not in ("", "shared")
        guided = mask.ENABLED and mask.GUIDE
        copy = decoder(mask.DECODER, mask.ENABLED and mask.SITE_DECODER)
        return {
            "site": copy and SiteDecoder(copy, backbone.stage_channels[-1], mask.SITE_COSINES),
            "fixation_decoder": decoder(fixation.DECODER, fixation.ENABLED),
            "mask_decoder": decoder(mask.DECODER, mask.ENABLED),
            "first_decoder": decoder(mask.FIRST_PASS, own_first_pass),
            "shared_first_pass": mask.FIRST_PASS == "shared",
            "guide": look_up(GUIDE_REGISTRY, mask.GUIDE)(backbone) if guided else None,
            "guide_by_fixation": mask.GUIDE_SOURCE == "fixation",
            "detach_guide": mask.DETACH_GUIDE,
        }

    def forward(
        self,
        stages: Sequence[Tensor],
        image: Tensor,
        backbone: StagedBackbone,
        *,
        fixation: bool = True,
        mask: bool = True,
        all_masks: bool = True,
        mask_rows: list[int] | None = None,
    ) -> DenseLogits:
        """Computes what the flags ask for and what that depends on.

        With `mask_rows`, the other images pass the mask decoders as at inference: they leave
        neither gradients nor running statistics there, and cost a third as much.
        """
        fixation_logits, reverse = None, None
        if self.fixation_decoder is not None and (fixation or (mask and self.guide_by_fixation)):
            small, fixation_logits = _decode(self.fixation_decoder, stages, image)
            reverse = -small if self.guide_by_fixation else None  # 1 - sigmoid(x) = sigmoid(-x)
        if self.mask_decoder is None or not mask:
            return DenseLogits(fixation_logits, [])
        if mask_rows is None or len(mask_rows) == len(image):
            masks = self._masks(stages, image, reverse, backbone, all_masks)
            return self._pack(fixation_logits, masks)

        def masks_of(rows: list[int]) -> list[Tensor]:
            guide = None if reverse is None else reverse[rows]
            return self._masks([s[rows] for s in stages], image[rows], guide, backbone, all_masks)

        others = [row for row in range(len(image)) if row not in mask_rows]
        modes = {module: module.training for module in self.modules()}
        self.eval()
        with torch.no_grad():
            parts = [masks_of(others)]
        for module, mode in modes.items():  # one by one, since kept parts must not wake
            module.training = mode
        parts += [masks_of(mask_rows)] if mask_rows else []
        order = torch.tensor([*others, *mask_rows]).argsort()
        return self._pack(fixation_logits, [torch.cat(p)[order] for p in zip(*parts, strict=True)])

    def _pack(self, fixation: Tensor | None, maps: list[Tensor]) -> DenseLogits:
        if self.mask_decoder is not None and self.mask_decoder.drafts:
            return DenseLogits(fixation, maps[1:], maps[0])
        return DenseLogits(fixation, maps)

    def _masks(
        self,
        stages: Sequence[Tensor],
        image: Tensor,
        source: Tensor | None,
        backbone: StagedBackbone,
        all_masks: bool,
    ) -> list[Tensor]:
        """Any draft, then the masks. `source` guides the last; if it is None, the first does."""
        assert self.mask_decoder is not None
        masks = []
        first = self.mask_decoder if self.shared_first_pass else self.first_decoder
        if first is not None and (all_masks or source is None):
            small, full = _decode(first, stages, image)
            masks.append(full)
            source = small if source is None else source
        if self.guide is not None:
            assert source is not None
            stages = self.guide(stages, source.detach() if self.detach_guide else source, backbone)
        decode = partial(self.site, self.mask_decoder) if self.site else self.mask_decoder.passes
        *draft, last = (logits.float() for logits in decode(stages, image))
        return [*draft, *masks, resize(last, image.shape[-2:], self.mask_decoder.align_corners)]


def _decode(decoder: Decoder, stages: Sequence[Tensor], image: Tensor) -> tuple[Tensor, Tensor]:
    """The decoder's logits, at its own size and at the image's."""
    logits = decoder(stages, image).float()
    return logits, resize(logits, image.shape[-2:], decoder.align_corners)
