"""The joint model: one backbone pass feeds every branch.

N is the batch size, S the side of the square input, K the number of ranks.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from ..errors import CamrankError
from ..structures.ranks import rank_names
from .backbones import StagedBackbone, TimmPyramid
from .backbones.pretrained import load_pretrained
from .dense_heads.criterion import Batch, DenseCriterion, rows_supervising, take
from .dense_heads.network import DenseLogits, DenseNetwork
from .dense_heads.uncertainty import UncertaintyUNet
from .inputs import resize_pixels, resized, with_labels
from .postprocessing import Output, instance_masks, resize_output
from .precision import compute_dtype
from .ranking import RankingBranch
from .registry import look_up
from .roi_heads.rank_head import Scene, SearchTimeHead, describe_scene
from .roi_heads.roi_heads import Features, set_ranks
from .roi_heads.time_cues import Reading, read_cues
from .threads import one_blas_thread


class Encoded(NamedTuple):
    """What one pass leaves for the branches that come after it."""

    image: Tensor  # (N, 3, H, W), normalised
    stages: list[Tensor]
    dense: DenseLogits


@META_ARCH_REGISTRY.register()
class CamRankRCNN(nn.Module):
    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: StagedBackbone,
        dense: DenseNetwork,
        unet: UncertaintyUNet | None,
        ranking: RankingBranch | None,
        criterion: DenseCriterion,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        size: int,
        close_up_size: int = 0,
        train_sizes: Sequence[int] = (),
        score_threshold: float = 0.5,
        sharpness: float = 1.0,
        dtype: torch.dtype = torch.float32,
        pretrained: str | None = None,
        has_weights: bool = False,
    ) -> None:
        """`dtype` is for the dense layers; boxes and losses are always float32.

        Unless `pretrained` is None, it and `has_weights` go to `load_trunk`.
        """
        super().__init__()
        self.backbone = backbone
        self.dense = dense
        self.unet = unet
        self.ranking = ranking
        self.criterion = criterion
        self.size = size
        self.close_up_size = close_up_size
        self.train_sizes = train_sizes or (size,)
        self.score_threshold = score_threshold
        self.sharpness = sharpness
        self.compute_dtype = dtype
        self._kept: list[nn.Module] = []
        self.register_buffer("pixel_mean", torch.tensor(pixel_mean).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", torch.tensor(pixel_std).view(3, 1, 1), persistent=False)
        built = {
            "fixation": dense.fixation_decoder,
            "mask": dense.mask_decoder,
            "uncertainty": unet,
            "instances": ranking,
        }
        # Training and loading narrow these two to what the data has trained.
        self.output_names = frozenset(name for name, part in built.items() if part is not None)
        self.rank_names = rank_names(ranking.roi_heads.num_classes) if ranking else ()
        self.keep(())
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if pretrained is not None:
            self.load_trunk(pretrained, has_weights)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        backbone = look_up(BACKBONE_REGISTRY, cfg.MODEL.BACKBONE.NAME)(cfg, ShapeSpec(channels=3))
        if not isinstance(backbone, StagedBackbone):
            raise CamrankError(
                f"{cfg.MODEL.BACKBONE.NAME} gives the decoders no stages; "
                "set MODEL.BACKBONE.NAME to StagedResNet or TimmPyramid"
            )
        if cfg.INPUT.FORMAT != "RGB":
            raise CamrankError("CamRankRCNN reads RGB; give your config one of ours as its _BASE_")
        ranking = None
        if cfg.MODEL.RANKING.ENABLED:
            ranking = RankingBranch(cfg, backbone.output_shape(), backbone.stage_channels[-1])
        return {
            "backbone": backbone,
            "dense": DenseNetwork(cfg, backbone),
            "unet": UncertaintyUNet(cfg) if cfg.MODEL.UNCERTAINTY.ENABLED else None,
            "ranking": ranking,
            "criterion": DenseCriterion.from_config(cfg),
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "size": cfg.INPUT.SIZE_TEST,
            "close_up_size": cfg.INPUT.CLOSE_UP_SIZE,
            "train_sizes": cfg.INPUT.SIZES_TRAIN,
            "pretrained": cfg.MODEL.BACKBONE.PRETRAINED,
            "has_weights": bool(cfg.MODEL.WEIGHTS),
            "score_threshold": cfg.MODEL.RANKING.SCORE_THRESHOLD,
            "sharpness": cfg.MODEL.CAMOUFLAGE.SHARPNESS,
            "dtype": compute_dtype(cfg),
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def timer(self) -> SearchTimeHead | None:
        head = self.ranking.roi_heads.rank_head if self.ranking else None
        return head.timer if head else None

    def load_trunk(self, pretrained: str, has_weights: bool) -> None:
        """`has_weights`: a whole model is loaded next, which holds any trunk but a frozen ViT."""
        frozen = isinstance(self.backbone, TimmPyramid)
        if has_weights and not frozen:
            return
        if pretrained:
            load_pretrained(self, pretrained)
        elif frozen or any(isinstance(module, FrozenBatchNorm2d) for module in self.modules()):
            raise CamrankError(
                "a frozen backbone cannot start from random weights; set MODEL.BACKBONE.PRETRAINED,"
                " or MODEL.RESNETS.NORM BN and MODEL.BACKBONE.FREEZE_AT 0"
            )

    def keep(self, outputs: Collection[str]) -> None:
        """Stop training the parts that give these outputs, and the trunk that they read.

        With a site decoder, the mask's other layers are always kept.
        """
        dense, ranking = self.dense, self.ranking
        cues = ranking.roi_heads.rank_head if ranking else None
        general = [dense.first_decoder, dense.guide, dense.mask_decoder]
        parts: dict[str, list[nn.Module | None]] = {
            "fixation": [dense.fixation_decoder],
            "mask": [*general, dense.site],
            "uncertainty": [self.unet],
            "instances": [self.backbone, ranking],
            "rank": [cues],
        }
        kept = [
            part for output in outputs for part in (self.backbone.bottom_up, *parts.get(output, ()))
        ]
        kept += general if dense.site else []
        self._kept = [part.requires_grad_(False) for part in kept if part is not None]
        if cues is not None and "rank" not in outputs:
            cues.requires_grad_(True)

    def train(self, mode: bool = True) -> "CamRankRCNN":
        super().train(mode)
        for part in self._kept:
            if part not in (self.backbone, self.ranking):  # their mode says what they return
                part.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor] | list[Output]:
        """Losses when training, else an output for each image.

        Args:
            batch: dicts with "image", (3, H, W) RGB in 0..255. For training they come from
                `CamRankMapper` or Detectron2's `DatasetMapper`. For inference, "height" and
                "width" may ask for outputs at another size than the image's.

        Returns:
            For inference, dicts with what the model has of "mask", "fixation" and "uncertainty",
            each (height, width), and "instances".
        """
        if self.training:
            return self._losses(batch)
        square = (self.size, self.size)
        pixels = [resize_pixels(item["image"].to(self.device), square) for item in batch]
        return [
            resize_output(
                output,
                item.get("height", item["image"].shape[1]),
                item.get("width", item["image"].shape[2]),
            )
            for item, output in zip(batch, self.infer(torch.stack(pixels)), strict=True)
        ]

    def infer(self, pixels: Tensor, wanted: Collection[str] | None = None) -> list[Output]:
        """Outputs at the size of images (N, 3, H, W) in 0..255, with masks as probabilities.

        Only what the `wanted` outputs need is computed.
        """
        wanted = self.output_names if wanted is None else self.output_names.intersection(wanted)
        ranking = self.ranking if "instances" in wanted else None
        cues = ranking is not None and ranking.uses_cues
        hinted = ranking is not None and ranking.mask_hint is not None
        seen = self.encode(
            pixels,
            fixation="fixation" in wanted or cues,
            mask="mask" in wanted or "uncertainty" in wanted or cues or hinted,
        )
        # The other branches read the mask as they did in training.
        sharp = (self.sharpness * seen.dense.masks[-1]).sigmoid() if seen.dense.masks else None
        maps = {"mask": sharp, "fixation": _probabilities(seen.dense)[0]}
        if "uncertainty" in wanted:
            maps["uncertainty"] = self.uncertainty(seen)
        outputs: list[Output] = [
            {k: v[row, 0] for k, v in maps.items() if v is not None and k in wanted}
            for row in range(int(pixels.shape[0]))
        ]
        if ranking is not None:
            for row, instances in enumerate(self.detect(seen)):
                outputs[row]["instances"] = instances
                self.set_times(outputs[row], seen, row)
        return outputs

    def set_times(self, output: Output, seen: Encoded, row: int = 0) -> None:
        """With a timer, give the output's instances their search times, and ranks from those."""
        found = output.get("instances")
        if self.timer is None or not found or torch.jit.is_tracing():
            return
        masks = ((mask > 0.5).cpu().numpy() for mask in instance_masks(output))
        sure = (found.scores >= self.score_threshold).tolist()
        times = self.timer(torch.from_numpy(self.time_cues(seen, masks, row, sure).cues))
        seconds, interval, probs = (values.to(found.scores.device) for values in times)
        found.search_time_s, found.search_time_interval_s = seconds, interval
        set_ranks(found, probs)

    def time_cues(
        self,
        seen: Encoded,
        masks: Iterable[np.ndarray],
        row: int = 0,
        sure: Sequence[bool] | None = None,
    ) -> Reading:
        """`read_cues` on one image of a pass."""
        pixels = (seen.image[row] * self.pixel_std + self.pixel_mean).round() / 255
        stages = [stage[row] for stage in seen.stages]
        with one_blas_thread():
            return read_cues(pixels.permute(1, 2, 0).cpu().numpy(), stages, masks, sure)

    def encode(self, pixels: Tensor, **wanted: Any) -> Encoded:
        """The trunk, and what `DenseNetwork` gives for `wanted`, on (N, 3, H, W) in 0..255."""
        image = (pixels.to(self.device) - self.pixel_mean) / self.pixel_std
        image = image.contiguous(memory_format=torch.channels_last)
        with self._autocast():
            stages = self.backbone.stages(image)
            dense = self.dense(stages, image, self.backbone, all_masks=self.training, **wanted)
        return Encoded(image, stages, dense)

    def uncertainty(self, seen: Encoded) -> Tensor:
        """(N, 1, H, W) in 0..1."""
        assert self.unet is not None
        with self._autocast():
            return self.unet.to_uncertainty(self.unet(_probabilities(seen.dense)[1], seen.image))

    def detect(self, seen: Encoded) -> list[Instances]:
        assert self.ranking is not None
        mask = _probabilities(seen.dense)[1]
        found = self.ranking.detect(
            seen.image, self._features(seen.stages, mask), self._scene(*seen), mask
        )
        return [set_ranks(each, each.rank_probs[:, : len(self.rank_names)]) for each in found]

    def rank_boxes(self, seen: Encoded, boxes: Sequence[Tensor]) -> Tensor:
        """Rank probabilities (sum R_i, K) of given boxes (R_i, 4), taken to hold objects."""
        assert self.ranking is not None
        heads, boxes = self.ranking.roi_heads, [box.to(self.device) for box in boxes]
        if heads.rank_head is not None:
            return heads.rank_head(self._scene(*seen), boxes).softmax(1)
        features = self._features(seen.stages, _probabilities(seen.dense)[1])
        return heads.classify(features, [*map(Boxes, boxes)])[0][:, 1:].softmax(1)

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        copies = [
            item["easier_copy"] | {"copy_of": row}
            for row, item in enumerate(batch)
            if "easier_copy" in item
        ]
        # Our mapper has chosen a size; another's images are brought to one.
        sizes = self.train_sizes
        side = batch[0]["image"].shape[-1]
        side = side if "supervises" in batch[0] else sizes[int(torch.randint(len(sizes), ()))]
        batch = [resized(with_labels(item), side) for item in (*batch, *copies)]
        ranked = self.ranking is not None and bool(rows_supervising(batch, "instances", "rank"))
        image, stages, dense = self.encode(
            torch.stack([item["image"] for item in batch]),
            fixation=ranked or bool(rows_supervising(batch, "fixation")),
            mask=ranked or bool(rows_supervising(batch, "mask", "uncertainty")),
            mask_rows=rows_supervising(batch, "mask"),
        )
        losses = self.criterion.fixation(dense, batch)
        losses |= self.criterion.masks(dense, image, batch, self.unet, self._autocast())
        if self.ranking is None or not ranked:
            return losses
        scene = self._scene(image, stages, dense)
        if scene is not None:
            losses |= self.ranking.cue_losses(scene, batch)
        if rows := rows_supervising(batch, "instances"):
            mask = take(dense.masks[-1].detach(), rows).sigmoid() if dense.masks else None
            losses |= self.ranking.detection_losses(
                take(image, rows),
                self._features([take(stage, rows) for stage in stages], mask),
                scene.rows(rows) if scene else None,
                [batch[row] for row in rows],
            )
        return losses

    def _autocast(self) -> torch.autocast:
        mixed = self.compute_dtype != torch.float32
        dtype = self.compute_dtype if mixed else None
        # Cached weights from a pass without gradient would cut the next pass's gradient too.
        return torch.autocast(self.device.type, dtype, mixed, cache_enabled=False)

    def _features(self, stages: Sequence[Tensor], mask: Tensor | None) -> Features:
        assert self.ranking is not None
        with self._autocast():
            pyramid = self.backbone.pyramid(stages)
        return self.ranking.prepare(pyramid, mask)

    def _scene(self, image: Tensor, stages: Sequence[Tensor], dense: DenseLogits) -> Scene | None:
        if self.ranking is None or not self.ranking.uses_cues:
            return None
        return describe_scene(image, *_probabilities(dense), stages[-1])


def _probabilities(dense: DenseLogits) -> tuple[Tensor | None, Tensor | None]:
    """Fixation and mask, without gradient."""
    fixation = None if dense.fixation is None else dense.fixation.detach().sigmoid()
    return fixation, dense.masks[-1].detach().sigmoid() if dense.masks else None
