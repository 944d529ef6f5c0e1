"""The tables of a prediction folder: the model's results, as a person has corrected them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from ..io.decisions import REJECTED, key_of
from ..io.entries import EMPTY, FAILED, FOUND, NOT_REACHED, SKIPPED, Json, printable
from ..io.predictions import INSTANCES, PredictionFolder
from ..structures import rle
from ..structures.prediction import ModelInfo
from ..utils.folders import atomic_write
from ..utils.tables import csv_file
from .megadetector import MegaDetectorWriter
from .photos import Photo, files_of
from .store import Store

TABLES = ("photos.csv", "instances.csv", "videos.csv", "megadetector.json")
PHOTOS, TABLE, VIDEOS, MEGADETECTOR = TABLES

_FACTS = ("taken_at", "utc_offset_h", "latitude", "longitude", "camera", "frame", "frame_time_s")
_LATER = ("time_source", "sequence", "fingerprint")
_PHOTO_COLUMNS = (
    *("file_name", "path", "folder", "status", "objects", "top_score", "doubt"),
    *("recurring_objects", *_FACTS, "photo_width", "photo_height", "checked", "labels"),
    *("model_status", "note", "full_path", *_LATER),
)
_VIDEO_COLUMNS = (
    *("path", "folder", "status", "frames", "frames_found", "most_objects", "top_score"),
    *("first_found_s", "taken_at", "checked", "labels", "note", "sequence"),
)


@dataclass
class Summary:
    """Of files, so a video counts once."""

    by_folder: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    found: dict[str, str] = field(default_factory=dict)  # sources with an animal, and their keys
    recurring: set[int] = field(default_factory=set)


def write_tables(folder: PredictionFolder, store: Store | None = None) -> Summary:
    """The CSV files and megadetector.json. With a `store`, tables that were edited are kept."""
    partials = {name: folder.root / f".{name}.partial" for name in TABLES}
    try:
        summary = _write(folder, partials)
        for name, partial in partials.items():
            if store and partial.exists():
                store.export(name, partial)
            elif partial.exists():
                partial.replace(folder.root / name)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
    return summary


def _write(folder: PredictionFolder, paths: dict[str, Path]) -> Summary:
    about, summary = folder.about, Summary()
    with ExitStack() as stack:

        def table(name: str, columns: Sequence[str]) -> Callable[[Json], object]:
            add = stack.enter_context(csv_file(paths[name], columns))
            return lambda row: add(map(row.get, columns))

        add_photo, add_video, batch = table(PHOTOS, _PHOTO_COLUMNS), None, None
        if (folder.root / INSTANCES).is_file():
            add_object = table(TABLE, _object_columns(about))
            partial = stack.enter_context(atomic_write(paths[MEGADETECTOR]))
            batch = MegaDetectorWriter(stack.enter_context(partial.open("w")), about)
            stack.callback(batch.close)

        for file in files_of(folder):
            source, photos, gap, status = file.source, file.photos, file.gap, file.status
            path = printable(file.path)
            where = {"path": path, "folder": path.rpartition("/")[0] or "."}
            where["full_path"] = printable(source)
            for photo in photos:
                add_photo(where | _photo_row(photo))
                for row in _object_rows(photo, about) if batch else ():
                    add_object(row)
                summary.recurring.update(filter(None, photo.entry.recurring))
            if gap:
                add_photo(where | gap._asdict() | {"note": printable(gap.reason)})
            summary.by_folder[where["folder"]][status] += 1
            if status == FOUND:
                entry = photos[0].entry
                summary.found[source] = key_of(entry).removesuffix(f"@{entry.frame}")
            if file.is_video:
                add_video = add_video or table(VIDEOS, _VIDEO_COLUMNS)
                note = gap and printable(gap.reason)
                add_video(where | _video_row(photos) | {"status": status, "note": note})
            if batch and status in (FOUND, EMPTY):
                batch.add_read(path, photos)
            elif batch and gap and (status == FAILED or gap.reason == NOT_REACHED):
                batch.add_failed(path, gap.reason)
    return summary


def _photo_row(photo: Photo) -> Json:
    entry, status = photo.entry, photo.status
    groups = zip(entry.recurring, photo.objects, strict=False)
    row = {key: getattr(entry, key) for key in ("file_name", *_FACTS, *_LATER)}
    row |= {"status": status, "model_status": entry.status, "doubt": _round(entry.doubt)}
    row |= {"photo_width": entry.width, "photo_height": entry.height}
    row |= {"checked": _logical(photo.checked), "labels": _labels([photo])}
    if "instances" in entry.outputs or photo.checked:
        row |= {"objects": len(photo.kept), "top_score": _round(photo.top_score)}
        row["recurring_objects"] = sum(bool(n) and each.verdict != REJECTED for n, each in groups)
    elif status == SKIPPED:
        row["note"] = "neither objects nor a mask were predicted"
    if entry.at_limit:
        row["note"] = "it reached TEST.DETECTIONS_PER_IMAGE, and may hold more animals"
    return row


def _object_columns(about: ModelInfo) -> list[str]:
    return [
        *("file_name", "instance", "score", "rank", "rank_name", "expected_rank"),
        *(f"p_rank_{rank}" for rank in range(1, len(about.rank_names) + 1)),
        *("x", "y", "width", "height", "area_px"),
        *("search_time_s", "search_time_low_s", "search_time_high_s"),
        *("recurring", "review", "label", "guessed", "sequence"),
    ]


def _object_rows(photo: Photo, about: ModelInfo) -> Iterator[Json]:
    groups = zip_longest(photo.objects, photo.entry.recurring)
    for number, ((found, verdict, label, guessed, _), group) in enumerate(groups, 1):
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
        row |= {"review": verdict, "label": label, "guessed": _logical(guessed)}
        yield row | {"sequence": photo.entry.sequence}


def _video_row(frames: list[Photo]) -> Json:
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
        "sequence": frames[0].entry.sequence,
    }


def _labels(photos: list[Photo]) -> str:
    return "; ".join(sorted({found.label for photo in photos for found in photo.kept} - {""}))


def _logical(value: bool) -> str:
    """As both Excel and R spell it."""
    return str(value).upper()


def _round(value: float | None, places: int = 4) -> float | None:
    return None if value is None else round(float(value), places)
