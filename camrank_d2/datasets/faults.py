"""Finding what is wrong with a dataset before it costs a training run."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..io.dataset import Annotation, Dataset, Sample
from ..media.images import image_header, image_size, read_grey, read_photo, require_fit
from ..media.label_values import LARGEST_LABEL
from ..structures import rle
from ..utils.findings import Findings

_SAME_OBJECT = 0.95  # IoU
_SAME_REGION = 0.5  # IoU of the mask with the union of the instances
_INVERTED = 0.9  # share of the picture's border that lies in the mask


def quick_faults(dataset: Dataset) -> list[str]:
    """The faults that file headers and `annotations.json` show. No pixels are decoded."""
    return [fault for sample in dataset.samples for fault in header_faults(sample)]


def header_faults(sample: Sample) -> list[str]:
    findings = Findings()
    size = (sample.height, sample.width)
    with findings.collect():
        size = image_size(sample.image)
        require_fit("the COCO entry", (sample.height, sample.width), sample.image, size, False)
    for file in sample.files[1:]:
        with findings.collect():
            require_fit(str(file), image_size(file), sample.image, size)
    return findings.faults + [f"{sample.image}: {f}" for f in _annotation_faults(sample)]


def inspect_files(sample: Sample, findings: Findings) -> np.ndarray | None:
    """Decode a sample's files and look for mistakes. Returns its (H, W) mask, if it has one."""
    mask = None
    with findings.collect():
        read_photo(sample.image, at_least=64)
    with findings.collect():
        mask = sample.mask()
    with findings.collect():
        if (fixation := sample.fixation()) is not None and not fixation.any():
            findings.warnings.append(f"{sample.fixation_file} is blank")
    if sample.fixation_points:
        points = np.asarray(sample.fixation_points)
        if off := ((points < 0) | (points >= (sample.width, sample.height))).any(1).sum():
            findings.warnings.append(f"{sample.image}: {off} fixation points lie off the image")
    if mask is None:
        return None
    height, width, orientation = image_header(sample.image)
    if orientation in (2, 3, 4) or (orientation > 1 and height == width):  # sizes cannot tell
        findings.warnings.append(
            f"{sample.image} is turned by its EXIF orientation; "
            "its labels are taken to fit it as shown"
        )
    if sample.mask_file and _has_grey_regions(sample.mask_file, mask):
        findings.warnings.append(
            f"{sample.mask_file} has grey regions, which count as background; paint objects white"
        )
    if sample.mask_file and sample.annotations is not None and (sample.annotations or mask.any()):
        outlines = [annotation.segmentation for annotation in sample.annotations]
        if not outlines or _iou([coco_mask.merge(outlines), rle.encode(mask)])[0, 1] < _SAME_REGION:
            findings.warnings.append(f"{sample.mask_file} and the instances mark different regions")
    return mask


def inversion(sample: Sample, mask: np.ndarray | None) -> list[str]:
    """A line that says so, if the (H, W) mask looks inverted."""
    if mask is None or np.r_[mask[0], mask[-1], mask[:, 0], mask[:, -1]].mean() <= _INVERTED:
        return []
    return [
        f"{sample.mask_file or sample.image}: the mask looks inverted, as it covers the picture's "
        "border; objects must be white on black"
    ]


def sound_annotations(annotations: Sequence[Annotation]) -> tuple[Annotation, ...]:
    """Those with any area, and each exact copy once."""
    distinct: dict[tuple[str, int | None], Annotation] = {}
    for annotation in annotations:
        if rle.area(annotation.segmentation):
            distinct.setdefault((annotation.segmentation["counts"], annotation.rank), annotation)
    return tuple(distinct.values())


def _has_grey_regions(file: Path, mask: np.ndarray) -> bool:
    """Whether the threshold dropped more than a soft edge."""
    try:
        grey = read_grey(file)
    except CamrankError:  # in colour
        return False
    dropped = (grey > LARGEST_LABEL) & (grey < 255) & ~mask  # white that is dropped means "ignore"
    return bool(cv2.erode(dropped.view(np.uint8), np.ones((9, 9), np.uint8)).any())


def _annotation_faults(sample: Sample) -> list[str]:
    outlines = [annotation.segmentation for annotation in sample.annotations or ()]
    faults = [
        f"instance {number} is empty; remove it"
        for number, outline in enumerate(outlines, 1)
        if not rle.area(outline)
    ]
    if len(outlines) > 1:
        faults += (
            f"instances {first + 1} and {second + 1} outline the same object; remove one"
            for first, second in np.argwhere(np.triu(_iou(outlines) > _SAME_OBJECT, 1))
        )
    return faults


def _iou(outlines: list[rle.Rle]) -> np.ndarray:
    return coco_mask.iou(outlines, outlines, [0] * len(outlines))
