"""A survey's state, in one SQLite file. Only the process that holds the folder's lock opens it.

An entry's row is committed before its pictures are written, and each of those appears whole or not
at all. So the rows name every file that is ours, and an entry is finished once its files are there.
"""

import errno
import json
import os
import sqlite3
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import CamrankError
from ..io.entries import Entry, Json, from_json, in_order, to_json
from ..media.fingerprints import file_hash
from ..utils.folders import STORE, not_ours, remove
from .previews import picture_names, write_pictures

_VERSION = 1
# With an exclusive lock, the write-ahead log needs no shared memory, so network disks work.
_OPEN = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY,
    place BLOB,        -- sorts the entries as their files are sorted
    frame INTEGER,
    image TEXT,        -- its line of prediction.json
    results TEXT,      -- its lines of instances.json
    moving_from TEXT   -- the name that its pictures may still have
);
CREATE INDEX IF NOT EXISTS in_order ON entries (place, frame);
"""


class Store:
    """Any thread may use it. Going through it gives the entries in the order of their files."""

    def __init__(self, root: Path) -> None:
        self.root, self._turn = root, threading.RLock()
        root.mkdir(parents=True, exist_ok=True)
        with _naming_faults(root / STORE):
            self._db = sqlite3.connect(root / STORE, check_same_thread=False)
            self._db.executescript(_OPEN)
        if (version := self.note("version")) is None:
            self.set_note("version", _VERSION)
        elif version != _VERSION:
            raise CamrankError(f"{root} is from a newer camrank_d2; upgrade it")
        self._move_pictures()

    def close(self) -> None:
        self._db.close()

    def note(self, key: str) -> Any:
        rows = list(self._select("SELECT value FROM notes WHERE key = ?", key))
        return json.loads(rows[0][0]) if rows else None

    def set_note(self, key: str, value: object) -> None:
        with self._changing(entries=False):
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))

    def __iter__(self) -> Iterator[Entry]:
        rows = self._select("SELECT image, results FROM entries ORDER BY place, frame, id")
        for number, (text, results) in enumerate(rows, 1):
            image = json.loads(text)
            if image["image_id"] == "":
                image["image_id"] = number
            yield from_json(image, json.loads(results))

    def images(self) -> Iterator[tuple[int, Json]]:
        """Each row's id and its line of prediction.json, which is quicker than its entry."""
        rows = self._select("SELECT id, image FROM entries ORDER BY place, frame, id")
        return ((row, json.loads(image)) for row, image in rows)

    def image(self, row: int) -> Json:
        ((text,),) = self._select("SELECT image FROM entries WHERE id = ?", row)
        return json.loads(text)

    def add(self, entry: Entry, pictures: Mapping[str, bytes]) -> None:
        for name in pictures:
            if os.path.lexists(self.root / name):
                raise not_ours(self.root / name)
        with self._changing():
            row = self._insert(entry)
        try:
            write_pictures(self.root, pictures)
        except OSError:
            self.drop([row])
            raise

    def replace(self, entries: Iterable[Entry]) -> None:
        """Hold these entries and no others. Their pictures are in the folder already."""
        with self._changing():
            self._db.execute("DELETE FROM entries")
            for entry in entries:
                self._insert(entry)

    def update(self, changes: Iterable[tuple[int, Json]]) -> None:
        """Change some fields of rows, all or none. Pictures follow a new name, if it is free."""
        with self._changing(entries=False):
            for row, fields in changes:
                image = self.image(row)
                old, image = image["name"], image | fields
                moving_from = None if old == image["name"] else json.dumps(old)
                self._db.execute("DELETE FROM notes WHERE key = 'published'")
                self._db.execute(
                    "UPDATE entries SET place = ?, image = ?, moving_from = ? WHERE id = ?",
                    (_place(image), json.dumps(image), moving_from, row),
                )
        self._move_pictures()

    def drop(self, rows: list[int]) -> None:
        """Remove these rows, and their pictures."""
        if rows:
            remove(self.root, (name for row in rows for name in picture_names(self.image(row))))
            with self._changing():
                self._db.executemany("DELETE FROM entries WHERE id = ?", zip(rows))

    def keep_if_edited(self, name: str, new_hash: str = "") -> None:
        """Move an exported table aside, unless it is as camrank wrote it, or is about to."""
        path = self.root / name
        if path.exists() and file_hash(path) not in (*(self.note(name) or ()), new_hash):
            names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            kept = path.rename(next(free for free in names if not free.exists()))
            print(f"{path} may hold your edits, so it is kept as {kept.name}", file=sys.stderr)

    def export(self, name: str, partial: Path) -> None:
        """Put a new table in its place. A kill leaves the old or the new, and both are known."""
        new_hash, path = file_hash(partial), self.root / name
        self.keep_if_edited(name, new_hash)
        self.set_note(name, [*(self.note(name) or ())[-3:], new_hash])
        partial.replace(path)

    def _insert(self, entry: Entry) -> int:
        image, results = to_json(entry)
        values = _place(image), entry.frame, json.dumps(image), json.dumps(results)
        added = self._db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, NULL)", values)
        return added.lastrowid or 0

    def _move_pictures(self) -> None:
        left = []
        for text, old in self._select(
            "SELECT image, moving_from FROM entries WHERE moving_from > ''"
        ):
            image = json.loads(text)
            olds = picture_names(image | {"name": json.loads(old)})
            for source, target in zip(olds, picture_names(image), strict=True):
                (self.root / target).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):  # moved before a kill
                    (self.root / source).replace(self.root / target)
            left += olds
        if left:
            remove(self.root, left)  # their folders, if those are now empty
            with self._changing():
                self._db.execute("UPDATE entries SET moving_from = NULL WHERE moving_from > ''")

    def _select(self, query: str, *values: object) -> Iterator[Any]:
        with _naming_faults(self.root / STORE):
            yield from self._db.execute(query, values)

    @contextmanager
    def _changing(self, entries: bool = True) -> Iterator[None]:
        with self._turn, _naming_faults(self.root / STORE), self._db:
            if entries:  # the exports are then out of date
                self._db.execute("DELETE FROM notes WHERE key = 'published'")
            yield


def _place(image: Json) -> bytes:
    return in_order(image.get("source", "")).encode(errors="surrogatepass")


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.ENOSPC if "full" in str(error) else errno.EIO, f"{error}") from error
    except sqlite3.DatabaseError as error:
        raise CamrankError(
            f"{path} is damaged ({error}); delete it, and --resume makes it again "
            "from prediction.json and instances.json"
        ) from error
