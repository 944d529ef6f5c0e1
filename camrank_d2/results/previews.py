"""What the report shows of a photo: a clean preview, its maps as layers, and outlines as paths."""

import uuid
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..io.coco import unpack_runs
from ..media.images import read_photo
from ..structures import rle
from ..structures.prediction import Instance, Prediction, to_bytes
from ..visualization.drawing import RAMPS, resize, shrink

PREVIEWS = "preview"
LAYERS = "layers"
LEAST_SCORE = 0.1  # the report's slider goes down to this
DOUBTFUL = 0.3  # an empty photo with this doubt is likely to be looked into
_FOUND_SIDE, _EMPTY_SIDE, _MAP_SIDE = 2048, 960, 384
_EMPTY_BYTES = 72_000  # most photos of a survey are empty, so these decide its size
_LEVELS = 24  # of each layer's colours
_CELLS, _CANDIDATE_CELLS = 192, 64  # along an object, when it is traced
_MOST_PIECES = 24


def pictures(
    photo: np.ndarray, outputs: Prediction
) -> tuple[dict[tuple[str, str], bytes], dict[str, Any]]:
    """A photo's files by (folder, suffix), and what the report must be told with them.

    `photo` is (h, w, 3) uint8 RGB. It and the maps may be at any scale.
    """
    maps = {
        kind: to_bytes(shrink(values, _MAP_SIDE))
        for kind in ("mask", *RAMPS)
        if (values := getattr(outputs, kind)) is not None
    }
    outlines = [outline(found) for found in outputs.instances or ()]
    outlines += [outline(found, _CANDIDATE_CELLS) for found in shown_candidates(outputs.candidates)]
    shown: dict[str, Any] = {"outlines": outlines}
    if (mask := maps.pop("mask", None)) is not None:
        step = (outputs.width / mask.shape[1], outputs.height / mask.shape[0])
        shown["mask"] = _path(mask > 127, (0, 0), step)
    files = {}
    if maps:
        files[LAYERS, ".png"], shown["layers"] = _layers(maps), list(maps)
    is_marked = outlines or (outputs.instances is None and shown.get("mask"))
    if is_marked or (outputs.doubt or 0) >= DOUBTFUL:
        preview = jpeg(shrink(photo, _FOUND_SIDE), 80)
    else:
        preview = _small_jpeg(photo, _EMPTY_BYTES - sum(map(len, files.values())))
    return {(PREVIEWS, ".jpg"): preview} | files, shown


def picture_names(image: Mapping[str, Any]) -> list[str]:
    """The files of an entry, from its line of prediction.json."""
    kinds = [kind for kind in image["outputs"] if kind != "instances"]
    kinds += [LAYERS] if "layers" in image.get("shown", ()) else []
    return [f"{PREVIEWS}/{image['name']}.jpg", *(f"{kind}/{image['name']}.png" for kind in kinds)]


def write_pictures(root: Path, files: Mapping[str, bytes]) -> None:
    """Each appears whole or not at all."""
    partial = root / f".{uuid.uuid4().hex[:12]}.partial"
    try:
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(root / name)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


def preview_photo(root: Path, name: str, views: Sequence[str] | None) -> np.ndarray:
    """(h, w, 3) uint8 RGB. A preview of format 1 has other `views` beside the photo."""
    preview = read_photo(root / PREVIEWS / f"{name}.jpg")
    return preview[:, : preview.shape[1] // max(len(views or ()), 1)]


def shown_candidates(candidates: Sequence[Instance]) -> list[Instance]:
    """Those that the report's slider can bring up."""
    return [found for found in candidates if found.score >= LEAST_SCORE]


def outline(instance: Instance, cells: int = _CELLS) -> str:
    """An SVG path in the photo's pixels. The runs are sampled, so a huge photo costs no more."""
    x, y, width, height = map(int, rle.bbox(instance.segmentation))
    if not width:
        return ""
    step = -(-max(width, height) // cells)
    columns = np.arange(x + min(step, width) // 2, x + width, step)
    rows = np.arange(y + min(step, height) // 2, y + height, step)
    ends = unpack_runs(instance.segmentation["counts"]).cumsum()
    places = columns[:, None] * instance.segmentation["size"][0] + rows
    return _path((np.searchsorted(ends, places, side="right") % 2).T, (x, y), (step, step))


def _path(region: np.ndarray, origin: tuple[float, float], step: tuple[float, float]) -> str:
    """The largest pieces and holes of an (h, w) grid, whose cells are `step` pixels in size."""
    # Doubled, so that the line runs near the cells' edges and a single cell has an inside.
    doubled = region.astype(np.uint8).repeat(2, 0).repeat(2, 1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    path = ""
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:_MOST_PIECES]:
        corners = cv2.approxPolyDP(contour, 1.6, True)
        corners = (corners if len(corners) > 2 else contour)[:, 0]
        points = np.rint(origin + (corners + 0.5) * step / 2).astype(int)
        moves = " ".join(map(str, np.diff(points, axis=0).ravel().tolist()))
        path += f"M{points[0, 0]} {points[0, 1]}l{moves.replace(' -', '-')}z"
    return path


def _layers(maps: dict[str, np.ndarray]) -> bytes:
    """(h, w) uint8 maps side by side, as a PNG whose palette holds their colours and opacity."""
    size = next(iter(maps.values())).shape[::-1]
    parts = [
        cv2.convertScaleAbs(resize(values, size), alpha=(_LEVELS - 1) / 255) + place * _LEVELS
        for place, values in enumerate(maps.values())
    ]
    image, file = Image.fromarray(np.hstack(parts)), BytesIO()
    image.putpalette(b"".join(RAMPS[kind].palette(_LEVELS).tobytes() for kind in maps), "RGBA")
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def jpeg(photo: np.ndarray, quality: int) -> bytes:
    file = BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=quality)
    return file.getvalue()


def _small_jpeg(photo: np.ndarray, most_bytes: int) -> bytes:
    photo = shrink(photo, _EMPTY_SIDE)
    while len(encoded := jpeg(photo, 65)) > most_bytes and max(photo.shape) > _MAP_SIDE:
        share = 0.95 * (max(most_bytes, 0) / len(encoded)) ** 0.5
        photo = shrink(photo, max(int(share * max(photo.shape)), _MAP_SIDE))
    return encoded
