"""The tables of a prediction folder: the model's results, as a person has corrected them."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

from ..io.decisions import REJECTED, Decisions, Judged, judge
from ..io.entries import EMPTY, FAILED, FOUND, NOT_REACHED, SKIPPED, Entry, Json, Omitted, printable
from ..media.videos import is_video
from ..structures import rle
from ..structures.prediction import ModelInfo
from ..utils.folders import atomic_write, require_ours
from ..utils.tables import csv_file
from .journal import in_order
from .megadetector import MegaDetectorWriter

PHOTOS, TABLE, VIDEOS, MEGADETECTOR = (
    "photos.csv",
    "instances.csv",
    "videos.csv",
    "megadetector.json",
)

_FACTS = ("taken_at", "utc_offset_h", "latitude", "longitude", "camera", "frame", "frame_time_s")
_PHOTO_COLUMNS = (
    *(
        "file_name",
        "path",
        "folder",
        "status",
        "objects",
        "top_score",
        "doubt",
        "recurring_objects",
    ),
    *_FACTS,
    *("photo_width", "photo_height", "checked", "labels", "model_status", "note", "full_path"),
    "time_source",
)
_VIDEO_COLUMNS = (
    *("path", "folder", "status", "frames", "frames_found", "most_objects", "top_score"),
    *("first_found_s", "taken_at", "checked", "labels", "note"),
)


@dataclass
class Summary:
    """Of files, so a video counts once."""

    by_folder: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    found: list[str] = field(default_factory=list)  # the sources that hold an animal
    recurring: set[int] = field(default_factory=set)


class _Photo(NamedTuple):
    entry: Entry
    objects: list[Judged]
    checked: bool

    @property
    def kept(self) -> list[Judged]:
        return [found for found in self.objects if found.verdict != REJECTED]

    @property
    def status(self) -> str:
        if not (self.objects or self.checked):
            return self.entry.status
        return FOUND if self.kept else EMPTY

    @property
    def top_score(self) -> float | None:
        if not (self.objects or self.checked):
            return self.entry.top_score
        return max((found.instance.score for found in self.kept), default=0.0)


def write_tables(
    root: Path,
    about: ModelInfo,
    entries: Iterable[Entry],
    omitted: Iterable[Omitted],
    relative: Callable[[str], str],
    has_objects: bool,
) -> Summary:
    """In one pass over `entries`. `relative` gives a source's `path`."""
    require_ours(root, (PHOTOS, VIDEOS, MEGADETECTOR))
    decisions, summary = Decisions(root), Summary()
    with ExitStack() as stack:

        def table(name: str, columns: Sequence[str]) -> Callable[[Json], object]:
            add = stack.enter_context(csv_file(root / name, columns))
            return lambda row: add(map(row.get, columns))

        add_photo, add_video = table(PHOTOS, _PHOTO_COLUMNS), None
        add_object = table(TABLE, _object_columns(about)) if has_objects else lambda row: None
        batch = None
        if has_objects:
            partial = stack.enter_context(atomic_write(root / MEGADETECTOR))
            batch = MegaDetectorWriter(stack.enter_context(partial.open("w")), about)
            stack.callback(batch.close)

        for source, file in _by_file(entries, omitted):
            gap = next((each for each in file if isinstance(each, Omitted)), None)
            photos = [_judged(each, decisions) for each in file if isinstance(each, Entry)]
            path = printable(photos[0].entry.path if photos else relative(source))
            where = {"path": path, "folder": path.rpartition("/")[0] or "."}
            where["full_path"] = printable(source)
            for photo in photos:
                add_photo(where | _photo_row(photo))
                for row in _object_rows(photo, about):
                    add_object(row)
                summary.recurring.update(filter(None, photo.entry.recurring))
            if gap:
                add_photo(where | gap._asdict() | {"note": printable(gap.reason)})
            statuses = [photo.status for photo in photos]
            # One frame shows that a clip holds an animal; only all of them show that it is empty.
            status = FOUND if FOUND in statuses else gap.status if gap else statuses[0]
            summary.by_folder[where["folder"]][status] += 1
            if status == FOUND:
                summary.found.append(source)
            if is_video(source):
                add_video = add_video or table(VIDEOS, _VIDEO_COLUMNS)
                note = gap and printable(gap.reason)
                add_video(where | _video_row(photos) | {"status": status, "note": note})
            if batch and status in (FOUND, EMPTY):
                batch.add(path, _detections(batch, photos))
            elif batch and gap and (status == FAILED or gap.reason == NOT_REACHED):
                batch.add(path, {"failure": printable(gap.reason), "detections": None})
    return summary


