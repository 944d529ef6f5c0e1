"""The ranking branch: RPN and ROI heads on the pyramid, helped by the dense maps."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_proposal_generator, build_roi_heads
from detectron2.structures import BitMasks, Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import CamrankError
from . import losses
from .batching import to_device
from .dense_heads.criterion import Batch, rows_supervising
from .dense_heads.network import DenseLogits
from .filters import halve
from .regions import find_regions
from .roi_heads.appearance_cues import BackgroundStats, appearance_cues, cover, frame_shape
from .roi_heads.gaze_cues import gaze_cues
from .roi_heads.rank_head import Ranks
from .roi_heads.roi_heads import Detections, RankROIHeads
from .roi_heads.views import Features


class Encoded(NamedTuple):
    """What one pass of the backbone leaves for the branches."""

    pixels: Tensor  # (N, 3, H, W) in 0..255
    image: Tensor  # the same, normalised
    stages: list[Tensor]
    dense: DenseLogits

    def probabilities(self) -> tuple[Tensor | None, Tensor | None]:
        """Fixation and mask (N, 1, H, W), without gradient."""
        fixation, masks = self.dense.fixation, self.dense.masks
        return (
            None if fixation is None else fixation.detach().sigmoid(),
            masks[-1].detach().sigmoid() if masks else None,
        )


class RankedTargets(NamedTuple):
    """R given outlines of one photo. The last two are there if the rank head gives times."""

    ranks: Ranks
    cues: Tensor  # (R, C)
    covers: Tensor | None = None  # (R, h, w): how much of each pixel of `background` they cover
    background: BackgroundStats | None = None


class RankingBranch(nn.Module):
    @configurable
    def __init__(
        self,
        *,
        proposal_generator: nn.Module,
        roi_heads: RankROIHeads,
        mask_hint: nn.Module | None = None,
        pair_margin: float = 0.5,
    ) -> None:
        """`mask_hint` turns the dense mask into something to add to each pyramid level."""
        super().__init__()
        self.proposal_generator = proposal_generator
        self.roi_heads = roi_heads
        self.mask_hint = mask_hint
        self.pair_margin = pair_margin

    @classmethod
    def from_config(
        cls, cfg: CfgNode, shapes: dict[str, ShapeSpec], channels: int
    ) -> dict[str, Any]:
        """`channels` are those of the trunk's last stage."""
        proposal_generator = build_proposal_generator(cfg, shapes)
        roi_heads = build_roi_heads(cfg, shapes | {"last_stage": ShapeSpec(channels=channels)})
        if not isinstance(roi_heads, RankROIHeads):
            raise CamrankError("CamRankRCNN needs MODEL.ROI_HEADS.NAME RankROIHeads, or a subclass")
        width, hinted = cfg.MODEL.FPN.OUT_CHANNELS, roi_heads.evidence is not None
        return {
            "proposal_generator": proposal_generator,
            "roi_heads": roi_heads,
            "mask_hint": nn.Conv2d(1, width, 3, padding=1, bias=False) if hinted else None,
            "pair_margin": cfg.MODEL.RANKING.PAIR_MARGIN,
        }

    @property
    def reads_gaze(self) -> bool:
        head = self.roi_heads.rank_head
        return head is not None and not head.timed

    def prepare(self, pyramid: Features, mask: Tensor | None) -> Features:
        """The pyramid in float32, which box arithmetic needs, and told of the dense mask."""
        features = {name: level.float() for name, level in pyramid.items()}
        if self.mask_hint is None or mask is None:
            return features
        hint = 2 * mask
        for name, level in features.items():  # finest first
            pool = max(-(-int(hint.shape[axis]) // int(level.shape[axis])) for axis in (2, 3))
            hint = F.avg_pool2d(hint, pool, ceil_mode=True)
            features[name] = level + self.mask_hint(hint)
        return features

    def detection_losses(
        self, image: Tensor, features: Features, mask: Tensor | None, batch: Batch
    ) -> dict[str, Tensor]:
        """LSR eq. 4, for images that all supervise instances. `mask` is the dense one."""
        images = ImageList(image, [tuple(image.shape[-2:])] * len(image))
        targets = [item["instances"].to(image.device) for item in batch]
        proposals, rpn_losses = self.proposal_generator(images, features, targets)
        if self.mask_hint is not None and mask is not None:
            proposals = self._with_regions(proposals, mask[:, 0])
        return rpn_losses | self.roi_heads(images, features, proposals, targets)[1]

    def _with_regions(self, proposals: list[Instances], mask: Tensor) -> list[Instances]:
        """The box head scores the mask's regions too, so it learns from them, false ones also."""
        image, boxes, mass = find_regions(mask > 0.5).table(mask)
        joined = []
        for row, own in enumerate(proposals):
            rows = ((image == row) & (mass > 0)).nonzero()[:, 0]
            rows = rows[mass[rows].argsort(descending=True, stable=True)[: len(own)]]
            fields = {"proposal_boxes": Boxes(boxes[rows]), "objectness_logits": 0 * mass[rows]}
            joined.append(Instances.cat([own, Instances(own.image_size, **fields)]))
        return joined

    def rank_losses(self, seen: Encoded, batch: Batch) -> dict[str, Tensor]:
        """From true boxes, for the rank head alone: so ranks can be trained without detection."""

        def logits(rows: list[int], boxes_of: list[int]) -> Tensor:
            boxes = [batch[row]["instances"].gt_boxes.tensor for row in boxes_of]
            rois = [F.pad(own, (1, 0), value=row) for row, own in zip(rows, boxes, strict=True)]
            return self._rank_boxes(seen, torch.cat(rois).to(seen.image.device)).ranks.logits

        heads, result = self.roi_heads, {}
        if rows := rows_supervising(batch, "rank"):
            ranks = torch.cat([heads.target_ranks(batch[row]["instances"]) for row in rows])
            ranks = ranks.to(seen.image.device)
            result["loss_rank_cues"] = losses.known_object_rank_loss(
                logits(rows, rows)[ranks > 0], ranks[ranks > 0], heads.prior
            )
        if copies := [row for row, item in enumerate(batch) if "copy_of" in item]:
            harder = logits([batch[row]["copy_of"] for row in copies], copies)
            easier = logits(copies, copies)
            result["loss_rank_pairs"] = 0.2 * losses.pair_loss(harder, easier, self.pair_margin)
        return result

    def rank_detections(
        self, seen: Encoded, detections: Detections, size: Sequence[int], sure: Tensor
    ) -> Ranks:
        """For maps of this `size`. The `sure` (R,) ones are no part of the others' background."""
        (found, counts, instance_map), head = detections, self.roi_heads.rank_head
        if head is None:
            return Ranks(found.logits[:, 1:])
        if not head.timed:
            scale = [int(seen.image.shape[axis]) / size[axis - 2] for axis in (3, 2, 3, 2)]
            boxes = found.boxes * to_device(scale, found.boxes)
            return self._rank_boxes(seen, torch.cat([found.image[:, None].float(), boxes], 1)).ranks
        if not (rows := [row for row, count in enumerate(counts) if count]):
            return head(found.scores.new_zeros(0, head.ease.in_features))

        shape, used = frame_shape(*seen.image.shape[2:]), to_device(rows, found.image)
        image = torch.searchsorted(used, found.image.contiguous())
        if instance_map is None:
            covers = F.interpolate((found.pred_masks[:, None] > 0.5).float(), shape, mode="area")[
                :, 0
            ]
        else:
            doubled = [2 * side for side in shape]
            numbers = F.interpolate(instance_map[used, None].float(), doubled, mode="nearest-exact")
            parts = zip(image.split(32), found.place.split(32), strict=True)
            covers = torch.cat(
                [halve((numbers[i, 0] == n[:, None, None] + 1).float()) for i, n in parts]
            )
        stages = [stage[used] for stage in seen.stages]
        return head(appearance_cues(seen.pixels[used], stages, covers, image, sure)[0])

    def rank_targets(self, seen: Encoded, row: int, masks: Iterable[Tensor]) -> RankedTargets:
        """For given (H, W) bool masks of any size, on one photo of the pass."""
        head, shape = self.roi_heads.rank_head, (seen.image.shape[2], seen.image.shape[3])
        assert head is not None
        shape = frame_shape(*shape) if head.timed else shape
        covers = torch.stack([cover(mask, shape) for mask in masks]).to(seen.image.device)
        if not head.timed:
            boxes = BitMasks(covers > 0).get_bounding_boxes().tensor.to(covers.device)
            return self._rank_boxes(seen, F.pad(boxes, (1, 0), value=row))
        image = torch.zeros_like(covers[:, 0, 0]).long()
        stages = [stage[row, None] for stage in seen.stages]
        cues, background = appearance_cues(
            seen.pixels[row, None], stages, covers, image, image == 0
        )
        return RankedTargets(head(cues), cues, covers, background)

    def _rank_boxes(self, seen: Encoded, rois: Tensor) -> RankedTargets:
        assert self.roi_heads.rank_head is not None
        cues = gaze_cues(seen.image, *seen.probabilities(), seen.stages[-1], rois)
        return RankedTargets(self.roi_heads.rank_head(cues), cues)
