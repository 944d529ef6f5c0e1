"""Rating the targets that a user outlined, whether or not the detector finds them."""

from dataclasses import replace

import numpy as np
from pycocotools import mask as coco_mask

from ..conversion import rank_fields
from ..errors import CamrankError
from ..inference import rank_targets
from ..predictor import BatchPredictor
from ..structures import rle
from ..structures.rating import FOUND_IOU, Rating
from .attribution import giveaway
from .measures import SIGMA, gabrat, surround_distances
from .targets import Target, Targets, as_targets

MOST_TARGETS = 500  # on one photo
_LEAST_GROUND = 0.02  # of the photo


def rate(
    predictor: BatchPredictor, photo: np.ndarray, given: Targets, sigma: float = SIGMA
) -> list[Rating]:
    """A rating for each target of an (H, W, 3) uint8 photo, in order. `sigma` is GabRat's."""
    head, (height, width) = predictor.search_time_head, photo.shape[:2]
    targets = as_targets(given, (height, width))
    if len(targets) > MOST_TARGETS:
        raise CamrankError(f"{len(targets)} targets are too many; a photo may have {MOST_TARGETS}")
    ratings, union = [], np.zeros((height, width), bool)
    for number, target in enumerate(targets, 1):
        try:
            mask, guessed = _mask_of(target, predictor, photo)
            outline = _checked(mask)
        except CamrankError as error:
            empty = rle.encode(np.zeros_like(union))
            ratings.append(Rating(empty, (0, 0, 0, 0), 0, error=f"target {number}: {error}"))
            continue
        x, y, across, down = rle.bbox(outline)
        ratings.append(Rating(outline, (x, y, x + across, y + down), 0, outline_guessed=guessed))
        union |= mask
    if not (rows := [row for row, rating in enumerate(ratings) if not rating.error]):
        return ratings

    output = rank_targets(
        predictor.model, photo, (ratings[row].mask for row in rows), ["instances"]
    )
    detected = predictor.finish(output, height, width).instances or ()
    ranks, _, covers, background = output["targets"]
    for index, row in enumerate(rows):
        mask, runs = np.ascontiguousarray(ratings[row].mask), [ratings[row].segmentation]
        overlaps = [
            (float(coco_mask.iou(runs, [one.segmentation], [0])[0, 0]), one.score)
            for one in detected
        ]
        iou, score = max(overlaps, default=(0.0, 0.0))
        colour, luminance = surround_distances(photo, mask, union)
        ratings[row] = replace(
            ratings[row],
            score=score if iou else 0.0,
            **rank_fields(ranks, index),
            time_is_lower_bound=bool(ranks.seconds[index] >= head.limit),
            found=iou >= FOUND_IOU,
            iou=iou,
            gabrat=gabrat(photo, mask, sigma),
            colour_distance=colour,
            luminance_distance=luminance,
            giveaway=giveaway(background, covers[index], head, (height, width)),
        )
    return ratings


def _mask_of(
    target: Target, predictor: BatchPredictor, photo: np.ndarray
) -> tuple[np.ndarray, bool]:
    """And whether it is a guess."""
    if target.box:
        return predictor.outline(photo, _on_photo(target.box, *photo.shape[:2]))
    if target.fault or target.outline is None:
        raise CamrankError(target.fault)
    (height, width), size = photo.shape[:2], target.outline["size"]
    if size != [height, width]:
        raise CamrankError(
            f"it was drawn on {size[1]}x{size[0]}, and the photo is {width}x{height}"
        )
    return rle.decode(target.outline), False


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
