"""The ranking branch: RPN and ROI heads on the pyramid, helped by the dense maps."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_proposal_generator, build_roi_heads
from detectron2.structures import ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import CamrankError
from . import losses
from .dense_heads.criterion import Batch, rows_supervising
from .roi_heads.instance_masks import drop_covered, paste, sharpen, support
from .roi_heads.rank_head import Scene
from .roi_heads.roi_heads import Features, RankROIHeads


class RankingBranch(nn.Module):
    @configurable
    def __init__(
        self,
        *,
        proposal_generator: nn.Module,
        roi_heads: RankROIHeads,
        mask_hint: nn.Module | None = None,
        rescore: bool = False,
        rescore_first: bool = False,
        pair_margin: float = 0.5,
    ) -> None:
        """`mask_hint` turns the dense mask into something to add to each pyramid level."""
        super().__init__()
        self.proposal_generator = proposal_generator
        self.roi_heads = roi_heads
        self.mask_hint = mask_hint
        self.rescore = rescore
        self.rescore_first = rescore_first
        self.pair_margin = pair_margin

    @classmethod
    def from_config(
        cls, cfg: CfgNode, shapes: dict[str, ShapeSpec], semantic_channels: int
    ) -> dict[str, Any]:
        hinted = cfg.MODEL.RANKING.USE_DENSE_MASK and cfg.MODEL.CAMOUFLAGE.ENABLED
        width = cfg.MODEL.FPN.OUT_CHANNELS
        semantics = {"semantics": ShapeSpec(channels=semantic_channels)}
        proposal_generator = build_proposal_generator(cfg, shapes)
        roi_heads = build_roi_heads(cfg, shapes | semantics)
        if not isinstance(roi_heads, RankROIHeads):
            raise CamrankError("CamRankRCNN needs MODEL.ROI_HEADS.NAME RankROIHeads, or a subclass")
        return {
            "proposal_generator": proposal_generator,
            "roi_heads": roi_heads,
            "mask_hint": nn.Conv2d(1, width, 3, padding=1, bias=False) if hinted else None,
            "rescore": cfg.MODEL.RANKING.RESCORE,
            "rescore_first": cfg.MODEL.RANKING.RESCORE_FIRST,
            "pair_margin": cfg.MODEL.RANKING.PAIR_MARGIN,
        }

    @property
    def uses_cues(self) -> bool:
        return self.roi_heads.rank_head is not None

    def prepare(self, pyramid: Features, mask: Tensor | None) -> Features:
        """The pyramid in float32, which box arithmetic needs, and told of the dense mask."""
        features = {name: level.float() for name, level in pyramid.items()}
        if self.mask_hint is None or mask is None:
            return features
        hint = 2 * mask.detach()
        for name, level in features.items():  # finest first
            pool = -(-int(hint.shape[-1]) // int(level.shape[-1]))
            hint = F.avg_pool2d(hint, pool, ceil_mode=True)
            features[name] = level + self.mask_hint(hint)
        return features

    def detection_losses(
        self, image: Tensor, features: Features, scene: Scene | None, batch: Batch
    ) -> dict[str, Tensor]:
        """LSR eq. 4, for images that all supervise instances."""
        images = _image_list(image)
        targets = [item["instances"].to(image.device) for item in batch]
        proposals, rpn_losses = self.proposal_generator(images, features, targets)
        return rpn_losses | self.roi_heads(images, features, proposals, targets, scene)[1]

    def cue_losses(self, scene: Scene, batch: Batch) -> dict[str, Tensor]:
        """From true boxes, for the cue head alone: so ranks can be trained without detection."""
        head, device = self.roi_heads.rank_head, scene.maps.device
        assert head is not None
        result = {}
        if rows := rows_supervising(batch, "rank"):
            targets = [batch[row]["instances"] for row in rows]
            logits = head(scene.rows(rows), [t.gt_boxes.tensor.to(device) for t in targets])
            ranks = torch.cat([self.roi_heads.target_ranks(t) for t in targets]).to(device)
            known = ranks > 0
            prior = self.roi_heads.prior
            result["loss_rank_cues"] = losses.known_object_rank_loss(
                logits[known], ranks[known], prior
            )
        if copies := [row for row, item in enumerate(batch) if "copy_of" in item]:
            boxes = [batch[row]["instances"].gt_boxes.tensor.to(device) for row in copies]
            harder = head(scene.rows([batch[row]["copy_of"] for row in copies]), boxes)
            easier = head(scene.rows(copies), boxes)
            result["loss_rank_pairs"] = 0.2 * losses.pair_loss(harder, easier, self.pair_margin)
        return result

    def detect(
        self, image: Tensor, features: Features, scene: Scene | None, mask: Tensor | None
    ) -> list[Instances]:
        images = _image_list(image)
        proposals, _ = self.proposal_generator(images, features, None)
        results = []
        for row, found in enumerate(self.roi_heads(images, features, proposals, None, scene)[0]):
            boxes = found.pred_boxes.tensor
            masks = paste(found.pred_masks[:, 0], boxes, *map(int, image.shape[-2:]))
            if self.mask_hint is not None and mask is not None:
                masks = sharpen(masks, mask[row])
            found.pred_masks = masks
            if not self.rescore_first:
                found = found[drop_covered(masks)]
            if self.rescore and mask is not None:
                found.scores = found.scores * support((found.pred_masks > 0.5).float(), mask[row])
                keep = (found.scores > self.roi_heads.box_predictor.test_score_thresh).nonzero()[
                    :, 0
                ]
                found = found[keep[found.scores[keep].argsort(descending=True)]]
            results.append(found[drop_covered(found.pred_masks)] if self.rescore_first else found)
        return results


def _image_list(image: Tensor) -> ImageList:
    size = (int(image.shape[-2]), int(image.shape[-1]))
    return ImageList(image, [size] * int(image.shape[0]))