def _by_file(
    entries: Iterable[Entry], omitted: Iterable[Omitted]
) -> Iterator[tuple[str, list[Entry | Omitted]]]:
    def order(each: Entry | Omitted) -> str:
        return in_order(each.source)

    def file(each: Entry | Omitted) -> tuple[str, str]:
        return each.source, "" if is_video(each.source) else each.file_name

    others: list[Entry | Omitted] = sorted(omitted, key=order)
    merged = heapq.merge(entries, others, key=order)
    return ((source, list(group)) for (source, _), group in groupby(merged, file))


def _judged(entry: Entry, decisions: Decisions) -> _Photo:
    decision = decisions.of(entry)
    return _Photo(entry, judge(entry.found, decision), bool(decision and decision.checked))


def _photo_row(photo: _Photo) -> Json:
    entry, status = photo.entry, photo.status
    groups = zip(entry.recurring, photo.objects, strict=False)
    row = {key: getattr(entry, key) for key in ("file_name", "time_source", *_FACTS)}
    row |= {"status": status, "model_status": entry.status, "doubt": _round(entry.doubt)}
    row |= {"photo_width": entry.width, "photo_height": entry.height}
    row |= {"checked": _logical(photo.checked), "labels": _labels([photo])}
    if "instances" in entry.outputs or photo.checked:
        row |= {"objects": len(photo.kept), "top_score": _round(photo.top_score)}
        row["recurring_objects"] = sum(bool(n) and each.verdict != REJECTED for n, each in groups)
    elif status == SKIPPED:
        row["note"] = "neither objects nor a mask were predicted"
    return row


def _object_columns(about: ModelInfo) -> list[str]:
    return [
        *("file_name", "instance", "score", "rank", "rank_name", "expected_rank"),
        *(f"p_rank_{rank}" for rank in range(1, len(about.rank_names) + 1)),
        *("x", "y", "width", "height", "area_px"),
        *("search_time_s", "search_time_low_s", "search_time_high_s"),
        *("recurring", "review", "label"),
    ]


def _object_rows(photo: _Photo, about: ModelInfo) -> Iterator[Json]:
    groups = zip_longest(photo.objects, photo.entry.recurring)
    for number, ((found, verdict, label), group) in enumerate(groups, 1):
        x0, y0, x1, y1 = map(float, found.box)
        box = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0}
        low, high = found.search_time_interval_s or (None, None)
        times = {"s": found.search_time_s, "low_s": low, "high_s": high}
        row = {"file_name": photo.entry.file_name, "instance": number, "score": _round(found.score)}
        if (rank := found.rank) and (probs := found.rank_probs):
            row |= {"rank": rank, "rank_name": about.rank_names[rank - 1]}
            row["expected_rank"] = _round(found.expected_rank, 3)
            row |= {f"p_rank_{n}": _round(prob) for n, prob in enumerate(probs, 1)}
        row |= {key: round(side, 1) for key, side in box.items()}
        row |= {f"search_time_{key}": _round(time, 2) for key, time in times.items()}
        row |= {"area_px": rle.area(found.segmentation), "recurring": group}
        yield row | {"review": verdict, "label": label}


def _video_row(frames: list[_Photo]) -> Json:
    if not frames:
        return {"frames": 0}
    found = [frame for frame in frames if frame.status == FOUND]
    scores = [frame.top_score for frame in frames if frame.top_score is not None]
    return {
        "frames": len(frames),
        "frames_found": len(found),
        "most_objects": max(len(frame.kept) for frame in frames) if scores else None,
        "top_score": _round(max(scores, default=None)),
        "first_found_s": found[0].entry.frame_time_s if found else None,
        "taken_at": frames[0].entry.taken_at,
        "checked": _logical(all(frame.checked for frame in frames)),
        "labels": _labels(frames),
    }


def _detections(batch: MegaDetectorWriter, photos: list[_Photo]) -> Json:
    record: Json = {"detections": [], "checked": all(photo.checked for photo in photos)}
    for photo in photos:
        record["detections"] += batch.detections(photo.entry, photo.kept, photo.checked)
    if rate := photos[0].entry.frame_rate:
        record |= {"frame_rate": rate, "frames_processed": [photo.entry.frame for photo in photos]}
    return record


def _labels(photos: list[_Photo]) -> str:
    return "; ".join(sorted({found.label for photo in photos for found in photo.kept} - {""}))


def _logical(value: bool) -> str:
    """As both Excel and R spell it."""
    return str(value).upper()


def _round(value: float | None, places: int = 4) -> float | None:
    return None if value is None else round(float(value), places)
