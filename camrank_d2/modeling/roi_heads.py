"""Mask R-CNN's ROI heads, with ranks for classes.

R is a number of boxes, K the number of ranks, M the side of an instance mask.
"""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.modeling.roi_heads.mask_head import mask_rcnn_loss
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import get_event_storage
from torch import Tensor
from torchvision.ops import nms

from ..ranks import BACKGROUND, similarity_prior
from .losses import rank_loss
from .rank_head import CueRankHead, Scene, TokenRankHead

Features = dict[str, Tensor]


def to_rank_order(scores: Tensor) -> Tensor:
    """(R, K+1) from Detectron2's order, with background last, to ranks 0..K."""
    return torch.cat([scores[:, -1:], scores[:, :-1]], 1)


def true_ranks(proposals: Instances, num_ranks: int) -> Tensor:
    """(R,) for sampled proposals, whose background rows carry the nearest object's fields."""
    if not proposals.has("gt_ranks"):  # an image with no object
        return torch.full_like(proposals.gt_classes, BACKGROUND)
    return proposals.gt_ranks.masked_fill(proposals.gt_classes == num_ranks, BACKGROUND)


def mask_gate(logits: Tensor, ranks: Tensor) -> Tensor:
    """(R,) bool: the objects whose predicted rank is not 0 (LSR section 3.3)."""
    return (ranks != BACKGROUND) & (logits.argmax(1) != BACKGROUND)


@ROI_HEADS_REGISTRY.register()
class RankROIHeads(StandardROIHeads):
    """Boxes, masks and NMS ignore the rank, so one object is one instance."""

    prior: Tensor

    @configurable
    def __init__(
        self, *, prior: Sequence[Sequence[float]], rank_head: CueRankHead | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.register_buffer("prior", torch.tensor(prior, dtype=torch.float32), persistent=False)
        self.rank_head = rank_head

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        """`input_shape` describes the pyramid and, as "semantics", the trunk's last stage."""
        ranks, keys = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.RANKING
        kind = TokenRankHead if keys.TOKEN_CUES else CueRankHead
        head = kind(input_shape["semantics"].channels, ranks) if keys.CUES else None
        prior = keys.PRIOR or similarity_prior(ranks)
        return super().from_config(cfg, input_shape) | {"prior": prior, "rank_head": head}

    def forward(
        self,
        images: ImageList,
        features: Features,
        proposals: list[Instances],
        targets: list[Instances] | None = None,
        scene: Scene | None = None,
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        """Targets have `gt_ranks`. Results have `rank_probs` (R, K) and masks (R, 1, M, M)."""
        if not self.training:
            return self._detect(features, proposals, scene), {}
        proposals = self.label_and_sample_proposals(proposals, targets)
        return proposals, self._losses(features, proposals, scene)

    def classify(self, features: Features, boxes: list[Boxes]) -> tuple[Tensor, Tensor]:
        """The box head's logits (R, K+1) in rank order, and its box deltas (R, 4)."""
        pooled = self.box_pooler([features[name] for name in self.box_in_features], boxes)
        scores, deltas = self.box_predictor(self.box_head(pooled))
        return to_rank_order(scores), deltas

    def with_cues(self, logits: Tensor, boxes: Sequence[Tensor], scene: Scene | None) -> Tensor:
        """Keep P(0) of `logits` (R, K+1), and let the cue head share out the rest."""
        if self.rank_head is None:
            return logits
        shares = self.rank_head(scene, boxes).log_softmax(1)
        return torch.cat([logits[:, :1], logits[:, 1:].logsumexp(1, keepdim=True) + shares], 1)

    def mask_logits(self, features: Features, boxes: list[Boxes]) -> Tensor:
        pooled = self.mask_pooler([features[name] for name in self.mask_in_features], boxes)
        return self.mask_head.layers(pooled)

    def _losses(
        self, features: Features, proposals: list[Instances], scene: Scene | None
    ) -> dict[str, Tensor]:
        boxes = [p.proposal_boxes.tensor for p in proposals]
        logits, deltas = self.classify(features, [p.proposal_boxes for p in proposals])
        ranks = torch.cat([true_ranks(p, self.num_classes) for p in proposals])
        # Without a known rank the shares cancel, and only rounding would reach the cue head.
        if bool((ranks > 0).any()):
            logits = self.with_cues(logits, boxes, scene)
        matched = [(p.gt_boxes if p.has("gt_boxes") else p.proposal_boxes) for p in proposals]
        box_loss = self.box_predictor.box_reg_loss(
            torch.cat(boxes),
            Boxes.cat(matched).tensor,
            deltas,
            torch.cat([p.gt_classes for p in proposals]),
        )
        gates = mask_gate(logits, ranks).split([len(p) for p in proposals])
        passed = [p[gate.nonzero()[:, 0]] for p, gate in zip(proposals, gates, strict=True)]
        get_event_storage().put_scalar("roi_head/past_mask_gate", sum(map(len, passed)))
        masks = self.mask_logits(features, [p.proposal_boxes for p in passed])
        return {
            "loss_rank": rank_loss(logits, ranks, self.prior),
            "loss_box_reg": box_loss * self.box_predictor.loss_weight.get("loss_box_reg", 1.0),
            "loss_mask": mask_rcnn_loss(masks, passed),  # with none, a zero that reaches the head
        }

    def _detect(
        self, features: Features, proposals: list[Instances], scene: Scene | None
    ) -> list[Instances]:
        logits, deltas = self.classify(features, [p.proposal_boxes for p in proposals])
        anchors = torch.cat([p.proposal_boxes.tensor for p in proposals])
        boxes = self.box_predictor.box2box_transform.apply_deltas(deltas, anchors)
        size = proposals[0].image_size
        if len(proposals) == 1:  # tracing a split would freeze the number of boxes
            results = [self.select(boxes, logits, size)]
        else:
            counts = [len(p) for p in proposals]
            parts = zip(boxes.split(counts), logits.split(counts), strict=True)
            results = [self.select(*part, size) for part in parts]
        for row, result in enumerate(results):
            if self.rank_head is not None:
                assert scene is not None
                logits = self.rank_head(scene.rows([row]), [result.pred_boxes.tensor])
                result.rank_probs = logits.softmax(1)
            own = {name: level[row : row + 1] for name, level in features.items()}
            result.pred_masks = self.mask_logits(own, [result.pred_boxes]).sigmoid()
        return results

    def select(self, boxes: Tensor, logits: Tensor, image_size: tuple[int, int]) -> Instances:
        """Threshold and NMS on 1 - P(0), for one image's boxes (R, 4) and logits (R, K+1)."""
        settings = self.box_predictor
        scores = 1 - logits.softmax(1)[:, 0]
        clipped = Boxes(boxes.nan_to_num(0.0))
        clipped.clip(image_size)
        usable = (
            boxes.isfinite().all(1) & clipped.nonempty() & (scores > settings.test_score_thresh)
        )
        rows = usable.nonzero()[:, 0]  # every field is read by these, so none can slip a row
        rows = rows[nms(clipped.tensor[rows], scores[rows], settings.test_nms_thresh)]
        rows = rows[: settings.test_topk_per_image]
        return Instances(
            image_size,
            pred_boxes=clipped[rows],
            scores=scores[rows],
            rank_probs=logits[rows, 1:].softmax(1),
        )
