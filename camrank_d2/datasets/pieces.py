"""Guessing which pieces of a binary mask belong to one object."""

import cv2
import numpy as np

from ..structures import rle

# Chosen by looking at the 95 masks of CAMO train that have more than one sizeable piece. Pieces
# of like size were mostly separate animals, even when close; a small piece near a large one was
# mostly a tail or a leg behind a twig.
PEER = 0.6  # a piece with this share of another's area is never a part of it
REACH = 0.8  # the widest gap to a tiny part, in square roots of the larger piece's area
SPECK = 0.01  # a lone piece under this share of the largest is not an object
SMALLEST = 16  # nor is one with fewer pixels


def split_objects(mask: np.ndarray) -> list[rle.Rle]:
    """The objects in an (H, W) bool mask, largest first."""
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA].astype(float)
    areas[0] = 0
    owner = np.zeros(count, np.int32)
    owner_gap = np.full(count, np.inf)
    objects = []
    for piece in np.argsort(-areas, kind="stable"):
        if areas[piece] < max(SPECK * areas.max(), SMALLEST):
            break
        if owner[piece]:
            continue
        objects.append(piece)
        reach = REACH * np.sqrt(areas[piece])
        gaps = _gaps(pieces, stats, piece, int(reach) + 1)
        parts = gaps < np.minimum(reach * (1 - areas / areas[piece] / PEER), owner_gap)
        parts[piece] = True
        owner[parts], owner_gap[parts] = piece, gaps[parts]
        owner_gap[piece] = 0
    owners = owner[pieces]
    return [rle.encode(owners == piece) for piece in objects]


def _gaps(pieces: np.ndarray, stats: np.ndarray, piece: int, margin: int) -> np.ndarray:
    """The distance from one piece to every other within `margin`; infinite for the rest."""
    x, y, width, height = stats[piece, :4]
    near = pieces[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
    outside = near != piece
    distance = cv2.distanceTransform(outside.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    others = outside & (near > 0)
    gaps = np.full(len(stats), np.inf, np.float32)
    np.minimum.at(gaps, near[others], distance[others])
    return gaps
