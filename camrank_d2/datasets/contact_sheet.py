"""A page of small pictures with their labels drawn on, to see at a glance that they fit."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from ..errors import CamrankError
from ..io.dataset import Dataset, Sample
from ..media.images import read_photo
from ..structures import rle
from ..structures.prediction import Instance, Prediction
from ..utils.findings import Findings
from ..visualization.drawing import UNRANKED, rank_colours, views

MARK = "camrank contact sheet"  # in the file, so that no other picture is ever overwritten
TILES, COLUMNS = 48, 8
_SIDE, _LINE, _GAP = 200, 18, 6
_GROUND, _TEXT, _FLAGGED = (24, 24, 24), (220, 220, 220), (255, 120, 110)


def contact_sheet(datasets: Sequence[Dataset], findings: Findings) -> Image.Image:
    """Images with a fault or warning first, captioned in red; then an even spread of the rest."""
    said = "\n".join(findings.faults + findings.warnings)
    flagged: list[tuple[Sample, Dataset]] = []
    sound: list[tuple[Sample, Dataset]] = []
    for dataset in datasets:
        for sample in dataset.samples:
            named = any(str(file) in said for file in sample.files)
            (flagged if named else sound).append((sample, dataset))
    flagged = flagged[: max(TILES // 2, TILES - len(sound))]
    spread = np.linspace(0, len(sound) - 1, min(len(sound), TILES - len(flagged))).astype(int)
    chosen = flagged + [sound[index] for index in spread]

    step_x, step_y = _SIDE + _GAP, _SIDE + _LINE + _GAP
    rows = -(-len(chosen) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * step_x + _GAP, rows * step_y + _LINE + 2 * _GAP), _GROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    names = max((dataset.rank_names for dataset in datasets), key=len, default=())
    legend = [*zip(names, rank_colours(len(names)), strict=True), ("unranked or mask", UNRANKED)]
    left = float(_GAP)
    for name, colour in legend:
        pen.text((left, _GAP), name, colour, font)
        left += font.getlength(name) + 3 * _GAP
    for place, (sample, dataset) in enumerate(chosen):
        x, y = _GAP + place % COLUMNS * step_x, _LINE + 2 * _GAP + place // COLUMNS * step_y
        with suppress(CamrankError):  # already among the faults
            tile = _tile(sample, dataset.rank_names)
            sheet.paste(tile, (x, y + _SIDE - tile.height))
        caption = sample.name[-60:]
        while font.getlength(caption) > _SIDE:
            caption = caption[1:]
        pen.text((x, y + _SIDE), caption, _FLAGGED if place < len(flagged) else _TEXT, font)
    return sheet


def save_sheet(sheet: Image.Image, path: Path) -> None:
    """As JPEG or PNG, by the name."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", MARK)
    sheet.save(path, quality=90, comment=MARK, pnginfo=text)


def _tile(sample: Sample, rank_names: tuple[str, ...]) -> Image.Image:
    photo = read_photo(sample.image, at_least=_SIDE)
    mask = sample.mask() if sample.mask_file else None
    fixation = sample.fixation()
    instances = []
    for annotation in sample.annotations or ():
        x, y, width, height = rle.bbox(annotation.segmentation)
        certain = tuple(float(k == annotation.rank) for k in range(1, len(rank_names) + 1))
        box = (x, y, x + width, y + height)
        instances.append(
            Instance(annotation.segmentation, box, 1, certain if any(certain) else None)
        )
    size = (sample.height, sample.width)
    if fixation is not None:
        gaze = Prediction(*size, fixation=fixation / np.float32(255))
        photo = views(photo, gaze, _SIDE)["fixation"]
    elif mask is not None:  # an outline alone would not show which side is the object
        photo = views(photo, Prediction(*size), _SIDE)["photo"]
        inside = np.asarray(Image.fromarray(mask).resize(photo.shape[1::-1]))
        photo = np.where(inside[..., None], photo, photo // 2)
    soft = None if mask is None else mask.astype(np.float32)
    labels = Prediction(*size, mask=soft, instances=tuple(instances), rank_names=rank_names)
    return Image.fromarray(views(photo, labels, _SIDE)["outline"])
