"""From the network's square tensors to results at an image's own size."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from .. import rle
from ..prediction import MAPS, Instance, Prediction


class Detections(NamedTuple):
    """R instances at the input size S, best first."""

    boxes: Tensor  # (R, 4)
    scores: Tensor  # (R,)
    rank_probs: Tensor  # (R, K)
    masks: Tensor  # (R, S, S) probabilities


class RawResult(NamedTuple):
    """One image at the input size. Maps are (S, S) probabilities."""

    mask: Tensor | None
    fixation: Tensor | None
    uncertainty: Tensor | None
    detections: Detections | None


def _enlarge(values: Tensor, height: int, width: int) -> np.ndarray:
    shrinking = max(height, width) < values.shape[-1]
    mode = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    resized = cv2.resize(values.cpu().numpy(), (width, height), interpolation=mode)
    return np.clip(resized, 0, 1, out=resized)


def to_outputs(
    raw: RawResult, height: int, width: int, rank_names: tuple[str, ...], threshold: float
) -> Prediction:
    """Instances are enlarged and encoded one at a time, so memory does not grow with them."""
    strong = None
    weak: tuple[Instance, ...] = ()
    if raw.detections is not None:
        scale = np.array([width, height] * 2) / raw.detections.masks.shape[-1]
        found = []
        for box, score, probs, mask in zip(*(part.cpu() for part in raw.detections), strict=True):
            segmentation = rle.encode(_enlarge(mask, height, width) > 0.5)
            if rle.area(segmentation):
                corners = tuple((box.numpy() * scale).tolist())
                ranks = tuple(probs.tolist()) if rank_names else None
                found.append(Instance(segmentation, corners, float(score), ranks))
        strong = tuple(instance for instance in found if instance.score >= threshold)
        weak = tuple(found[len(strong) :])
    maps: dict[str, Any] = {
        name: _enlarge(values, height, width)
        for name in MAPS
        if (values := getattr(raw, name)) is not None
    }
    return Prediction(
        height, width, **maps, instances=strong, candidates=weak, rank_names=rank_names
    )


def to_detectron2(outputs: Prediction) -> dict[str, Any]:
    """Detectron2's output format; `pred_classes` is rank - 1, or 0 for an unranked model."""
    result: dict[str, Any] = {"outputs": outputs}
    for name in MAPS:
        if (values := getattr(outputs, name)) is not None:
            result[name] = torch.from_numpy(values)
    if outputs.instances is None:
        return result
    found = (*outputs.instances, *outputs.candidates)
    size = (outputs.height, outputs.width)
    instances = Instances(
        size,
        pred_boxes=Boxes(torch.tensor([i.box for i in found]).reshape(-1, 4)),
        scores=torch.tensor([i.score for i in found]),
        pred_classes=torch.tensor([(i.rank or 1) - 1 for i in found], dtype=torch.int64),
        pred_masks=torch.from_numpy(np.array([i.mask for i in found], bool).reshape(-1, *size)),
    )
    if ranks := len(outputs.rank_names):
        instances.rank_probs = torch.tensor([i.rank_probs for i in found]).reshape(-1, ranks)
        instances.expected_rank = torch.tensor([i.expected_rank for i in found])
    return result | {"instances": instances}


def outputs_of(result: dict[str, Any] | Prediction) -> Prediction:
    """The `Prediction` behind one of the model's results."""
    return result if isinstance(result, Prediction) else result["outputs"]
