"""Each photo's result, on the disk as soon as it is known, so that a run can be taken up again.

A line holds three JSON values between tabs: the photo's files, its entry and its COCO results. It
is written before the files, and each of those appears whole or not at all. So the lines name every
file that is ours, and a photo is finished when all of its files are there. Each process has a
journal file of its own, because appending to one is not safe on a network disk.
"""

import json
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from ..io.entries import Entry, Json, from_json, to_json
from ..utils.folders import JOURNAL, atomic_write, not_ours


class Line(NamedTuple):
    files: list[str]
    image: Json
    results: bytes  # parsed only when they are needed

    def encode(self) -> bytes:
        return f"{json.dumps(self.files)}\t{json.dumps(self.image)}\t".encode() + self.results

    @classmethod
    def decode(cls, text: bytes) -> "Line":
        files, image, results = text.split(b"\t")
        if not results.endswith(b"\n"):
            raise ValueError("cut short")
        return cls(json.loads(files), json.loads(image), results)


class Journal:
    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / JOURNAL
        self._file = self._new_file()
        self._turn = threading.Lock()
        self.bytes_written = 0

    def add(self, entry: Entry, files: Mapping[str, bytes]) -> None:
        """Keep an entry, and write its files. Any thread may."""
        for name in files:
            if os.path.lexists(self.root / name):
                raise not_ours(self.root / name)
        image, results = to_json(entry)
        line = Line(list(files), image, json.dumps(results).encode() + b"\n").encode()
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._turn:
            try:
                with self._file.open("ab") as journal:
                    journal.write(line)
                    journal.flush()
                    os.fsync(journal.fileno())
                # The line's content goes into the tables too.
                self.bytes_written += 2 * len(line) + sum(map(len, files.values()))
            except OSError:
                self._file = self._new_file()  # nothing may follow half a line
                raise
        partial = self._new_file().with_suffix(".partial")
        try:
            for name, content in files.items():
                partial.write_bytes(content)
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(self.root / name)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def __iter__(self) -> Iterator[Line]:
        return (line for line, _, _ in self._lines())

    def has(self, name: str) -> bool:
        """Whether a file is there. A power cut can leave one empty."""
        try:
            return os.stat(f"{self.root}/{name}").st_size > 0  # noqa: PTH116 (it is called often)
        except OSError:
            return False

    def replace(self, lines: Iterable[Line]) -> None:
        earlier = list(self.folder.glob("*.jsonl"))
        with atomic_write(self._new_file()) as path, path.open("wb") as journal:
            journal.writelines(line.encode() for line in lines)
        for file in earlier:
            file.unlink()

    def finished(self) -> "Finished":
        places = [
            (in_order(line.image["source"]), line.image.get("frame", 0), file, offset)
            for line, file, offset in self._lines()
            if all(map(self.has, line.files))
        ]
        places.sort()
        return Finished(places)

    def _new_file(self) -> Path:
        return self.folder / f"{uuid.uuid4().hex[:12]}.jsonl"

    def _lines(self) -> Iterator[tuple[Line, Path, int]]:
        for file in sorted(self.folder.glob("*.jsonl")):
            with file.open("rb") as journal:
                offset = 0
                for text in journal:
                    line = None
                    with suppress(ValueError):  # cut short, so none of its files was written
                        line = Line.decode(text)
                    if line:
                        yield line, file, offset
                    offset += len(text)


class Finished:
    """The finished entries in the order of their files, read from the disk for each pass."""

    def __init__(self, places: list[tuple[str, int, Path, int]]) -> None:
        self._places = places

    def __iter__(self) -> Iterator[Entry]:
        with ExitStack() as stack:
            files = {place[2] for place in self._places}
            journals = {file: stack.enter_context(file.open("rb")) for file in files}
            for number, (_, _, file, offset) in enumerate(self._places, 1):
                journals[file].seek(offset)
                _, image, results = Line.decode(journals[file].readline())
                if image["image_id"] == "":
                    image["image_id"] = number
                yield from_json(image, json.loads(results))


def in_order(path: str) -> str:
    """A key that sorts paths folder by folder."""
    return path.replace(os.sep, "\0")
