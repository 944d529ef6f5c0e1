"""Matching one image's predicted instances to its true ones, by COCO's rules."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..io.dataset import Annotation
from ..structures.prediction import Instance

ANY_RANK = 0  # the category in which ranks play no part


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One category's D detections, at COCO's IoU thresholds 0.50, 0.55, ..., 0.95."""

    scores: np.ndarray  # (D,)
    outcomes: np.ndarray  # (10, D) int8: 1 a hit, 0 a false alarm, -1 ignored (on a crowd)
    objects: int


@dataclass(frozen=True, eq=False)
class Matches:
    detections: dict[int, Outcomes]  # by rank, and ANY_RANK
    ranks: np.ndarray  # (M, 3) true, predicted and expected rank of the pairs matched at IoU 0.5
    times: np.ndarray  # (T, 5) their true time, 1 if it is a lower bound, predicted, low, high
    missed: int  # true objects that no instance matches at IoU 0.5
    false: int  # instances that match none


def match(
    instances: Sequence[Instance],
    candidates: Sequence[Instance],
    annotations: Sequence[Annotation],
    num_ranks: int,
) -> Matches:
    """Match by mask IoU. With `num_ranks` 0, ranks get no categories of their own."""
    evaluation = COCOeval(iouType="segm")
    evaluation.params.imgIds, evaluation.params.catIds = [0], list(range(num_ranks + 1))
    evaluation.params.areaRng = [[0, np.inf]]
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        evaluation.cocoGt, evaluation.cocoDt = _coco(annotations), _coco([*instances, *candidates])
        evaluation.evaluate()

    detections, ranks, times, missed, false = {}, [], [], 0, 0
    for result in filter(None, evaluation.evalImgs):
        outcomes = np.where(result["dtIgnore"], -1, result["dtMatches"] > 0).astype(np.int8)
        objects = int(np.sum(result["gtIgnore"] == 0))
        category = int(result["category_id"])
        detections[category] = Outcomes(np.array(result["dtScores"]), outcomes, objects)
        if category != ANY_RANK:
            continue
        indices = np.array(result["dtIds"], int) - 1
        reported = np.where(indices < len(instances), outcomes[0], -1)  # candidates are ignored
        missed, false = objects - int(np.sum(reported == 1)), int(np.sum(reported == 0))
        for hit in np.flatnonzero(reported == 1):
            true, found = annotations[int(result["dtMatches"][0, hit]) - 1], instances[indices[hit]]
            if true.rank and found.rank:
                ranks.append((true.rank, found.rank, found.expected_rank))
            if (true.search_time_s or 0) > 0 and (found.search_time_s or 0) > 0:
                interval = found.search_time_interval_s or (np.nan, np.nan)
                times.append((true.search_time_s, true.timed_out, found.search_time_s, *interval))
    pairs = np.array(ranks, float).reshape(-1, 3), np.array(times, float).reshape(-1, 5)
    return Matches(detections, *pairs, missed, false)


def _coco(objects: Sequence[Instance | Annotation]) -> COCO:
    """One image, with each object under ANY_RANK (ids 1..n) and again under its own rank."""
    listed = [(item, ANY_RANK) for item in objects] + [(o, o.rank) for o in objects if o.rank]
    coco = COCO()
    coco.dataset["images"] = [{"id": 0, "height": 0, "width": 0}]  # only polygons need the size
    coco.dataset["annotations"] = [
        {"id": number, "image_id": 0, "category_id": rank, "segmentation": item.segmentation}
        | {"area": 0, "iscrowd": getattr(item, "crowd", False), "score": getattr(item, "score", 0)}
        for number, (item, rank) in enumerate(listed, 1)
    ]
    coco.createIndex()
    return coco


def average_precision(images: Sequence[Outcomes]) -> np.ndarray | None:
    """(10,) COCO's 101-point AP in 0..100 at each IoU threshold; None without true objects.

    COCOeval.accumulate does the same in Python loops, too slowly to bootstrap.
    """
    objects = sum(image.objects for image in images)
    if not objects:
        return None
    order = np.argsort(-np.concatenate([image.scores for image in images]), kind="stable")
    precisions = []
    for outcomes in np.hstack([image.outcomes for image in images])[:, order]:
        hits = np.cumsum(outcomes[outcomes >= 0])
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        precisions.append(envelope[np.searchsorted(hits / objects, np.linspace(0, 1, 101))].mean())
    return 100 * np.array(precisions)
