"""A photo's result, as a person has corrected it."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ..io.decisions import ACCEPTED, ADDED, REJECTED, Decisions, Judged, judge
from ..io.entries import EMPTY, FOUND, Entry, Omitted, in_order
from ..io.predictions import PredictionFolder
from ..media.videos import is_video


class Photo(NamedTuple):
    entry: Entry
    objects: list[Judged]  # the model's in their order, then those that a person kept or added
    weak: list[Judged]  # candidates that nobody has ruled out
    checked: bool

    @classmethod
    def of(cls, entry: Entry, decisions: Decisions) -> "Photo":
        decision, count = decisions.of(entry), len(entry.found)
        checked = bool(decision and decision.checked)
        rows = judge(entry.found, decision, entry.candidates)
        kept = [found for found in rows[count:] if found.verdict in (ACCEPTED, ADDED)]
        weak = [found for found in rows[count:] if not (found.verdict or checked)]
        return cls(entry, rows[:count] + kept, weak, checked)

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


class File(NamedTuple):
    source: str
    path: str  # from the inputs' common folder
    photos: list[Photo]  # one, or the frames of a video
    gap: Omitted | None  # why it was not read, or not to its end

    @property
    def is_video(self) -> bool:
        return self.photos[0].entry.frame is not None if self.photos else is_video(self.source)

    @property
    def status(self) -> str:
        """One frame shows that a clip holds an animal; only all of them show that it is empty."""
        statuses = [photo.status for photo in self.photos]
        return FOUND if FOUND in statuses else self.gap.status if self.gap else statuses[0]


def files_of(folder: PredictionFolder) -> Iterator[File]:
    """Every input, with the decisions made so far."""

    def order(each: Entry | Omitted) -> str:
        return in_order(each.source)

    def file(each: Entry | Omitted) -> tuple[str, str]:
        has_frames = each.frame is not None if isinstance(each, Entry) else is_video(each.source)
        return each.source, "" if has_frames else each.file_name

    decisions = Decisions(folder.root)
    others: list[Entry | Omitted] = sorted(folder.omitted, key=order)
    for (source, _), group in groupby(heapq.merge(folder, others, key=order), file):
        parts = list(group)
        photos = [Photo.of(each, decisions) for each in parts if isinstance(each, Entry)]
        gap = next((each for each in parts if isinstance(each, Omitted)), None)
        yield File(source, photos[0].entry.path if photos else folder.relative(source), photos, gap)
