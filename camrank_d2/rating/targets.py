"""The targets that a user gives to be rated: masks, boxes, a dataset, or ImageJ's ROIs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..datasets.pieces import split_objects
from ..datasets.readers import SourceOptions, read_source
from ..errors import CamrankError
from ..io.dataset import ANNOTATIONS, Sample
from ..io.entries import printable
from ..media.images import image_size, read_mask, require_fit
from ..media.photos import find_photos
from ..structures import rle
from ..utils.findings import Findings
from .rois import RoiFrame, is_roi_file, pair_rois, read_rois, roi_files

Box = tuple[float, ...]  # x0, y0, x1, y1


class Target(NamedTuple):
    """It has an outline, or a box, or else a fault."""

    outline: rle.Rle | None = None
    box: Box | None = None
    name: str = ""  # the user's own
    fault: str | None = None


Targets = np.ndarray | Sequence[Any]


class Outlined(NamedTuple):
    file_name: str
    photo: Path
    targets: list[Target]


def as_targets(given: Targets, shape: tuple[int, ...]) -> list[Target]:
    """From a mask (H, W), a box, or several of either. `shape` is the photo's height and width."""
    if hasattr(given, "cpu"):  # a tensor
        given = given.cpu().numpy()
    if not isinstance(given, np.ndarray | Sequence) or isinstance(given, str):
        given = [given]
    is_box = len(given) > 0 and all(isinstance(x, int | float | np.number) for x in given)
    if isinstance(given, np.ndarray) and given.ndim == 2:
        given = [given] if given.shape == shape or given.shape[1] != 4 else given
    return [_as_target(one, shape) for one in ([given] if is_box else given)]


def _as_target(given: Any, shape: tuple[int, ...]) -> Target:
    if isinstance(given, Target):
        return given
    try:
        if isinstance(given, Image.Image):
            given = given.convert("L")
        values = read_mask(Path(given)) if isinstance(given, str | Path) else np.asarray(given)
    except (CamrankError, ValueError) as error:
        return Target(fault=str(error))
    if values.dtype.kind not in "biuf" or values.shape not in ((4,), shape):
        return Target(
            fault=f"it has shape {values.shape}; give a box x0, y0, x1, y1 or a mask of {shape}"
        )
    if values.ndim == 1:
        x0, y0, x1, y1 = map(float, values)
        return Target(box=(x0, y0, x1, y1))
    top = values.max()
    if values.dtype.kind in "iu" and 1 < top < 128 and (values[values > 0] != top).any():
        return Target(fault="it holds several numbers; give a mask for each, as in labels == 1")
    half = 0.5 if top <= 1 else top / 2
    return Target(rle.encode(values > half))


def read_targets(
    src: Path,
    options: SourceOptions,
    findings: Findings,
    outlines: Sequence[Path] = (),
    boxes: Sequence[Box] = (),
    roi_frame: RoiFrame | None = None,
) -> Iterator[Outlined]:
    """Each photo that has targets. `outlines` and `boxes` are for a `src` that is one photo."""
    if not src.exists():
        raise CamrankError(f"{src}: no such file or folder")
    is_photo = src.is_file() and src.suffix.lower() != ".json" and not is_roi_file(src)
    if outlines or boxes:
        if not is_photo:
            raise CamrankError(f"--box and --outline are for one photo, and {src} is not one")
        targets = [target for file in outlines for target in _from_file(file, src, roi_frame)]
        yield Outlined(printable(src.name), src, targets + [Target(box=box) for box in boxes])
    elif is_photo:
        raise CamrankError(f"say what to rate in {src}: --box X0,Y0,X1,Y1 or --outline FILE")
    elif not (src / ANNOTATIONS).is_file() and (files := roi_files(src)):
        folder = options.images or (src if src.is_dir() else src.parent)
        photos = [photo for _, photo in find_photos([folder])]
        for photo, own in pair_rois(files, photos, findings).items():
            targets = []
            for file in own:
                with findings.collect():
                    targets += _from_file(file, photo, roi_frame)
            yield Outlined(_relative(photo, folder), photo, targets)
    else:
        dataset = read_source(src, options, findings)
        for sample in dataset.samples:
            with findings.collect():
                name = _relative(sample.image, options.images or dataset.root)
                yield Outlined(name, sample.image, _from_sample(sample))


def _relative(photo: Path, folder: Path) -> str:
    inside = photo != folder and photo.is_relative_to(folder)
    return printable(photo.relative_to(folder).as_posix() if inside else photo.name)


def _from_file(file: Path, photo: Path, roi_frame: RoiFrame | None) -> list[Target]:
    if file.suffix.lower() in (".roi", ".zip"):
        regions = read_rois(file, photo, roi_frame)
        return [Target(outline, None, name, fault) for name, outline, fault in regions]
    mask = read_mask(file)
    require_fit(str(file), mask.shape, photo, image_size(photo), resizable=False)
    return _from_mask(mask, file.name)


def _from_mask(mask: np.ndarray, name: str = "") -> list[Target]:
    return [Target(outline, name=name) for outline in split_objects(mask) or [rle.encode(mask)]]


def _from_sample(sample: Sample) -> list[Target]:
    if not sample.annotations:
        mask = sample.mask() if sample.mask_file else None
        return [] if mask is None else _from_mask(mask)
    return [
        Target(
            None if one.box else one.segmentation,
            one.box,
            str(one.extra.get("id", "")),
            one.fault,
        )
        for one in sample.annotations
    ]
