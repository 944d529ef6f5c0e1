"""Mask R-CNN's ROI heads, with ranks for classes.

R is a number of boxes, K the number of ranks, M the side of an instance mask.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import MetadataCatalog
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.modeling.roi_heads.mask_head import mask_rcnn_loss
from detectron2.structures import Boxes, ImageList, Instances
from detectron2.utils.events import get_event_storage
from torch import Tensor
from torch.nn import functional as F

from ...errors import CamrankError
from ...structures.ranks import BACKGROUND, UNRANKED, similarity_prior
from ..batching import best_first, bounding_boxes, count_each, nms_within
from ..losses import rank_loss
from ..regions import find_regions
from .instance_masks import covered, paste
from .mask_evidence import MaskEvidence
from .rank_head import RankHead, Ranks
from .splitting import Splitter
from .views import Features, Views


class Proposals(NamedTuple):
    """Of all the views of a batch."""

    boxes: Tensor  # (R, 4)
    view: Tensor  # (R,)
    usable: Tensor  # (R,) bool


class Detections(NamedTuple):
    """Of a whole batch."""

    found: Instances  # by photo, best first: "image", "boxes", "scores", and "logits" (R, K+1)
    counts: list[int]  # of each photo
    instance_map: Tensor | None = None  # (N, H, W): each pixel's instance in its photo, from 1


def to_rank_order(scores: Tensor) -> Tensor:
    """(R, K+1) from Detectron2's order, with background last, to ranks 0..K."""
    return torch.cat([scores[:, -1:], scores[:, :-1]], 1)


def true_ranks(proposals: Instances, num_ranks: int) -> Tensor:
    """(R,) for sampled proposals, whose background rows carry the nearest object's fields."""
    if not proposals.has("gt_ranks"):  # an image with no object
        return torch.full_like(proposals.gt_classes, BACKGROUND)
    return proposals.gt_ranks.masked_fill(proposals.gt_classes == num_ranks, BACKGROUND)


def mask_gate(logits: Tensor, ranks: Tensor) -> Tensor:
    """(R,) bool: the objects whose predicted rank is not 0 (LSR section 3.3).

    Nothing trains the shares of an UNRANKED object's ranks, so they count as one.
    """
    passes = torch.where(
        ranks == UNRANKED, object_logit(logits) > 0, logits.argmax(1) != BACKGROUND
    )
    return (ranks != BACKGROUND) & passes


def set_ranks(found: Instances, ranks: Ranks) -> Instances:
    """The fields that follow from logits (R, K). K is 0 for a model without ranks."""
    found.rank_probs = probs = ranks.logits.softmax(1)
    scale = torch.arange(1, int(probs.shape[1]) + 1, device=probs.device)
    found.pred_classes = probs.argmax(1) if len(scale) else probs.sum(1).long()
    found.expected_rank = (probs * scale).sum(1)
    if ranks.seconds is not None:
        found.search_time_s, found.search_time_interval_s = ranks.seconds, ranks.interval
    return found


