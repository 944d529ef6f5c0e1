"""A frozen timm vision transformer with a simple feature pyramid (as in ViTDet)."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import Conv2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import CamrankError
from ..precision import fused_attention_is_slow, trunk_in_int8
from .base import StagedBackbone
from .feature_cache import cached_features
from .int8 import Int8Linear, use_int8

STRIDE = 16


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Conv2d:
    norm = nn.GroupNorm(8, outputs)
    return Conv2d(inputs, outputs, kernel, stride, kernel // 2, norm=norm, activation=F.relu)


@BACKBONE_REGISTRY.register()
class TimmPyramid(StagedBackbone):
    """Detectron2 needs strides that are powers of two, so each 16 px become one patch."""

    @configurable
    def __init__(
        self,
        *,
        name: str,
        blocks: Sequence[int],
        size: int,
        channels: int,
        cache_dir: str = "",
        int8: bool = False,
        int8_in_eval: bool = False,
        fused_attention: bool = True,
    ) -> None:
        """`size` is the usual input side; `channels` is the pyramid's width, 0 for no pyramid."""
        super().__init__()
        import timm  # seconds that a ResNet need not wait

        if not name.isidentifier() or not timm.is_model(name) or "_patch" not in name:
            raise CamrankError(f"MODEL.TIMM.NAME is {name!r}; name one of timm's ViT models")
        self.patch = int(name.split("_patch")[1].split("_")[0])
        with torch.device("meta"):  # a random start takes seconds and would be thrown away
            trunk: Any = timm.create_model(
                name, num_classes=0, img_size=size // STRIDE * self.patch, dynamic_img_size=True
            )
        if len(blocks) != 4 or not 1 <= min(blocks) <= max(blocks) <= len(trunk.blocks):
            raise CamrankError(f"MODEL.TIMM.BLOCKS must be four of 1 to {len(trunk.blocks)}")
        self.bottom_up = trunk.to_empty(device="cpu").requires_grad_(False).eval()
        for parameter in trunk.parameters():
            parameter.zero_()
        for block in trunk.blocks:
            block.attn.fused_attn &= fused_attention
        self.blocks = [block - 1 for block in blocks]
        self.stage_channels = (trunk.embed_dim,) * 4
        self.cache_dir = cache_dir
        self.int8, self.int8_in_eval = int8, int8_in_eval
        self.settings = f"{name} {blocks} {size} {int8} {fused_attention}"
        if channels:
            self.p4 = nn.Sequential(
                _conv(2 * trunk.embed_dim, channels, 1), _conv(channels, channels, 3)
            )
            self.p3 = nn.ConvTranspose2d(channels, channels, 2, stride=2)
            self.p5 = _conv(channels, channels, 3, stride=2)
            self.p6 = _conv(channels, channels, 3, stride=2)
            self._out_feature_strides = {f"p{level}": 2**level for level in (3, 4, 5, 6)}
            self._out_features = list(self._out_feature_strides)
            self._out_feature_channels = dict.fromkeys(self._out_features, channels)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        return {
            "name": cfg.MODEL.TIMM.NAME,
            "blocks": cfg.MODEL.TIMM.BLOCKS,
            "size": cfg.INPUT.SIZE_TEST,
            "channels": cfg.MODEL.FPN.OUT_CHANNELS if cfg.MODEL.RANKING.ENABLED else 0,
            "cache_dir": cfg.MODEL.TIMM.CACHE_DIR,
            "int8": trunk_in_int8(cfg),
            # Its rounding can tip a score over the threshold, so results get it only on request.
            "int8_in_eval": cfg.MODEL.PRECISION == "int8",
            "fused_attention": not fused_attention_is_slow(cfg),
        }

    def train(self, mode: bool = True) -> "TimmPyramid":
        super().train(mode)
        for layer in self.bottom_up.eval().modules():
            if isinstance(layer, Int8Linear):
                layer.enabled = mode or self.int8_in_eval
        return self

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        from timm.models.vision_transformer import checkpoint_filter_fn

        weights = {key: value for key, value in weights.items() if not key.startswith("head.")}
        trunk: Any = self.bottom_up
        trunk.load_state_dict(
            checkpoint_filter_fn({k: v.float() for k, v in weights.items()}, trunk)
        )
        if self.int8:
            use_int8(trunk.blocks)
            self.train(self.training)
        digest = hashlib.sha256()
        for key in sorted(weights):
            digest.update(weights[key].half().numpy().data)  # a float16 copy is the same trunk
        self.fingerprint = digest.hexdigest()[:16]

    def _tokens(self, image: Tensor) -> Tensor:
        """(N, 3, H, W) to (N, 4, H/16, W/16, C)."""
        size = [int(side) // STRIDE * self.patch for side in image.shape[-2:]]
        trunk: Any = self.bottom_up
        outputs = trunk.forward_intermediates(
            F.interpolate(image, size=size, mode="bicubic"),
            indices=self.blocks,
            norm=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.stack(outputs, 1).unflatten(2, [side // self.patch for side in size])

    @torch.no_grad()
    def stages(self, image: Tensor) -> list[Tensor]:
        device = image.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else image.dtype
        )
        if self.training and self.cache_dir:
            settings = f"{self.settings} {self.fingerprint} {dtype}"
            tokens = cached_features(Path(self.cache_dir), settings, image, self._tokens, dtype)
        else:
            tokens = self._tokens(image)
        return [stage.to(dtype).contiguous().permute(0, 3, 1, 2) for stage in tokens.unbind(1)]

    def pyramid(self, stages: Sequence[Tensor]) -> dict[str, Tensor]:
        p4 = self.p4(torch.cat(list(stages[-2:]), 1))
        p5 = self.p5(p4)
        return {"p3": self.p3(p4), "p4": p4, "p5": p5, "p6": self.p6(p5)}
