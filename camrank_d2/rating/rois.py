"""ImageJ's regions of interest, as .roi files and as the ROI Manager's RoiSet.zip."""

import os
import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pycocotools import mask as coco_mask
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ..errors import CamrankError
from ..media.images import image_format, image_header, upright
from ..media.photos import fold
from ..structures import rle
from ..utils.findings import Findings
from .roi_shapes import rings_of

RoiFrame = Literal["shown", "stored"]  # the photo as it was drawn on: turned by its EXIF, or not

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_CAPTIONS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE)
_OVERHANG = 1.02  # an outline may stray a little over the edge
_AFFIXES = re.compile(r"^roi(set|s)?[-_. ]+|[-_. ]*roiset$|[-_. ]+rois?$")
_MOST_BYTES = 50_000_000  # of a set, unpacked


def is_roi_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return bool(_members(archive))
    return suffix == ".roi" or (suffix == ".zip" and "roi" in path.stem.lower())


def roi_files(src: Path) -> list[Path]:
    files = sorted(src.rglob("[!.]*")) if src.is_dir() else [src]
    return [file for file in files if is_roi_file(file)]


def pair_rois(
    files: Sequence[Path], photos: Sequence[Path], findings: Findings
) -> dict[Path, list[Path]]:
    """Each photo's files: named after it or its .mspec, in its own folder, or alone with it."""
    by_name, by_folder = defaultdict(list), defaultdict(list)
    for photo in photos:
        by_folder[photo.parent].append(photo)
        for name in {fold(photo.stem), fold(photo.name)}:
            by_name[name].append(photo)
    pairs: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        stem, folder = fold(file.stem), fold(file.absolute().parent.name)
        names = (stem, _AFFIXES.sub("", stem), _AFFIXES.sub("", folder))
        if (owners := _mspec_photo(file, by_name)) is None:
            owners = next((by_name[name] for name in names if name in by_name), [])
        owners = [photo for photo in owners if photo.parent == file.parent] or owners
        # ImageJ's own names say nothing of the photo. Any other may be that of a missing one.
        if not owners and re.fullmatch(r"roi(set|s)?|\d{4,}(-\d+)+", stem):
            owners = by_folder[file.parent] or list(photos)
        if len(owners) == 1:
            pairs[owners[0]].append(file)
        else:
            findings.faults.append(
                f"{file}: cannot tell which photo it belongs to; name it after its photo, "
                f"or run `camrank rate PHOTO --outline {file.name}`"
            )
    return pairs


def read_rois(
    file: Path, photo: Path, frame: RoiFrame | None = None
) -> list[tuple[str, rle.Rle | None, str | None]]:
    """Each region's name, and its outline on the upright photo or else its fault.

    With no `frame`, it is the one that the regions fit.
    """
    regions: list[tuple[str, list[np.ndarray], str | None]] = []
    for name, content in _contents(file):
        try:
            roi = ImagejRoi.frombytes(content)
            name = roi.name or name
            if roi.subtype in _CAPTIONS or name.startswith("Scale Bar"):  # micaToolbox's
                continue
            if roi.roitype in _AREAS:
                regions.append((name, [ring for ring in rings_of(roi) if len(ring) > 2], None))
            else:
                regions.append((name, [], "it is a line or points; draw round the target"))
        except (ValueError, TypeError, IndexError, RuntimeError, struct.error):
            regions.append((name, [], f"{file.name} is damaged there; save it again in ImageJ"))

    height, width, orientation = image_header(photo)
    shown, stored = (height, width), (width, height) if orientation > 4 else (height, width)
    corners = [ring.max(0)[::-1] for _, rings, _ in regions for ring in rings]
    if orientation == 1 or not corners or image_format(photo) == "RAW":  # developed upright
        frame = "shown"
    if frame is None:
        fits = [
            (np.max(corners, 0) <= np.multiply(size, _OVERHANG)).all() for size in (shown, stored)
        ]
        if fits[0] == fits[1]:
            raise CamrankError(
                f"{photo} is turned by its EXIF orientation, and {file.name} may be drawn on it "
                "either way. Pass --roi-frame shown if it was upright, as in ImageJ since 1.53i, "
                "or --roi-frame stored if it was not, as in Fiji"
            )
        frame = "shown" if fits[0] else "stored"
    size, turn = (shown, 1) if frame == "shown" else (stored, orientation)
    return [
        (name, None if fault else rle.encode(upright(_filled(rings, size), turn)), fault)
        for name, rings, fault in regions
    ]


def _filled(rings: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(size, np.uint8)
    for ring in rings:
        if np.abs(ring).max() < 10 * max(size):
            mask ^= rle.decode(coco_mask.frPyObjects([ring.ravel().tolist()], *size)[0])
    return mask


def _mspec_photo(file: Path, by_name: dict[str, list[Path]]) -> list[Path] | None:
    """micaToolbox names ROIs after an .mspec file, which lists the visible photo first."""
    if not (mspec := file.with_suffix(".mspec")).is_file():
        return None
    listed = re.search(r"(?m)^files=([^,\r\n]*)", os.fsdecode(mspec.read_bytes()))
    photo = file.parent / (listed[1].strip() if listed else "")
    return [photo] if photo.is_file() else by_name.get(fold(photo.name), [])


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [m for m in archive.infolist() if Path(m.filename.lower()).match("[!.]*.roi")]


def _contents(file: Path) -> list[tuple[str, bytes]]:
    if file.suffix.lower() == ".roi":
        return [(file.stem, file.read_bytes())]
    try:
        with zipfile.ZipFile(file) as archive:
            members = _members(archive)
            if members and sum(member.file_size for member in members) <= _MOST_BYTES:
                return [(Path(m.filename).stem, archive.read(m)) for m in members]
    except (zipfile.BadZipFile, zlib.error, RuntimeError):
        pass
    raise CamrankError(f"{file} is no set of ROIs, or is over 50 MB; save it from the ROI Manager")