def object_logit(logits: Tensor) -> Tensor:
    """(R,): the log odds that the rank is not 0, from logits (R, K+1)."""
    return logits[:, 1:].logsumexp(1) - logits[:, 0]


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
        prior: Sequence[Sequence[float]] | None = None,
        rank_head: RankHead | None = None,
        evidence: MaskEvidence | None = None,
        gated: bool = True,
        splitter: Splitter | None = None,
        covered_share: float = 0.7,
        datasets: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        """
        Args:
            prior: LSR's S_p; by default `similarity_prior`.
            rank_head: gives the ranks in place of the box head, which then gives only P(0).
            evidence: weighs the dense mask's evidence into the score.
            gated: whether the mask loss counts only boxes whose predicted rank is not 0.
            splitter: shares the dense mask out; it comes with `evidence`.
            covered_share: a detection with so much of its mask inside better ones is dropped.
            datasets: the registered names whose `thing_classes` say what `gt_classes` mean.
        """
        super().__init__(**kwargs)
        matrix = torch.tensor(similarity_prior(self.num_classes, prior), dtype=torch.float32)
        self.register_buffer("prior", matrix, persistent=False)
        self.rank_head = rank_head
        self.evidence = evidence
        self.gated = gated
        self.splitter = splitter
        self.covered_share = covered_share
        self.datasets = datasets

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        """`CamRankRCNN` adds "last_stage", the trunk's own, to `input_shape`."""
        ranks, keys = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.RANKING
        refused = ["KEYPOINT_ON", "ROI_BOX_HEAD.TRAIN_ON_PRED_BOXES"]
        refused += ["ROI_BOX_HEAD.USE_FED_LOSS", "ROI_BOX_HEAD.USE_SIGMOID_CE"]
        if "last_stage" not in input_shape:  # these read CamRankRCNN's dense maps
            refused += ["RANKING.CUES", "RANKING.USE_DENSE_MASK"]
        for key in refused:
            if reduce(lambda node, part: node.get(part), key.split("."), cfg.MODEL):
                raise CamrankError(f"RankROIHeads cannot honour MODEL.{key} here; set it to False")
        # Closer looks mend the dense mask, so the instances must follow it.
        shares_mask = (
            keys.USE_DENSE_MASK or cfg.INPUT.CLOSE_UP_SIZE
        ) and cfg.MODEL.CAMOUFLAGE.ENABLED
        shares_mask = shares_mask and "last_stage" in input_shape
        return super().from_config(cfg, input_shape) | {
            "prior": keys.PRIOR,
            "rank_head": RankHead(ranks, keys.SEARCH_TIME, input_shape["last_stage"].channels)
            if keys.CUES
            else None,
            "evidence": MaskEvidence() if shares_mask else None,
            "splitter": Splitter.from_config(cfg) if shares_mask else None,
            "gated": keys.MASK_GATE,
            "covered_share": keys.COVERED_SHARE,
            "datasets": cfg.DATASETS.TRAIN,
        }

    @property
    def limit(self) -> int:
        """TEST.DETECTIONS_PER_IMAGE, where a negative one is no limit."""
        return min(self.box_predictor.test_topk_per_image, 2**20 - 1) % 2**20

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
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        """Results have what `set_ranks` gives and, with MASK_ON, `pred_masks` (R, 1, M, M)."""
        if not self.training:
            return self._forward_stock(features, proposals), {}
        assert targets is not None
        targets = [Instances(target.image_size, **target.get_fields()) for target in targets]
        for target in targets:
            target.gt_ranks = self.target_ranks(target)
            if self.rank_head is not None:
                target.gt_ranks = torch.full_like(target.gt_ranks, UNRANKED)
            target.gt_classes = (target.gt_ranks - 1).clamp(min=0)  # class K would be background
        proposals = self.label_and_sample_proposals(proposals, targets)
        return proposals, self._losses(features, proposals)

    def classify(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The box head's logits (R, K+1) in rank order, and its box deltas (R, 4) or (R, 4K)."""
        scores, deltas = self.box_predictor(self.box_head(pooled))
        return to_rank_order(scores.float()), deltas.float()

    def _losses(self, features: Features, proposals: list[Instances]) -> dict[str, Tensor]:
        boxes = [p.proposal_boxes.tensor for p in proposals]
        levels = [features[name] for name in self.box_in_features]
        logits, deltas = self.classify(
            self.box_pooler(levels, [p.proposal_boxes for p in proposals])
        )
        ranks = torch.cat([true_ranks(p, self.num_classes) for p in proposals])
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
        gates = (mask_gate(logits, ranks) if self.gated else ranks != BACKGROUND).split(counts)
        passed = [p[gate.nonzero()[:, 0]] for p, gate in zip(proposals, gates, strict=True)]
        get_event_storage().put_scalar("roi_head/past_mask_gate", sum(map(len, passed)))
        levels = [features[name] for name in self.mask_in_features]
        masks = self.mask_head.layers(self.mask_pooler(levels, [p.proposal_boxes for p in passed]))
        # With none past the gate, it is a zero that reaches the head.
        return losses | {"loss_mask": mask_rcnn_loss(masks, passed)}

    def detect(
        self, views: Views, proposals: Proposals, size: tuple[int, int], dense: Tensor | None
    ) -> Detections:
        """The instances of a batch whose maps have this `size`.

        With `evidence`, they share out the `dense` mask's logits (N, H, W). Without, each has its
        own "pred_masks" (R, H, W).
        """
        if self.evidence is not None and dense is not None:
            return self._split(views, proposals, dense)
        found = self._score(views, proposals)
        found = found[self.select(views, found, self.box_predictor.test_score_thresh)[0]]
        found.pred_masks = paste(self._masks(views, found)[:, 0], found.boxes, *size)
        solid = found.pred_masks[:, ::2, ::2] > 0.5
        return self._best(found, ~covered(solid, found.image, self.covered_share), views.photos)

    def select(self, views: Views, found: Instances, threshold: float) -> tuple[Tensor, Tensor]:
        """Threshold and NMS on 1 - P(0): rows by photo, best first, and their places in it."""
        usable = found.usable & (found.scores > threshold)
        scores = torch.where(usable, found.scores, -1.0)  # these suppress only one another
        rows = nms_within(found.boxes, scores, found.image, self.box_predictor.test_nms_thresh)
        order, place = best_first(scores[rows], found.image[rows], views.photos)
        order = order[(usable[rows] & (place < self.limit))[order].nonzero()[:, 0]]
        return rows[order], place[order]

    def _forward_stock(self, features: Features, proposals: list[Instances]) -> list[Instances]:
        sizes = [each.image_size for each in proposals]
        views, boxes = Views.whole(features, sizes), [p.proposal_boxes.tensor for p in proposals]
        view = torch.cat([views.image[row].expand(len(own)) for row, own in enumerate(boxes)])
        found = self._score(views, Proposals(torch.cat(boxes), view, view >= 0))
        found = found[self.select(views, found, self.box_predictor.test_score_thresh)[0]]
        result = Instances((0, 0), pred_boxes=Boxes(found.boxes), scores=found.scores)
        set_ranks(result, Ranks(found.logits[:, 1:]))
        if self.mask_on:
            result.pred_masks = self._masks(views, found)
        return by_image(result, count_each(found.image, len(sizes)), sizes)

    def _score(self, views: Views, proposals: Proposals, **fields: Tensor) -> Instances:
        """The box head on the usable proposals. `fields` go along with them."""
        found = Instances((0, 0), boxes=proposals.boxes, view=proposals.view, **fields)
        found = found[proposals.usable.nonzero()[:, 0]]
        pooled = views.pool(self.box_pooler, self.box_in_features, found.boxes, found.view)
        found.logits, deltas = self.classify(pooled)
        deltas = deltas.reshape(-1, int(deltas.shape[1]) // 4, 4)
        deltas = _of_class(deltas, found.logits[:, 1:].argmax(1))[:, 0]
        boxes = self.box_predictor.box2box_transform.apply_deltas(deltas, found.boxes)
        found.boxes = views.clip(boxes.nan_to_num(0.0), found.view)
        found.image, found.scores = views.image[found.view], object_logit(found.logits).sigmoid()
        found.usable = (
            boxes.isfinite().all(1)
            & (found.boxes[:, 2:] > found.boxes[:, :2]).all(1)
            & (views.closest(found.boxes, found.image) == found.view)
        )
        return found

    def _masks(self, views: Views, found: Instances) -> Tensor:
        """(R, 1, M, M) probabilities."""
        pooled = views.pool(self.mask_pooler, self.mask_in_features, found.boxes, found.view)
        return _of_class(self.mask_head.layers(pooled), found.logits[:, 1:].argmax(1)).sigmoid()

    def _split(self, views: Views, proposals: Proposals, dense: Tensor) -> Detections:
        """Detections join and part the dense mask's regions. One that none takes stands alone."""
        assert self.evidence is not None and self.splitter is not None
        (photos, height, width), mask = map(int, dense.shape), dense > 0
        regions = find_regions(mask)
        image, boxes, mass = regions.table(dense.relu())
        usable = (mass > 0) & (best_first(mass, image, photos)[1] < self.limit)
        alone = Proposals(boxes, views.closest(boxes, image), usable)
        number = torch.arange(image.shape[0], device=image.device)
        both = Proposals(*map(torch.cat, zip(alone, proposals, strict=True)))
        found = self._score(views, both, region=torch.cat([number, 0 * proposals.view]))
        found.usable = found.usable & (found.region == 0)
        rows, place = self.select(views, found, self.splitter.threshold)
        taken = found[rows]
        taken.masks, taken.odds, taken.place = (
            self._masks(views, taken)[:, 0],
            object_logit(taken.logits),
            place,
        )
        photo, y, x, region = pixels = regions.pixels(mask)
        detection = self.splitter(taken, mask, pixels, image.shape[0], self.limit)

        # Each pixel's row of `found`, counted from 1.
        numbers = torch.arange(1, found.view.shape[0] + 1, device=image.device)
        of_region = (0 * number).scatter(0, found.region, numbers)
        owner = torch.where(detection > 0, F.pad(rows + 1, (1, 0))[detection], of_region[region])
        size, values = found.view.shape[0] + 1, dense[photo, y, x].sigmoid()
        area, total = (
            values.new_zeros(size).scatter_add(0, owner, v)[1:] for v in (0 * values + 1, values)
        )
        found.boxes = bounding_boxes(torch.stack([x, y, x + 1, y + 1], 1), owner, size)[1:].float()
        found.evidence = self.evidence.measure(
            object_logit(found.logits),
            total / area.clamp(min=1),
            area / (height * width),
            found.region > 0,
        )
        found.scores, found.number = self.evidence(found.evidence).sigmoid(), numbers
        strong = (area > 0) & (found.scores > self.box_predictor.test_score_thresh)
        found, counts, _ = self._best(found, strong, photos)
        renumbered = rows.new_zeros(size).scatter(0, found.number, found.place + 1)
        instance_map = torch.zeros_like(dense, dtype=torch.int32)
        instance_map[photo, y, x] = renumbered[owner].int()
        return Detections(found, counts, instance_map)

    def _best(self, found: Instances, usable: Tensor, photos: int) -> Detections:
        """The usable ones, up to the limit for each photo."""
        found.place = best_first(torch.where(usable, found.scores, -1.0), found.image, photos)[1]
        group = torch.where(usable & (found.place < self.limit), found.image, photos)
        counts = count_each(group, photos)
        return Detections(found[(group * 2**20 + found.place).argsort()[: sum(counts)]], counts)


def by_image(
    found: Instances, counts: Sequence[int], sizes: Sequence[tuple[int, int]]
) -> list[Instances]:
    """A batch's instances, which come by image, as each image's own."""
    ends = [0, *accumulate(counts)]
    return [
        Instances(size, **found[start:stop].get_fields())
        for size, (start, stop) in zip(sizes, pairwise(ends), strict=True)
    ]
