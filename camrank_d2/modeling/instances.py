"""Instances that divide the mask between them, and the doubt about a photo's answer."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from detectron2.structures import Instances
from scipy import ndimage
from scipy.special import expit

from .postprocessing import Output, instance_masks

_SEED_SCORE = 0.3  # weaker detections neither join nor split pieces of the mask
_SPLINTER = 0.15  # of an instance's area: so small a piece beside it is a part of it
_HIDING_PLACES = 2000  # each as likely as the median pixel; chosen on validation photos
_MOST = 100  # instances of one photo, as COCO counts them


class Region(NamedTuple):
    """Sizes and points are in y, x order."""

    window: tuple[slice, ...]
    peak: float = 0.0
    label: int = 0

    @classmethod
    def around(cls, regions: Sequence["Region"]) -> "Region":
        sides = zip(*(region.window for region in regions), strict=True)
        return cls(
            tuple(slice(min(s.start for s in own), max(s.stop for s in own)) for own in sides)
        )

    @property
    def size(self) -> np.ndarray:
        return np.array([part.stop - part.start for part in self.window])

    @property
    def centre(self) -> np.ndarray:
        return np.array([part.start + part.stop for part in self.window]) / 2

    def holds(self, point: np.ndarray, margin: float = 0.0) -> bool:
        return bool((abs(point - self.centre) <= (0.5 + margin) * self.size).all())


def regions_of(logits: np.ndarray, level: float) -> list[Region]:
    """The connected parts of an (H, W) map that lie above `level`, highest first."""
    return _regions(cv2.connectedComponents((logits > level).astype(np.uint8))[1], logits)


def faint_spots(logits: np.ndarray, low: float, high: float, apart: float) -> list[np.ndarray]:
    """The y, x of each peak between two levels that is the highest within `apart`, best first."""
    step = max(int(apart / 8), 1)
    coarse = np.ascontiguousarray(logits[::step, ::step])
    highest = ndimage.maximum_filter(coarse, 2 * int(apart / step) + 1)
    peaks = (coarse == highest) & (coarse > low) & (coarse <= high)
    return [*(np.argwhere(peaks)[np.argsort(-coarse[peaks], kind="stable")] * step + 0.5)]


def _regions(labels: np.ndarray, values: np.ndarray) -> list[Region]:
    found = [
        Region(window, float(values[window][labels[window] == label].max()), label)
        for label, window in enumerate(ndimage.find_objects(labels), 1)
        if window
    ]
    return sorted(found, key=lambda region: -region.peak)


def divide_mask(
    logits: np.ndarray, seeds: Instances | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Share the (H, W) mask out, guided by the detector's instances at any size.

    Returns each pixel's owner (H, W), from 1 and 0 for none, and the owners' boxes (R, 4) and
    scores (R,), best first. Owners reach a little past the mask, whose own edge is then theirs.
    """
    pieces = cv2.connectedComponents((logits > 0).astype(np.uint8))[1]
    claims = _claims(seeds, logits.shape)
    sizes, owners = np.bincount(claims.ravel()), np.zeros_like(pieces)
    areas, placed = np.bincount(pieces.ravel()), list[Region]()
    for piece in sorted(_regions(pieces, logits), key=lambda piece: -areas[piece.label]):
        inside, area = pieces[piece.window] == piece.label, areas[piece.label]
        claimed = claims[piece.window] * inside
        shares = np.bincount(claimed.ravel(), minlength=len(sizes))
        rivals = np.flatnonzero((shares > 0.3 * sizes) | (shares > 0.5 * area))
        rivals = rivals[rivals > 0]
        hosts = (p for p in placed if area < _SPLINTER * p.peak and p.holds(piece.centre, 0.1))
        if len(rivals) > 1:  # touching animals: each pixel goes to the nearest
            away = ~np.isin(claimed, rivals)
            nearest = ndimage.distance_transform_edt(
                away, return_distances=False, return_indices=True
            )
            owners[piece.window][inside] = claimed[tuple(nearest)][inside]
            owner = rivals[shares[rivals].argmax()]
        else:
            owner = (
                rivals[0]
                if len(rivals)
                else next((p.label for p in hosts), len(sizes) + piece.label)
            )
            owners[piece.window][inside] = owner
        if len(placed) < _MOST:
            placed.append(Region(piece.window, area, owner))

    def score(region: Region) -> float:
        return (
            2 * float(expit(logits[region.window][owners[region.window] == region.label]).mean())
            - 1
        )

    found = sorted(((score(r), r) for r in _regions(owners, logits)), key=lambda item: -item[0])[
        :_MOST
    ]
    order = np.zeros(owners.max() + 1, np.uint8)
    order[[region.label for _, region in found]] = np.arange(1, len(found) + 1)
    numbered = order[owners]
    numbered = np.where(logits > 0, numbered, cv2.dilate(numbered, np.ones((3, 3), np.uint8)))
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in (region.window for _, region in found)]
    scores = [value for value, _ in found]
    return numbered, np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32)


def _claims(seeds: Instances | None, shape: tuple[int, ...]) -> np.ndarray:
    """(H, W) uint8: the likeliest seed at each pixel, from 1, or 0 where none is."""
    if seeds is None or not (strong := seeds.scores > _SEED_SCORE).any():
        return np.zeros(shape, np.uint8)
    best, which = seeds.pred_masks[strong][:255].max(0)
    claims = ((which + 1) * (best > 0.5)).byte().cpu().numpy()
    return cv2.resize(claims, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def doubt(output: Output, threshold: float) -> float:
    """0..1: the weakest reported object's want of score, or the strongest sign of another."""
    scores = output["instances"].scores
    if not (reported := scores >= threshold).any():
        # Clutter, in which small animals are missed, lifts the whole map a little.
        floor = float(output["mask"][::4, ::4].median())
        return 1 - (1 - float(output["mask"].max())) * (1 - floor) ** _HIDING_PLACES
    rest = output["mask"].cpu().numpy().copy()
    for mask, counts in zip(instance_masks(output), reported, strict=True):
        if counts:
            x, y, width, height = cv2.boundingRect((mask > 0.5).byte().cpu().numpy())
            rest[
                max(y - height // 5, 0) : y + height * 6 // 5,
                max(x - width // 5, 0) : x + width * 6 // 5,
            ] = 0
    return max(1 - float(scores[reported].min()), float(rest.max()))
