"""Rating the targets that a user outlined, whether or not the detector finds them."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..modeling import looks
from ..modeling.roi_heads.rank_head import SearchTimeHead
from ..modeling.roi_heads.time_cues import BackgroundStats
from ..predictor import BatchPredictor
from ..structures import rle
from ..structures.rating import FOUND_IOU, Giveaway, Rating
from .attribution import giveaways
from .measures import SIGMA, gabrat, surround_distances
from .targets import Target, Targets, as_targets

MOST_TARGETS = 500  # on one photo
_LEAST_GROUND = 0.02  # of the photo


@torch.inference_mode()
def rate(
    predictor: BatchPredictor, photo: np.ndarray, given: Targets, sigma: float = SIGMA
) -> list[Rating]:
    """A rating for each target of an (H, W, 3) uint8 photo, in order. `sigma` is GabRat's."""
    timer, model, (height, width) = predictor.search_time_head, predictor.model, photo.shape[:2]
    targets = as_targets(given, (height, width))
    if len(targets) > MOST_TARGETS:
        raise CamrankError(f"{len(targets)} targets are too many; a photo may have {MOST_TARGETS}")
    mirrored = looks.is_mirrored(photo)
    view = cv2.flip(photo, 1) if mirrored else photo

    def turned(mask: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(mask[:, ::-1] if mirrored else mask)

    ratings, union = [], np.zeros((height, width), bool)
    for number, target in enumerate(targets, 1):
        try:
            if target.box and mirrored:
                x0, y0, x1, y1 = _on_photo(target.box, height, width)
                mask = turned(predictor.outline(view, (width - x1, y0, width - x0, y1)))
            else:
                mask = _mask_of(target, predictor, photo)
            outline = _checked(mask)
        except CamrankError as error:
            empty = rle.encode(np.zeros_like(union))
            ratings.append(Rating(empty, (0, 0, 0, 0), 0, error=f"target {number}: {error}"))
            continue
        x, y, across, down = rle.bbox(outline)
        ratings.append(Rating(outline, (x, y, x + across, y + down), 0))
        union |= turned(mask)
    if not (rows := [row for row, rating in enumerate(ratings) if not rating.error]):
        return ratings

    seen, output = looks.find(model, view, predictor.thorough)
    detected = predictor.finish(output, height, width).instances or ()
    reading = model.time_cues(seen, (turned(ratings[row].mask) for row in rows))
    times = (values.tolist() for values in timer(torch.from_numpy(reading.cues)))
    for row, covered, seconds, interval, probs in zip(rows, reading.targets, *times, strict=True):
        mask = turned(ratings[row].mask)
        runs = [rle.encode(mask)]
        overlaps = [
            (float(coco_mask.iou(runs, [one.segmentation], [0])[0, 0]), one.score)
            for one in detected
        ]
        iou, score = max(overlaps, default=(0.0, 0.0))
        colour, luminance = surround_distances(view, mask, union)
        ratings[row] = replace(
            ratings[row],
            score=score if iou else 0.0,
            rank_probs=tuple(probs),
            search_time_s=seconds,
            search_time_interval_s=tuple(interval),
            found=iou >= FOUND_IOU,
            iou=iou,
            gabrat=gabrat(view, mask, sigma),
            colour_distance=colour,
            luminance_distance=luminance,
            giveaway=_giveaway(reading.ground, covered, timer, (height, width), mirrored),
        )
    return ratings


def _mask_of(target: Target, predictor: BatchPredictor, photo: np.ndarray) -> np.ndarray:
    if target.box:
        return predictor.outline(photo, _on_photo(target.box, *photo.shape[:2]))
    if target.fault or target.outline is None:
        raise CamrankError(target.fault)
    (height, width), size = photo.shape[:2], target.outline["size"]
    if size != [height, width]:
        raise CamrankError(
            f"it was drawn on {size[1]}x{size[0]}, and the photo is {width}x{height}"
        )
    return rle.decode(target.outline)


def _on_photo(box: tuple[float, ...], height: int, width: int) -> list[float]:
    x0, y0, x1, y1 = box
    shown = ", ".join(f"{value:g}" for value in box)
    if not (np.isfinite(box).all() and x1 - x0 >= 1 and y1 - y0 >= 1):
        raise CamrankError(f"the box {shown} is empty; give its corners x0, y0, x1, y1 in pixels")
    x0, y0, x1, y1 = inside = np.clip(box, 0, (width, height) * 2).tolist()
    if min(x1 - x0, y1 - y0) < 1:
        raise CamrankError(f"the box {shown} is off the {width}x{height} photo")
    return inside


def _checked(mask: np.ndarray) -> rle.Rle:
    outline = rle.encode(mask)
    if not rle.area(outline):
        raise CamrankError("its outline is empty, or off the photo")
    if rle.area(outline) > (1 - _LEAST_GROUND) * mask.size:
        raise CamrankError("it leaves no ground to compare it with; a mask is white on the target")
    return outline


def _giveaway(
    ground: BackgroundStats,
    target: np.ndarray,
    timer: SearchTimeHead,
    size: tuple[int, int],
    mirrored: bool,
) -> Giveaway:
    shares, (rows, columns), parts = giveaways(ground, target, timer.weights.cpu().numpy())
    down, across = np.divide(size, target.shape).tolist()
    x0, y0 = columns.start * across, rows.start * down
    x1, y1 = x0 + parts.shape[1] * across, y0 + parts.shape[0] * down
    if mirrored:
        x0, x1, parts = size[1] - x1, size[1] - x0, np.ascontiguousarray(parts[:, ::-1])
    return Giveaway(shares, (x0, y0, x1, y1), parts)
