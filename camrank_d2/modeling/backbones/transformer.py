"""A timm vision transformer, frozen or with LoRA, and a simple feature pyramid (as in ViTDet)."""

import hashlib
import inspect
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import Conv2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ...errors import CamrankError
from ..precision import fused_attention_is_slow
from .base import StagedBackbone
from .feature_cache import FeatureCache
from .lora import LowRankUpdate

STRIDE = 16


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Conv2d:
    norm = nn.GroupNorm(8, outputs)
    return Conv2d(inputs, outputs, kernel, stride, kernel // 2, norm=norm, activation=F.relu)


class _WithoutRandomStart(TorchFunctionMode):
    """Drawing a trunk's weights takes seconds, and they are thrown away."""

    _SKIPPED = ("uniform_", "normal_", "kaiming_uniform_", "erfinv_", "mul_", "add_", "clamp_")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func.__name__ in self._SKIPPED:
            return target
        return func(*args, **kwargs)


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
        pyramid_stages: int = 2,
        lora_blocks: int = 0,
        lora_rank: int = 16,
        cache: FeatureCache | None = None,
        fused_attention: bool = True,
    ) -> None:
        """`size` is the usual input side; `channels` is the pyramid's width, 0 for no pyramid."""
        super().__init__()
        import timm  # seconds that a ResNet need not wait
        from timm.models import VisionTransformer

        if not name.isidentifier() or not timm.is_model(name) or "_patch" not in name:
            raise CamrankError(f"MODEL.TIMM.NAME is {name!r}; name one of timm's ViT models")
        self.patch = int(name.split("_patch")[1].split("_")[0])
        side = size // STRIDE * self.patch
        try:
            with _WithoutRandomStart():
                trunk: Any = timm.create_model(
                    name, num_classes=0, img_size=side, dynamic_img_size=True
                )
        except TypeError:
            raise CamrankError(
                f"{name} has a fixed input size; name another of timm's ViTs"
            ) from None
        if len(blocks) != 4 or not 1 <= min(blocks) <= max(blocks) <= len(trunk.blocks):
            raise CamrankError(f"MODEL.TIMM.BLOCKS must be four of 1 to {len(trunk.blocks)}")
        self.bottom_up = trunk.requires_grad_(False).eval()
        for parameter in trunk.parameters():
            parameter.zero_()
        for block in trunk.blocks:
            block.attn.fused_attn &= fused_attention
        self.blocks = [block - 1 for block in blocks]
        self.frozen_blocks = max(blocks) - lora_blocks
        if lora_blocks and not (
            0 < self.frozen_blocks < max(blocks) and type(trunk) is VisionTransformer
        ):
            raise CamrankError(
                f"MODEL.TIMM.LORA_BLOCKS needs a plain ViT, and must be under {max(blocks)}"
            )
        layers = trunk.blocks[self.frozen_blocks : max(blocks)].modules()
        self.lora = nn.ModuleList(
            LowRankUpdate(each, lora_rank) for each in layers if isinstance(each, nn.Linear)
        )
        self.stage_channels = (trunk.embed_dim,) * 4
        self.cache = cache
        self.pyramid_stages = pyramid_stages
        self.settings = f"{name} {blocks} {size} {fused_attention}" + f" {lora_blocks}" * bool(
            lora_blocks
        )
        if channels:
            self.p4 = nn.Sequential(
                _conv(pyramid_stages * trunk.embed_dim, channels, 1), _conv(channels, channels, 3)
            )
            self.p3 = nn.ConvTranspose2d(channels, channels, 2, stride=2)
            self.p5 = _conv(channels, channels, 3, stride=2)
            self.p6 = _conv(channels, channels, 3, stride=2)
            self._out_feature_strides = {f"p{level}": 2**level for level in (3, 4, 5, 6)}
            self._out_features = list(self._out_feature_strides)
            self._out_feature_channels = dict.fromkeys(self._out_features, channels)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        keys = cfg.MODEL.TIMM
        return {
            "name": keys.NAME,
            "blocks": keys.BLOCKS,
            "pyramid_stages": keys.PYRAMID_STAGES,
            "lora_blocks": keys.LORA_BLOCKS,
            "lora_rank": keys.LORA_RANK,
            "size": cfg.INPUT.SIZE_TEST,
            "channels": cfg.MODEL.FPN.OUT_CHANNELS if cfg.MODEL.RANKING.ENABLED else 0,
            "cache": FeatureCache(Path(keys.CACHE_DIR), 1e9 * keys.CACHE_GB)
            if keys.CACHE_DIR
            else None,
            "fused_attention": not fused_attention_is_slow(cfg),
        }

    def train(self, mode: bool = True) -> "TimmPyramid":
        super().train(mode)
        self.bottom_up.eval()
        return self

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        weights = {key: value for key, value in weights.items() if not key.startswith("head.")}
        trunk: Any = self.bottom_up
        family: Any = inspect.getmodule(trunk)  # each of timm's resizes its own position embedding
        floats = {key: value.float() for key, value in weights.items()}
        trunk.load_state_dict(family.checkpoint_filter_fn(floats, trunk))
        digest = hashlib.sha256()
        for key in sorted(weights):
            digest.update(weights[key].half().numpy().data)  # a float16 copy is the same trunk
        self.fingerprint = digest.hexdigest()[:16]

    @torch.no_grad()
    def _tokens(self, image: Tensor) -> Tensor:
        """(N, 3, H, W) to what the frozen blocks give, which can be cached.

        That is (N, 4, H/16, W/16, C). While LoRA trains it is (N, S, T, C), not yet normalised:
        the stages among those blocks, and the last one's output.
        """
        size = [int(side) // STRIDE * self.patch for side in image.shape[-2:]]
        trunk: Any = self.bottom_up
        run = partial(
            trunk.forward_intermediates,
            F.interpolate(image, size=size, mode="bicubic"),
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        if not self._adapting:
            outputs = run(indices=self.blocks, norm=True)
            return torch.stack(outputs, 1).unflatten(2, [side // self.patch for side in size])
        outputs = run(indices=self._frozen_outputs, return_prefix_tokens=True)
        return torch.stack([torch.cat([prefix, patches], 1) for patches, prefix in outputs], 1)

    @property
    def _adapting(self) -> bool:
        """Whether LoRA trains. If it is kept as it is, all the blocks count as frozen."""
        return any(parameter.requires_grad for parameter in self.lora.parameters())

    @property
    def _frozen_outputs(self) -> list[int]:
        return sorted({min(block, self.frozen_blocks - 1) for block in self.blocks})

    def _adapted(self, frozen: Tensor, shape: Sequence[int]) -> Tensor:
        """From `_tokens`, through the blocks that train, to (N, 4, H/16, W/16, C)."""
        trunk: Any = self.bottom_up
        outputs = dict(zip(self._frozen_outputs, frozen.unbind(1), strict=True))
        for block in range(self.frozen_blocks, max(self.blocks) + 1):
            outputs[block] = trunk.blocks[block](outputs[block - 1])
        stages = [trunk.norm(outputs[block][:, trunk.num_prefix_tokens :]) for block in self.blocks]
        return torch.stack(stages, 1).unflatten(2, [int(side) // STRIDE for side in shape])

    def stages(self, image: Tensor) -> list[Tensor]:
        device = image.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else image.dtype
        )
        if self.training and self.cache and device == "cpu":  # a GPU computes faster than it reads
            settings = f"{self.settings} {self.fingerprint} {dtype}"
            if self.lora and not self._adapting:
                settings += str([zlib.crc32(each.numpy().data) for each in self.lora.parameters()])
            # One at a time, so that no result depends on the batch that it came in.
            cached = [self.cache.get(settings, x, self._tokens) for x in image]
            with torch.autocast(device, enabled=False):  # bfloat16's cannot stack float16
                tokens = torch.stack(cached)
        else:
            tokens = self._tokens(image)
        if self._adapting:
            tokens = self._adapted(tokens.float(), image.shape[-2:])
        return [stage.to(dtype).contiguous().permute(0, 3, 1, 2) for stage in tokens.unbind(1)]

    def pyramid(self, stages: Sequence[Tensor]) -> dict[str, Tensor]:
        p4 = self.p4(torch.cat(list(stages[-self.pyramid_stages :]), 1))
        p5 = self.p5(p4)
        return {"p3": self.p3(p4), "p4": p4, "p5": p5, "p6": self.p6(p5)}
