"""The dense losses of one batch. An image without a label takes no part in that label's loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ...errors import CamrankError
from .. import losses
from .network import DenseLogits
from .uncertainty import UncertaintyUNet

Batch = Sequence[dict[str, Any]]


def rows_supervising(batch: Batch, *outputs: str) -> list[int]:
    """The images that supervise any of `outputs`."""
    return [row for row, item in enumerate(batch) if not item["supervises"].isdisjoint(outputs)]


def take(tensor: Tensor, rows: list[int]) -> Tensor:
    return tensor if len(rows) == len(tensor) else tensor[rows]


def _targets(batch: Batch, rows: list[int], key: str, like: Tensor) -> Tensor:
    return torch.stack([batch[row][key] for row in rows])[:, None].to(like.device) / 255


@dataclass(frozen=True, kw_only=True)
class DenseCriterion:
    fixation_kind: str = "bce"
    fixation_weight: float = 1.0
    mask_weight: float = 1.0
    boundary: float = 5.0
    overlap: str = "iou"
    confidence: float = 10.0
    dynamic_confidence: bool = False
    sharpness: float = 1.0
    quality_weight: float = 0.0
    hard_negative_weight: float = 0.0
    clutter_weight: float = 0.0
    small_object_weight: float = 0.0

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "DenseCriterion":
        model = cfg.MODEL
        return cls(
            fixation_kind=model.FIXATION.LOSS,
            fixation_weight=model.FIXATION.LOSS_WEIGHT,
            mask_weight=model.CAMOUFLAGE.LOSS_WEIGHT,
            boundary=model.CAMOUFLAGE.BOUNDARY_WEIGHT,
            overlap=model.CAMOUFLAGE.OVERLAP,
            confidence=model.UNCERTAINTY.LAMBDA,
            dynamic_confidence=model.UNCERTAINTY.DYNAMIC_LAMBDA,
            sharpness=model.CAMOUFLAGE.SHARPNESS,
            quality_weight=model.UNCERTAINTY.QUALITY_WEIGHT,
            hard_negative_weight=model.CAMOUFLAGE.HARD_NEGATIVE_WEIGHT,
            clutter_weight=model.CAMOUFLAGE.CLUTTER_WEIGHT,
            small_object_weight=model.CAMOUFLAGE.SMALL_OBJECT_WEIGHT,
        )

    def fixation(self, dense: DenseLogits, batch: Batch) -> dict[str, Tensor]:
        rows = rows_supervising(batch, "fixation")
        if dense.fixation is None or not rows:
            return {}
        target = _targets(batch, rows, "fixation", dense.fixation)
        loss = losses.fixation_loss(take(dense.fixation, rows), target, self.fixation_kind)
        return {"loss_fixation": self.fixation_weight * loss}

    def masks(
        self,
        dense: DenseLogits,
        image: Tensor,
        batch: Batch,
        unet: UncertaintyUNet | None,
        autocast: torch.autocast,
    ) -> dict[str, Tensor]:
        """The confidence-weighted mask losses, and the loss of the UNet that weighs them."""
        rows = rows_supervising(batch, "mask", "uncertainty")
        if not dense.masks or not rows:
            return {}
        trained = rows_supervising(batch, "mask")
        target, image = _targets(batch, rows, "mask", image), take(image, rows)
        masks = [take(logits, rows) for logits in dense.masks]
        batch = [batch[row] for row in rows]
        weight = 1 + self.boundary * losses.boundary_weight(target)
        weights, result = [weight] * len(masks), {}
        if unet is not None:
            probabilities = [logits.detach().sigmoid() for logits in masks]
            rows = rows_supervising(batch, "uncertainty")
            with autocast, torch.set_grad_enabled(bool(rows)):
                doubts = [unet(probability, image) for probability in probabilities]
                on_truth = unet(losses.perturb_labels(target), image) if unet.adversarial else None
            scale = self.confidence
            if self.dynamic_confidence:
                if batch[0].get("epoch") is None:
                    raise CamrankError("DYNAMIC_LAMBDA counts epochs, so it needs `camrank train`")
                scale = losses.dynamic_lambda(batch[0]["epoch"] + 1)
            weights = [weight + scale * unet.to_uncertainty(doubt.detach()) for doubt in doubts]
            if rows:
                result["loss_uncertainty"] = self._unet_loss(doubts, masks, target, on_truth, rows)
        if rows := rows_supervising(batch, "mask"):
            names = ("loss_camouflage_first", "loss_camouflage")[-len(masks) :]
            for name, logits, weight in zip(names, masks, weights, strict=True):
                chosen = take(logits, rows), take(target, rows), take(weight, rows)
                result[name] = self._structure_loss(*chosen)
            if self.hard_negative_weight:
                hardest = losses.hard_negative_loss(*chosen[:2])
                result["loss_hard_negatives"] = self.hard_negative_weight * hardest
            if self.clutter_weight:
                hardest = losses.hard_negative_loss(*chosen[:2], only_empty=False)
                result["loss_clutter"] = self.clutter_weight * hardest
            if self.small_object_weight:
                missed = losses.small_object_loss(*chosen[:2])
                result["loss_small_objects"] = self.small_object_weight * missed
            if dense.draft is not None:
                draft = take(dense.draft, trained)
                result["loss_camouflage_draft"] = self._draft_loss(draft, *chosen[1:])
        return result

    def _draft_loss(self, draft: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        cell = target.shape[-1] // draft.shape[-1]
        target, weight = F.avg_pool2d(target, cell), cell**2 * F.avg_pool2d(weight, cell)
        return self._structure_loss(draft, target, weight) / 2

    def _structure_loss(self, logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        # On an empty image, either of these losses takes the overlap's place.
        spared = self.hard_negative_weight + self.clutter_weight > 0
        return self.mask_weight * losses.structure_loss(
            logits, target, weight, self.overlap, spared
        )

    def _unet_loss(
        self,
        doubts: list[Tensor],
        masks: list[Tensor],
        target: Tensor,
        on_truth: Tensor | None,
        rows: list[int],
    ) -> Tensor:
        doubts, target = [take(doubt, rows) for doubt in doubts], take(target, rows)
        if on_truth is not None:
            return losses.adversarial_confidence_loss(doubts, take(on_truth, rows))
        terms = []
        for doubt, logits in zip(doubts, masks, strict=True):
            shown = (self.sharpness * take(logits.detach(), rows)).sigmoid()  # as users get it
            term = losses.dynamic_confidence_loss(doubt, shown, target)
            if self.quality_weight:
                term = term + self.quality_weight * losses.quality_loss(doubt, shown, target)
            terms.append(term)
        return torch.stack(terms).mean()
