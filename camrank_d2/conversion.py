"""From a Detectron2 model's output to a `Prediction`: the one conversion."""

from typing import Any

import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor

from .modeling.postprocessing import Output, instance_masks
from .modeling.roi_heads.rank_head import Ranks
from .structures import rle
from .structures.prediction import MAPS, Instance, Prediction


def to_prediction(
    output: dict[str, Any],
    height: int,
    width: int,
    rank_names: tuple[str, ...],
    score_threshold: float,
) -> Prediction:
    """Any model's maps and "instances", at any size, as the result for a photo of this size.

    Without `rank_probs`, an instance's rank is its class plus 1. Without a mask, it fills its box.
    """
    maps: dict[str, Any] = {k: _resize(output[k], height, width) for k in MAPS if k in output}
    if (found := output.get("instances")) is None:
        return Prediction(height, width, **maps, rank_names=rank_names)
    masks = iter(
        instance_masks(output) if found.has("pred_masks") or "instance_map" in output else ()
    )
    if found.has("rank_probs"):
        probs = found.rank_probs.cpu().numpy()
        rank_names = rank_names if probs.shape[1] else ()
    else:
        probs = found.pred_classes.cpu().numpy()[:, None] == np.arange(len(rank_names))
    boxes = found.pred_boxes.tensor.cpu().numpy() * np.tile(
        np.divide((width, height), found.image_size[::-1]), 2
    )
    instances = []
    for row, box in enumerate(boxes):  # one at a time, so that memory does not grow with them
        if (soft := next(masks, None)) is None:
            mask, (x0, y0, x1, y1) = np.zeros((height, width), bool), np.rint(box).astype(int)
            mask[y0:y1, x0:x1] = True
            runs = rle.encode(mask)
        elif _shrinks(soft, height, width):
            runs = rle.encode(_resize(soft, height, width) > 0.5)
        else:
            runs = rle.encode_enlarged(soft.float().cpu().numpy(), height, width)
        if rle.area(runs):
            ranks = tuple(map(float, probs[row])) if rank_names and probs[row].any() else None
            score = float(found.scores[row])
            time, interval = None, None
            if found.has("search_time_s"):
                time = float(found.search_time_s[row])
                interval = tuple(found.search_time_interval_s[row].tolist())
            risks = tuple(found.risks[row].tolist()) if found.has("risks") else None
            instances.append(
                Instance(runs, tuple(box.tolist()), score, ranks, time, interval, risks)
            )
    instances.sort(key=lambda instance: -instance.score)
    strong = sum(instance.score >= score_threshold for instance in instances)
    return Prediction(
        height,
        width,
        **maps,
        instances=tuple(instances[:strong]),
        candidates=tuple(instances[strong:]),
        rank_names=rank_names,
        doubt=float(output["doubt"]) if "doubt" in output else None,
        unseen_risk=float(output["unseen_risk"]) if "unseen_risk" in output else None,
        at_limit=output.get("at_limit", False),
    )


def rank_fields(ranks: Ranks, row: int) -> dict[str, Any]:
    """Those of an `Instance`, from one row of the rank head's output."""
    fields: dict[str, Any] = {"rank_probs": tuple(ranks.logits[row].softmax(0).tolist())}
    if ranks.seconds is not None and ranks.interval is not None:
        fields["search_time_s"] = float(ranks.seconds[row])
        fields["search_time_interval_s"] = tuple(ranks.interval[row].tolist())
    return fields


def to_host(outputs: list[Output]) -> list[Output]:
    """A batch's outputs on the CPU, with one wait for the device."""
    devices = set()

    def moved(value: Any) -> Any:
        if isinstance(value, Instances):
            return Instances(
                value.image_size, **{k: moved(v) for k, v in value.get_fields().items()}
            )
        if isinstance(value, Boxes):
            return Boxes(moved(value.tensor))
        if type(value) is tuple:
            return tuple(map(moved, value))
        if isinstance(value, Tensor) and value.is_cuda:
            devices.add(value.device)
            return value.to("cpu", non_blocking=True)
        return value

    outputs = [{key: moved(value) for key, value in output.items()} for output in outputs]
    for device in devices:
        torch.cuda.synchronize(device)
    return outputs


def _shrinks(values: Tensor, height: int, width: int) -> bool:
    return max(height, width) < max(values.shape)


def _resize(values: Tensor, height: int, width: int) -> np.ndarray:
    mode = cv2.INTER_AREA if _shrinks(values, height, width) else cv2.INTER_LINEAR
    resized = cv2.resize(values.float().cpu().numpy(), (width, height), interpolation=mode)
    return np.clip(resized, 0, 1, out=resized)
