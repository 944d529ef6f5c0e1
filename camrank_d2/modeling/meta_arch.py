"""The joint model: each pass of the backbone feeds every branch.

N is the batch size and K the number of ranks.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import FrozenBatchNorm2d, ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from ..errors import CamrankError
from ..structures.ranks import rank_names
from ..structures.shapes import own_shape
from .backbones import StagedBackbone, TimmPyramid
from .backbones.pretrained import load_pretrained
from .dense_heads.blocks import resize
from .dense_heads.criterion import Batch, DenseCriterion, rows_supervising, take
from .dense_heads.network import DenseLogits, DenseNetwork
from .dense_heads.uncertainty import UncertaintyUNet
from .doubt import DoubtHead
from .inputs import resize_pixels, resized, with_labels
from .postprocessing import Output, resize_output
from .precision import compute_dtype
from .proposals import propose
from .ranking import Encoded, RankingBranch
from .registry import LOSS_REGISTRY, look_up
from .rehearsal import Rehearsal
from .roi_heads.mask_evidence import MaskEvidence
from .roi_heads.rank_head import RankHead, Ranks
from .roi_heads.roi_heads import by_image, set_ranks
from .roi_heads.views import Features, Views
from .zoom import Zoom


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
        zoom: Zoom | None = None,
        extra_losses: Sequence[Callable[[Encoded, Batch], dict[str, Tensor]]] = (),
        train_sizes: Sequence[int] = (),
        score_threshold: float = 0.5,
        sharpness: float = 1.0,
        dtype: torch.dtype = torch.float32,
        pretrained: str | None = None,
        has_weights: bool = False,
        stored_animals: int = -1,
        rehearsal_weight: float = 0.0,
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
        self.zoom = zoom
        self.extra_losses = extra_losses
        self.doubt = DoubtHead() if ranking and dense.mask_decoder else None
        self.train_sizes = train_sizes or (size,)
        self.score_threshold = score_threshold
        self.sharpness = sharpness
        self.compute_dtype = dtype
        self.rehearsal: Rehearsal | None = None
        self.rehearsal_weight = rehearsal_weight
        if stored_animals >= 0:
            self.rehearsal = Rehearsal(
                self.token_layers, backbone.stage_channels[-1], stored_animals
            )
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
            "zoom": Zoom(cfg) if cfg.INPUT.CLOSE_UP_SIZE else None,
            "extra_losses": [look_up(LOSS_REGISTRY, name)(cfg) for name in cfg.MODEL.EXTRA_LOSSES],
            "train_sizes": cfg.INPUT.SIZES_TRAIN,
            "pretrained": cfg.MODEL.BACKBONE.PRETRAINED,
            "has_weights": bool(cfg.MODEL.WEIGHTS),
            "score_threshold": cfg.MODEL.RANKING.SCORE_THRESHOLD,
            "sharpness": cfg.MODEL.CAMOUFLAGE.SHARPNESS,
            "dtype": compute_dtype(cfg),
            "stored_animals": cfg.MODEL.REHEARSAL.ANIMALS,
            "rehearsal_weight": cfg.MODEL.REHEARSAL.WEIGHT,
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def rank_head(self) -> RankHead | None:
        return self.ranking.roi_heads.rank_head if self.ranking else None

    @property
    def score_head(self) -> MaskEvidence | None:
        return self.ranking.roi_heads.evidence if self.ranking else None

    @property
    def token_layers(self) -> list[Any]:
        """The 1 x 1 convolutions through which the mask decoder and the pyramid read a ViT."""
        names = ("dense.mask_decoder.mix.0", "backbone.p4.0")
        return [layer for name, layer in self.named_modules() if name in names]

    @property
    def rehearsed(self) -> list[Tensor]:
        """The weights that learn under rehearsal, if it is on."""
        return self.rehearsal.weights if self.rehearsal and self.rehearsal_weight else []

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

        With rehearsal, masks and instances learn only in the `token_layers`.
        """
        dense, ranking, rehearsed = self.dense, self.ranking, self.rehearsed
        outputs = [*outputs, "mask", "instances"] if rehearsed else outputs
        parts: dict[str, list[nn.Module | None]] = {
            "fixation": [dense.fixation_decoder],
            "mask": [dense.first_decoder, dense.guide, dense.mask_decoder, dense.site],
            "uncertainty": [self.unet],
            "instances": [self.backbone, ranking],
            "rank": [self.rank_head],
        }
        trunk = [self.backbone.bottom_up, getattr(self.backbone, "lora", None)]
        kept = [part for output in outputs for part in (*trunk, *parts.get(output, ()))]
        self._kept = [part.requires_grad_(False) for part in kept if part is not None]
        for weight in rehearsed:
            weight.requires_grad_(True)
        if self.rank_head is not None:  # search times are fitted after the other training
            self.rank_head.requires_grad_("rank" not in outputs and not self.rank_head.timed)

    def train(self, mode: bool = True) -> "CamRankRCNN":
        super().train(mode)
        for part in self._kept:
            if part not in (self.backbone, self.ranking):  # their mode says what they return
                part.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor] | list[Output]:
        """Losses when training, else the whole prediction for each photo.

        Args:
            batch: dicts with "image", (3, H, W) RGB in 0..255. For training they come from
                `CamRankMapper` or Detectron2's `DatasetMapper`. For inference each is a whole
                photo of any size, and "height" and "width" may ask for outputs at another.

        Returns:
            For inference, dicts with what the model has of "mask", "fixation" and "uncertainty",
            each (height, width), and of "instances", "doubt" and "at_limit".
        """
        if self.training:
            return self._losses(batch)
        return [
            resize_output(
                output,
                item.get("height", item["image"].shape[1]),
                item.get("width", item["image"].shape[2]),
            )
            for item, output in zip(batch, self.inference(batch), strict=True)
        ]

    @torch.no_grad()
    def inference(self, batch: Batch, wanted: Collection[str] | None = None) -> list[Output]:
        """`forward` without its last resizing, and with only what the `wanted` outputs need.

        If a dict has "targets", which are (H, W) bool masks, its output has their `RankedTargets`.
        """
        wanted = self.output_names if wanted is None else self.output_names.intersection(wanted)
        # A photo's sizes follow from itself alone, so that no other can change its answer.
        groups = defaultdict(list)
        for row, item in enumerate(batch):
            size = item["image"].shape[1:]
            view = own_shape(size[0], size[1], self.size) if self.zoom else (self.size, self.size)
            tiled = size if self.zoom and self.zoom.keys.TILES else None
            groups[view, tiled].append(row)
        outputs: dict[int, Output] = {}
        for (view, _), rows in groups.items():
            photos = [batch[row]["image"].to(self.device, non_blocking=True) for row in rows]
            pixels = torch.stack([resize_pixels(photo, view) for photo in photos])
            targets = [batch[row].get("targets") for row in rows]
            outputs |= zip(rows, self.predict(pixels, wanted, photos, targets), strict=True)
        return [outputs[row] for row in range(len(batch))]

    def predict(
        self,
        pixels: Tensor,
        wanted: Collection[str],
        photos: Sequence[Tensor] = (),
        targets: Sequence[Any] = (),
        stages: list[Tensor] | None = None,
    ) -> list[Output]:
        """For first views (N, 3, H, W). Without their `photos`, it takes no closer look."""
        ranking, count = self.ranking if "instances" in wanted else None, int(pixels.shape[0])
        doubt = self.doubt if ranking and "mask" in self.output_names else None
        ranked = ranking is not None or any(each is not None for each in targets)
        gaze = ranked and self.ranking is not None and self.ranking.reads_gaze
        uncertain = "uncertainty" in self.output_names and ("uncertainty" in wanted or bool(doubt))
        masked = "mask" in wanted or uncertain or bool(doubt or (ranking and ranking.mask_hint))
        seen = self.encode(
            pixels, stages, fixation="fixation" in wanted or gaze, mask=masked or gaze
        )

        size = (int(pixels.shape[2]), int(pixels.shape[3]))
        view, maps, close_ups = size, self._maps(seen, uncertain) if masked else None, None
        if maps is not None and self.zoom and photos:
            size = self.zoom.map_size(photos[0].shape[1:], view)
            maps = resize(maps, size)
            close_ups = self.zoom(partial(self._look, uncertain), photos, maps, bool(ranking))
        # The other branches read the mask unsharpened, as they did in training.
        mask = None if maps is None else (self.sharpness * maps[:, 0]).sigmoid()
        whole = {
            "mask": mask,
            "uncertainty": maps[:, 1] if maps is not None and uncertain else None,
        }
        if "fixation" in wanted and seen.dense.fixation is not None:
            whole["fixation"] = seen.dense.fixation[:, 0].sigmoid()
        outputs: list[Output] = [
            {k: v[row] for k, v in whole.items() if v is not None and k in wanted}
            for row in range(count)
        ]
        for row, masks in enumerate(targets):
            if masks is not None and self.ranking is not None:
                outputs[row]["targets"] = self.ranking.rank_targets(seen, row, masks)
        if ranking is None:
            return outputs

        views = Views.whole(self._pyramid(seen), [view] * count, size)
        views = views.joined(close_ups) if close_ups else views
        proposals, heads = propose(ranking.proposal_generator, views), ranking.roi_heads
        detections = heads.detect(views, proposals, size, None if maps is None else maps[:, 0])
        found, counts, instance_map = detections
        reported = found.scores >= self.score_threshold
        result = Instances(size, pred_boxes=Boxes(found.boxes), scores=found.scores)
        for name in {"pred_masks", "evidence"} & found.get_fields().keys():
            result.set(name, found.get(name))
        if self.rank_names:
            set_ranks(result, ranking.rank_detections(seen, detections, size, reported))
        else:
            set_ranks(result, Ranks(found.logits[:, :0]))
        if doubt is not None and mask is not None and not torch.jit.is_tracing():
            uncertainty = whole["uncertainty"]
            uncertainty = 2 * mask * (1 - mask) if uncertainty is None else uncertainty
            rois = torch.cat([found.image[:, None], found.boxes], 1)
            result.doubt_cues, rest = doubt.measure(mask, uncertainty, rois, found.scores)
            doubts, result.risks, unseen = doubt(result.doubt_cues, rest, found.image, reported)
            for row, output in enumerate(outputs):
                output.update(doubt=doubts[row], unseen_risk=unseen[row], doubt_cues=rest[row])
        for row, own in enumerate(by_image(result, counts, [size] * count)):
            outputs[row].update(instances=own, at_limit=counts[row] >= heads.limit)
            if instance_map is not None and mask is not None:
                outputs[row]["instance_map"] = (instance_map[row], mask[row])
        return outputs

    def encode(self, pixels: Tensor, stages: list[Tensor] | None = None, **wanted: Any) -> Encoded:
        """The trunk, unless its `stages` are given, and what `DenseNetwork` gives for `wanted`.

        `pixels` are (N, 3, H, W) in 0..255.
        """
        pixels = pixels.to(self.device)
        image = (pixels - self.pixel_mean) / self.pixel_std
        image = image.contiguous(memory_format=torch.channels_last)
        with self._autocast():
            stages = stages or self.backbone.stages(image)
            dense = self.dense(stages, image, self.backbone, all_masks=self.training, **wanted)
        return Encoded(pixels, image, stages, dense)

    def _maps(self, seen: Encoded, uncertain: bool) -> Tensor:
        """(N, 1 or 2, H, W): the mask's logits, and then its uncertainty in 0..1."""
        logits = seen.dense.masks[-1]
        if not uncertain or self.unet is None:
            return logits
        with self._autocast():
            uncertainty = self.unet.to_uncertainty(self.unet(logits.sigmoid(), seen.image))
        return torch.cat([logits, uncertainty], 1).contiguous()

    def _look(
        self, uncertain: bool, pixels: Tensor, detect: bool
    ) -> tuple[Tensor, Features | None]:
        seen = self.encode(pixels, fixation=False, mask=True)
        return self._maps(seen, uncertain), self._pyramid(seen) if detect else None

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        copies = [
            item["easier_copy"] | {"copy_of": row}
            for row, item in enumerate(batch)
            if "easier_copy" in item
        ]
        # Our mapper has chosen a size; another's images are brought to one.
        size = tuple(batch[0]["image"].shape[1:])
        if "supervises" not in batch[0]:
            size = (self.train_sizes[int(torch.randint(len(self.train_sizes), ()))],) * 2
        batch = [resized(with_labels(item), size) for item in (*batch, *copies)]
        ranked = self.ranking is not None and bool(rows_supervising(batch, "instances", "rank"))
        seen = self.encode(
            torch.stack([item["image"] for item in batch]),
            fixation=ranked or bool(rows_supervising(batch, "fixation")),
            mask=ranked or bool(rows_supervising(batch, "mask", "uncertainty")),
            mask_rows=rows_supervising(batch, "mask"),
        )
        losses = self.criterion.fixation(seen.dense, batch)
        losses |= self.criterion.masks(seen.dense, seen.image, batch, self.unet, self._autocast())
        if self.rehearsal and self.rehearsal_weight:
            losses["loss_rehearsal"] = self.rehearsal_weight * self.rehearsal(seen.stages)
        for extra in self.extra_losses:
            losses |= extra(seen, batch)
        if self.ranking is None or not ranked:
            return losses
        if self.ranking.reads_gaze:
            losses |= self.ranking.rank_losses(seen, batch)
        if rows := rows_supervising(batch, "instances"):
            masks = [take(logits.detach(), rows) for logits in seen.dense.masks[-1:]]
            stages = [take(stage, rows) for stage in seen.stages]
            part = seen._replace(stages=stages, dense=DenseLogits(None, masks))
            losses |= self.ranking.detection_losses(
                take(seen.image, rows),
                self._pyramid(part),
                part.probabilities()[1],
                [batch[row] for row in rows],
            )
        return losses

    def _autocast(self) -> torch.autocast:
        mixed = self.compute_dtype != torch.float32
        dtype = self.compute_dtype if mixed else None
        # Cached weights from a pass without gradient would cut the next pass's gradient too.
        return torch.autocast(self.device.type, dtype, mixed, cache_enabled=False)

    def _pyramid(self, seen: Encoded) -> Features:
        assert self.ranking is not None
        with self._autocast():
            pyramid = self.backbone.pyramid(seen.stages)
        return self.ranking.prepare(pyramid, seen.probabilities()[1])
