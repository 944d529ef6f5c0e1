"""What a prediction folder says of each input, and the same as JSON."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..structures.prediction import Instance

FOUND, EMPTY, FAILED, SKIPPED = STATUSES = ("found", "empty", "failed", "skipped")
NOT_REACHED = "the run was stopped before this file was finished; add --resume"
Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Entry:
    """One photo, or one frame of a video. What a folder of format 1 lacks keeps its default."""

    name: str  # of its maps and pictures
    image_id: int | str
    file_name: str  # no other entry has it, so it joins the tables
    height: int
    width: int
    outputs: tuple[str, ...]  # those written, among MAPS, "instances" and "rank"
    found: tuple[Instance, ...] = ()  # at or above the score threshold, best first
    candidates: tuple[Instance, ...] = ()
    recurring: tuple[int | None, ...] = ()  # for each of `found`, its group
    sequence: int | None = None
    doubt: float | None = None
    unseen_risk: float | None = None
    at_limit: bool = False
    mask_share: float | None = None  # of the pixels, those that the mask calls object
    mean_uncertainty: float | None = None
    maps_left_out: bool = False
    shown: Json | None = None  # what `pictures` tells the report
    views: tuple[str, ...] = ()  # the parts of a preview of format 1, left to right
    scene: str | None = None  # see `recurring.scene_of`

    source: str = ""  # the file's absolute path
    path: str = ""  # the same from the inputs' common folder
    file_bytes: int | None = None
    fingerprint: str | None = None  # of its image data
    file_hash: str | None = None  # of the whole file, by which format 2 knew it
    stamp: str | None = None  # see `fingerprints.stamp`; only the store keeps it

    taken_at: str | None = None  # by the camera's clock, unless `time_source` is "file"
    time_source: str | None = None  # "exif", "maker_note", "video" or "file"
    utc_offset_h: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    camera: str | None = None

    frame: int | None = None  # counted from 0, over all of the video's frames
    frame_time_s: float | None = None
    frame_rate: float | None = None  # the video's own
    last_of: int | None = None  # on a file's last entry, how many entries the file has

    @property
    def directory(self) -> str:
        """The folder that holds its file."""
        return os.path.dirname(self.source or self.path)  # noqa: PTH120 (a Path is slow)

    @property
    def camera_time(self) -> datetime | None:
        """A file's own time may only say when it was copied."""
        is_known = self.taken_at and self.time_source != "file"
        return datetime.fromisoformat(self.taken_at or "") if is_known else None

    @property
    def status(self) -> str:
        """The model's own verdict: by its objects or, if it has none to give, by its mask."""
        if "instances" in self.outputs:
            return FOUND if self.found else EMPTY
        return SKIPPED if self.mask_share is None else FOUND if self.mask_share else EMPTY

    @property
    def top_score(self) -> float | None:
        """That of the best object or candidate."""
        if "instances" not in self.outputs:
            return None
        return next((best.score for best in (*self.found, *self.candidates)), 0.0)


class Omitted(NamedTuple):
    """An input without a result."""

    source: str
    file_name: str
    status: str  # FAILED or SKIPPED
    reason: str


_PLAIN = {f.name: f.default for f in fields(Entry) if f.name not in ("found", "candidates")}


def names_of(name: str, source: str | Path, frame: int | None = None) -> tuple[str, str]:
    """The `name` and `file_name` of an entry, from the name of its file."""
    ending = "" if frame is None else f"@{frame:06d}"
    file_name = str(PurePosixPath(name).with_name(Path(source).name)) if source else name
    return name + ending, printable(file_name) + ending


def printable(name: str) -> str:
    """Disks hold names of any bytes, and UTF-8 does not."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def in_order(path: str) -> str:
    """A key that sorts paths folder by folder."""
    return path.replace(os.sep, "\0")


def to_json(entry: Entry) -> tuple[Json, list[Json]]:
    """The entry's line of prediction.json, and its COCO results, still without their ids."""
    image = {key: value for key in _PLAIN if (value := getattr(entry, key)) != _PLAIN[key]}
    results = [_result(instance) for instance in (*entry.found, *entry.candidates)]
    image["found"] = [
        {key: result[key] for key in ("score", "rank", "expected_rank")}
        for result in results[: len(entry.found)]
    ]
    return image, results


def from_json(image: Json, results: Iterable[Json]) -> Entry:
    instances, count = tuple(map(_instance, results)), len(image["found"])
    if len(instances) < count:
        raise ValueError(f"the objects of {image['file_name']} are missing")
    values: Json = {k: tuple(v) if isinstance(v, list) else v for k, v in image.items()}
    values |= {"found": instances[:count], "candidates": instances[count:]}
    values.setdefault("path", image["file_name"])
    values.pop("modified_ns", None)  # of format 2
    return Entry(**values)


def _result(instance: Instance) -> Json:
    x0, y0, x1, y1 = map(float, instance.box)
    probs, expected = instance.rank_probs, instance.expected_rank
    result = {
        "score": float(instance.score),
        "rank": instance.rank,
        "expected_rank": expected and float(expected),
        "rank_probs": probs and list(map(float, probs)),
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "segmentation": instance.segmentation,
    }
    if instance.search_time_s is not None:
        interval = instance.search_time_interval_s
        result["search_time_s"] = float(instance.search_time_s)
        result["search_time_interval_s"] = interval and list(map(float, interval))
    return result | ({"risks": [round(r, 5) for r in instance.risks]} if instance.risks else {})


def _instance(result: Json) -> Instance:
    x, y, width, height = result["bbox"]
    probs, interval = result["rank_probs"], result.get("search_time_interval_s")
    return Instance(
        result["segmentation"],
        (x, y, x + width, y + height),
        result["score"],
        probs and tuple(probs),
        result.get("search_time_s"),
        interval and tuple(interval),
        result.get("risks") and tuple(result["risks"]),
    )
