"""Mask R-CNN's ROI heads, with ranks for classes.

R is a number of boxes, K the number of ranks, M the side of an instance mask.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import MetadataCatalog
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.modeling.roi_heads.mask_head import mask_rcnn_loss
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import get_event_storage
from torch import Tensor
from torchvision.ops import nms

from ...errors import CamrankError
from ...structures.ranks import BACKGROUND, UNRANKED, similarity_prior
from ..losses import rank_loss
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


def set_ranks(found: Instances, rank_probs: Tensor) -> Instances:
    """The fields that follow from `rank_probs` (R, K). K is 0 for a model without ranks."""
    found.rank_probs = rank_probs
    ranks = torch.arange(1, int(rank_probs.shape[1]) + 1, device=rank_probs.device)
    found.pred_classes = (
        rank_probs.argmax(1) if len(ranks) else torch.zeros_like(found.scores).long()
    )
    found.expected_rank = (rank_probs * ranks).sum(1)
    return found


def _of_class(values: Tensor, classes: Tensor) -> Tensor:
    """(R, K, ...) to each row's own class, (R, 1, ...). A class-agnostic head has K = 1."""
    if values.shape[1] == 1:
        return values
    return values[torch.arange(classes.shape[0], device=classes.device), classes][:, None]


@ROI_HEADS_REGISTRY.register()
class RankROIHeads(StandardROIHeads):
    """For any R-CNN, ours or stock. NMS ignores the rank, so one object is one instance."""

    prior: Tensor

    @configurable
    def __init__(
        self,
        *,
        prior: Sequence[Sequence[float]],
        rank_head: CueRankHead | None = None,
        datasets: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        """`datasets` are the registered names whose `thing_classes` say what `gt_classes` mean."""
        super().__init__(**kwargs)
        self.register_buffer("prior", torch.tensor(prior, dtype=torch.float32), persistent=False)
        self.rank_head = rank_head
        self.datasets = datasets

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        """`CamRankRCNN` adds "semantics", the trunk's last stage, to `input_shape`."""
        ranks, keys = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.RANKING
        refused = ["KEYPOINT_ON", "ROI_BOX_HEAD.TRAIN_ON_PRED_BOXES"]
        refused += ["ROI_BOX_HEAD.USE_FED_LOSS", "ROI_BOX_HEAD.USE_SIGMOID_CE"]
        if "semantics" not in input_shape:  # these read CamRankRCNN's dense maps
            refused += [
                f"RANKING.{key}" for key in ("CUES", "TOKEN_CUES", "USE_DENSE_MASK", "RESCORE")
            ]
        for key in refused:
            if reduce(lambda node, part: node.get(part), key.split("."), cfg.MODEL):
                raise CamrankError(f"RankROIHeads cannot honour MODEL.{key} here; set it to False")
        kind = TokenRankHead if keys.TOKEN_CUES else CueRankHead
        head = (
            kind(input_shape["semantics"].channels, ranks, keys.SEARCH_TIME) if keys.CUES else None
        )
        return super().from_config(cfg, input_shape) | {
            "prior": similarity_prior(ranks, keys.PRIOR),
            "rank_head": head,
            "datasets": cfg.DATASETS.TRAIN,
        }

    def target_ranks(self, target: Instances) -> Tensor:
        """(R,) in 1..K, or UNRANKED: the class plus 1, unless our mapper has given `gt_ranks`."""
        if target.has("gt_ranks"):
            return target.gt_ranks
        count = self.num_classes
        for name in filter(MetadataCatalog.__contains__, self.datasets):
            classes = MetadataCatalog.get(name).get("thing_classes", [""] * count)
            count = len(classes) - (classes[-1:] == ["unranked"])
            # Detectron2 numbers the categories that a file has, so a missing rank shifts others.
            if count not in (0, self.num_classes):
                raise CamrankError(
                    f"{name} has {count} categories and MODEL.ROI_HEADS.NUM_CLASSES is "
                    f"{self.num_classes}; list each rank as a category, hardest first"
                )
        return torch.where(target.gt_classes < count, target.gt_classes + 1, UNRANKED)

    def forward(
        self,
        images: ImageList,
        features: Features,
        proposals: list[Instances],
        targets: list[Instances] | None = None,
        scene: Scene | None = None,
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        """Results have what `set_ranks` gives and, with MASK_ON, `pred_masks` (R, 1, M, M)."""
        if not self.training:
            return self._detect(features, proposals, scene), {}
        assert targets is not None
        targets = [Instances(target.image_size, **target.get_fields()) for target in targets]
        for target in targets:
            target.gt_ranks = self.target_ranks(target)
            target.gt_classes = (target.gt_ranks - 1).clamp(min=0)  # class K would be background
        proposals = self.label_and_sample_proposals(proposals, targets)
        return proposals, self._losses(features, proposals, scene)

    def classify(self, features: Features, boxes: list[Boxes]) -> tuple[Tensor, Tensor]:
        """The box head's logits (R, K+1) in rank order, and its box deltas (R, 4) or (R, 4K)."""
        pooled = self.box_pooler([features[name] for name in self.box_in_features], boxes)
        scores, deltas = self.box_predictor(self.box_head(pooled))
        return to_rank_order(scores.float()), deltas.float()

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
        counts = [len(p) for p in proposals]
        # An unranked object trains the box and mask of the rank that it is taken for.
        classes = torch.cat([p.gt_classes for p in proposals])
        classes = torch.where(ranks == UNRANKED, logits[:, 1:].argmax(1), classes)
        for proposal, own in zip(proposals, classes.split(counts), strict=True):
            proposal.gt_classes = own
        matched = [(p.gt_boxes if p.has("gt_boxes") else p.proposal_boxes) for p in proposals]
        box_loss = self.box_predictor.box_reg_loss(
            torch.cat(boxes), Boxes.cat(matched).tensor, deltas, classes
        )
        losses = {
            "loss_rank": rank_loss(logits, ranks, self.prior),
            "loss_box_reg": box_loss * self.box_predictor.loss_weight.get("loss_box_reg", 1.0),
        }
        if not self.mask_on:
            return losses
        gates = mask_gate(logits, ranks).split(counts)
        passed = [p[gate.nonzero()[:, 0]] for p, gate in zip(proposals, gates, strict=True)]
        get_event_storage().put_scalar("roi_head/past_mask_gate", sum(map(len, passed)))
        masks = self.mask_logits(features, [p.proposal_boxes for p in passed])
        # With none past the gate, it is a zero that reaches the head.
        return losses | {"loss_mask": mask_rcnn_loss(masks, passed)}

    def _detect(
        self, features: Features, proposals: list[Instances], scene: Scene | None
    ) -> list[Instances]:
        logits, deltas = self.classify(features, [p.proposal_boxes for p in proposals])
        anchors = torch.cat([p.proposal_boxes.tensor for p in proposals])
        deltas = deltas.unflatten(1, (int(deltas.shape[1]) // 4, 4))
        deltas = _of_class(deltas, logits[:, 1:].argmax(1))[:, 0]
        boxes = self.box_predictor.box2box_transform.apply_deltas(deltas, anchors)
        parts = [(boxes, logits)]
        if len(proposals) > 1:  # tracing a split would freeze the number of boxes
            counts = [len(p) for p in proposals]
            parts = list(zip(boxes.split(counts), logits.split(counts), strict=True))
        results = [
            self.select(*part, p.image_size) for part, p in zip(parts, proposals, strict=True)
        ]
        for row, result in enumerate(results):
            if self.mask_on:
                own = {name: level[row : row + 1] for name, level in features.items()}
                masks = self.mask_logits(own, [result.pred_boxes])
                result.pred_masks = _of_class(masks, result.pred_classes).sigmoid()
            if self.rank_head is not None:
                assert scene is not None
                logits = self.rank_head(scene.rows([row]), [result.pred_boxes.tensor])
                set_ranks(result, logits.softmax(1))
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
        if settings.test_topk_per_image >= 0:
            rows = rows[: settings.test_topk_per_image]
        found = Instances(image_size, pred_boxes=clipped[rows], scores=scores[rows])
        return set_ranks(found, logits[rows, 1:].softmax(1))
