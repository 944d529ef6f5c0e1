"""The values inside a COCO file, checked: labelling tools and scripts write them loosely."""

import json
import math
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..structures import rle

Entry = dict[str, Any]

_NO_FILE_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]|^.{4097}", re.DOTALL)
_LONGEST_OUTLINE = 2_000_000  # pycocotools takes 80 bytes for each pixel of it


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise CamrankError(f"{path} is not valid JSON: {error}") from error


def entries(coco: Entry, key: str) -> list[Entry]:
    found = coco.get(key) or []
    if not isinstance(found, list) or not all(isinstance(entry, dict) for entry in found):
        raise CamrankError(f'"{key}" must be a list of objects')
    return found


def identifier(entry: Entry, key: str) -> int | str:
    """An id, with 7, 7.0 and "7" the same."""
    value = entry.get(key)
    if isinstance(value, str) and not value.strip().isdecimal():
        return value
    return whole(entry, key, 0, 2**63)


def number(value: Any, key: str) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(parsed := float(value)):
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    raise CamrankError(f'"{key}" must be a number, not {_shown(value)}')


def whole(entry: Entry, key: str, low: int, high: int) -> int:
    if key not in entry:
        raise CamrankError(f'"{key}" is missing')
    value = entry[key]
    parsed = value if type(value) is int else number(value, key)
    if parsed != int(parsed) or not low <= parsed <= high:
        raise CamrankError(f'"{key}" must be a whole number in {low}..{high}, not {_shown(value)}')
    return int(parsed)


def flag(entry: Entry, key: str, default: bool) -> bool:
    value = entry.get(key)
    if value is None:
        return default
    word = str(value).strip().lower()
    if word not in ("true", "1", "1.0", "false", "0", "0.0"):
        raise CamrankError(f'"{key}" must be true or false, not {_shown(value)}')
    return word in ("true", "1", "1.0")


def text(entry: Entry, key: str) -> str:
    """A name as it would be typed: no control characters, and single plain spaces."""
    words = unicodedata.normalize("NFC", str(entry.get(key) or "")).split()
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "", " ".join(words)).strip()


def file_name(entry: Entry, key: str) -> Path:
    value = entry.get(key)
    if not isinstance(value, str) or not value.strip(" ./\\") or _NO_FILE_NAME.search(value):
        raise CamrankError(f'"{key}" must be a file name, not {_shown(value)}')
    return Path(value.replace("\\", "/"))


def points(value: Any, key: str) -> np.ndarray:
    """(N, 2) x, y, from pairs or from a flat list."""
    try:
        found = np.asarray(value, float)
        if found.ndim and found.shape[1:] in ((), (2,)) and np.isfinite(found).all():
            return found.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        pass
    raise CamrankError(f'"{key}" must hold x, y pairs of numbers, not {_shown(value)}')


def box(value: Any, key: str = "bbox") -> tuple[float, ...]:
    """COCO's x, y, width, height as x0, y0, x1, y1."""
    pairs = points(value, key)
    if len(pairs) != 2 or pairs[1].min() <= 0:
        raise CamrankError(f'"{key}" must be x, y, width and height, not {_shown(value)}')
    return tuple(pairs.cumsum(0).ravel().tolist())


def segmentation(value: Any, height: int, width: int) -> rle.Rle:
    """Polygons, plain RLE or compressed RLE, as compressed RLE."""
    if not value:
        raise CamrankError(
            'it has no "segmentation"; a box is not enough, export the outlines '
            "or convert it with --outline-boxes base"
        )
    if isinstance(value, list):
        encoded = _from_polygons(value if isinstance(value[0], list) else [value], height, width)
    elif isinstance(value, dict):
        encoded = _from_runs(value, height, width)
    else:
        raise CamrankError(f'"segmentation" must be polygons or RLE, not {_shown(value)}')
    return {"size": [height, width], "counts": encoded["counts"].decode("ascii")}


def _from_polygons(polygons: list[Any], height: int, width: int) -> Entry:
    rings = [points(polygon, "segmentation") for polygon in polygons]
    rings = [ring for ring in rings if len(ring) >= 3]  # pycocotools takes two points for a box
    if not rings:
        return coco_mask.frPyObjects(
            {"size": [height, width], "counts": [height * width]}, height, width
        )
    corners = np.concatenate(rings)
    if np.abs(corners).max() > 2 * max(height, width):
        raise CamrankError(f"its polygon lies far outside the {width}x{height} image")
    length = sum(np.abs(ring - np.roll(ring, 1, 0)).max(1).sum() for ring in rings)
    if length > _LONGEST_OUTLINE:
        raise CamrankError(
            f"its outline is over {_LONGEST_OUTLINE:,} pixels long; export it as RLE"
        )
    if 0 < corners.max() <= 1 < min(height, width):
        raise CamrankError("its polygon is in fractions of the image; COCO needs pixels")
    return coco_mask.merge(
        coco_mask.frPyObjects([r.ravel().tolist() for r in rings], height, width)
    )


def _from_runs(value: Entry, height: int, width: int) -> Entry:
    size = points(value.get("size"), "size").ravel().tolist()
    if size != [height, width]:
        raise CamrankError(
            f"its RLE size is {_shown(value.get('size'))}, but the image's is [{height}, {width}]"
        )
    counts = value.get("counts")
    try:
        runs = unpack_runs(counts) if isinstance(counts, str) else np.asarray(counts, np.int64)
        # pycocotools trusts the runs, and decodes a short list to whatever was in memory.
        sound = runs.ndim == 1 and 0 <= runs.min() <= runs.max() <= runs.sum() == height * width
    except (TypeError, ValueError, IndexError, OverflowError):
        sound = False
    if not sound:
        raise CamrankError(f'its RLE "counts" are damaged: they do not cover {width}x{height}')
    if isinstance(counts, str):
        return {"counts": counts.encode("ascii")}
    return coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)


def unpack_runs(counts: str) -> np.ndarray:
    """Compressed RLE's runs: five bits a character, each run relative to the one two before."""
    codes = np.frombuffer(counts.encode("ascii"), np.uint8).astype(np.int64) - 48
    if codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError(counts)
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes & 31) << 5 * places, starts)
    runs -= (codes[ends] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def _without_repeats(pairs: list[tuple[str, Any]]) -> Entry:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f'the key "{key}" stands twice in one object')
    return entry


def _shown(value: Any) -> str:
    written = json.dumps(value, ensure_ascii=False)
    return written if len(written) <= 40 else f"{written[:40]}..."
