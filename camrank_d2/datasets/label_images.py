"""Instance and rank images to annotations."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import CamrankError
from ..io.dataset import Annotation
from ..media.images import image_format, read_labels
from ..media.label_values import LARGEST_LABEL, White, solid
from ..structures import rle
from .pieces import split_objects

MAX_INSTANCES = 1000
_CLEAR_MAJORITY = 0.8  # outlines drawn twice never agree to the pixel


def read_regions(path: Path, white: White | None) -> np.ndarray:
    """(H, W) labels, in which the in-between values of smoothed outlines are not labels."""
    if image_format(path) in ("JPEG", "MPO"):
        raise CamrankError(f"{path} is a JPEG, which changes label values; export it as PNG")
    labels = read_labels(path, white)
    if labels.max() <= LARGEST_LABEL:
        return labels
    values, inside = np.unique(labels), solid(labels)
    flat = np.unique(labels[inside])
    if len(values) > 2 * LARGEST_LABEL and (not flat.any() or inside.mean() < 1 / 4):
        raise CamrankError(f"{path} looks like a photo; give each object one flat value, on black")
    if not flat.any() or len(values) - len(flat) <= max(int(np.count_nonzero(flat)), 2):
        return labels
    from scipy.ndimage import distance_transform_edt

    blended = ~np.isin(labels, flat)
    nearest = distance_transform_edt(blended, return_distances=False, return_indices=True)
    return labels[tuple(nearest)]


def instances(labels: np.ndarray, path: Path) -> tuple[Annotation, ...]:
    """An annotation for each value other than 0, in rising order."""
    values = np.unique(labels[labels != 0])
    if len(values) > MAX_INSTANCES:
        raise CamrankError(
            f"{path} holds {len(values)} values, and the limit is {MAX_INSTANCES} objects; "
            "give each object one flat value"
        )
    columns = np.asfortranarray(labels)  # the order that RLE runs in
    return tuple(Annotation(rle.encode(columns == value)) for value in values)


def value_name(value: int) -> str:
    """A label value as the user writes it: a number, or a colour."""
    return f"#{value:06x}" if value > 255 else str(value)


def label_value(name: str) -> int:
    try:
        return int(name[1:], 16) if name.startswith("#") else int(name)
    except ValueError:
        raise CamrankError(f"--rank-map: {name} is neither a grey value nor a #rrggbb") from None


def to_ranks(labels: np.ndarray, rank_of: Mapping[int, int]) -> np.ndarray:
    """(H, W) uint8 ranks."""
    ranks = np.zeros(labels.shape, np.uint8)
    for value, rank in rank_of.items():
        ranks[labels == value] = rank
    return ranks


def ranked(
    annotations: tuple[Annotation, ...] | None, ranks: np.ndarray, path: Path
) -> tuple[Annotation, ...]:
    """Give each instance the rank painted on it. With no instances, split each rank's region."""
    if annotations is None:
        return tuple(
            Annotation(piece, int(rank))
            for rank in np.unique(ranks[ranks > 0])
            for piece in split_objects(ranks == rank)
        )
    result = []
    covered = 0
    for number, annotation in enumerate(annotations, 1):
        votes = np.bincount(ranks[rle.decode(annotation.segmentation)], minlength=2)
        rank, painted = int(votes[1:].argmax()) + 1, votes[1:].sum()
        covered += painted
        if painted < votes[0]:
            result.append(annotation)
        elif votes[rank] < _CLEAR_MAJORITY * painted:
            raise CamrankError(f"{path} paints several ranks on instance {number}; give it one")
        else:
            result.append(replace(annotation, rank=rank))
    if covered < np.count_nonzero(ranks) / 2:
        raise CamrankError(f"{path} paints its ranks where the instance image has no object")
    return tuple(result)
