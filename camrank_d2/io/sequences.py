"""Sequences: the frames that one camera took of one visit."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from .entries import Entry

SEQUENCE_GAP_S = 60.0


class Sequences:
    """A file joins the one before it from the same folder and camera, if it follows within the gap.

    A video is never divided. A file without a camera's time is a sequence of its own.
    """

    def __init__(self) -> None:
        self._files: list[int] = []  # for each entry
        self._spans: dict[int, tuple[str, datetime, datetime]] = {}  # camera, first and last time

    def noting(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        file, source = -1, None
        for entry in entries:
            file += entry.frame is None or entry.source != source
            source = entry.source
            self._files.append(file)
            if time := entry.camera_time:
                first = self._spans[file][1] if file in self._spans else time
                self._spans[file] = f"{entry.directory}\0{entry.camera}", first, time
            yield entry

    def numbers(self, gap_s: float = SEQUENCE_GAP_S) -> list[int]:
        """For each entry that was noted, its sequence, from 1."""
        leaders: dict[int, int] = {}
        leader, last_camera, end = 0, None, datetime.min
        for file, (camera, first, last) in sorted(self._spans.items(), key=lambda item: item[1]):
            if camera != last_camera or first - end > timedelta(seconds=gap_s):
                leader, last_camera, end = file, camera, last
            leaders[file], end = leader, max(end, last)
        numbers: dict[int, int] = {}
        return [numbers.setdefault(leaders.get(f, f), len(numbers) + 1) for f in self._files]
