"""ImageJ's regions of interest, as .roi files and as the ROI Manager's RoiSet.zip."""

import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask
from roifile import ROI_TYPE, ImagejRoi

from ..errors import CamrankError
from ..media.images import image_header, upright
from ..media.photos import fold
from ..structures import rle
from ..utils.findings import Findings

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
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
    """Each photo's files: named after it, in a folder named after it, or alone with it."""
    by_name, by_folder = defaultdict(list), defaultdict(list)
    for photo in photos:
        by_folder[photo.parent].append(photo)
        for name in {fold(photo.stem), fold(photo.name)}:
            by_name[name].append(photo)
    pairs: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        stem, folder = fold(file.stem), fold(file.absolute().parent.name)
        names = (stem, _AFFIXES.sub("", stem), _AFFIXES.sub("", folder))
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


def read_rois(file: Path, photo: Path) -> list[tuple[str, rle.Rle | None, str | None]]:
    """Each region's name, and its outline on the upright photo or else its fault."""
    height, width, orientation = image_header(photo)
    stored = (width, height) if orientation > 4 else (height, width)  # ImageJ ignores EXIF
    regions: list[tuple[str, rle.Rle | None, str | None]] = []
    for stem, content in _contents(file):
        try:
            roi = ImagejRoi.frombytes(content)
            name, rings = roi.name or stem, _rings(roi)
        except (ValueError, TypeError, IndexError, RuntimeError, struct.error):
            regions.append((stem, None, f"{file.name} is damaged there; save it again in ImageJ"))
            continue
        if roi.roitype not in _AREAS:
            if not name.startswith("Scale Bar"):  # micaToolbox keeps one beside the targets
                regions.append((name, None, "it is a line or points; draw round the target"))
            continue
        mask = np.zeros(stored, bool)
        for ring in rings:  # a ring inside another is a hole
            if len(ring) > 2 and np.abs(ring).max() < 10 * max(stored):
                mask ^= rle.decode(coco_mask.frPyObjects([ring.ravel().tolist()], *stored)[0])
        regions.append((name, rle.encode(upright(mask.view(np.uint8), orientation)), None))
    return regions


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


def _rings(roi: ImagejRoi) -> list[np.ndarray]:
    """Closed (N, 2) x, y paths, along the pixels' edges."""
    if roi.roitype != ROI_TYPE.OVAL or roi.composite:
        return [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    corner, size = (roi.left, roi.top), (roi.right - roi.left, roi.bottom - roi.top)
    turn = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return [corner + (1 + np.c_[np.cos(turn), np.sin(turn)]) / 2 * size]
