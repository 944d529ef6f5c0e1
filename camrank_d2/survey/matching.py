"""Which of today's inputs each stored result belongs to, by its image data."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CamrankError
from ..io.entries import Json
from ..media import exif
from ..media.fingerprints import IMAGE_DATA, file_hash, stamp
from ..media.photos import fold
from ..results.previews import picture_names
from ..results.store import Store
from ..utils.progress import track
from .inputs import Input
from .reading import identify
from .upgrading import looks_like


@dataclass(slots=True)
class Stored:
    """A file as an earlier run read it."""

    source: str
    name: str
    image_id: int | str
    fingerprint: str
    file_hash: str
    stamp: str | None
    rows: dict[int, int | None] = field(default_factory=dict)  # the frame in each
    lost: list[int] = field(default_factory=list)  # rows whose pictures are missing
    count: int | None = None  # of its frames, known once the last is finished
    now: Input | None = None  # the input that it is, if any
    is_there: bool = False  # and that can be read
    facts: Json | None = None  # what has changed, if its stamp has


def stored_files(store: Store) -> list[Stored]:
    files: dict[tuple[str, str], Stored] = {}
    for row, image in store.images():
        source, frame, key = image["source"], image.get("frame"), image["fingerprint"]
        name = image["name"] if frame is None else image["name"].rpartition("@")[0]
        if (was := files.get((source, name))) is None:
            key = key if frame is None else key.rpartition("@")[0]
            whole = image.get("file_hash") or key
            was = Stored(source, name, image["image_id"], key, whole, image.get("stamp"))
            files[source, name] = was
        was.rows[row] = frame
        was.count = 1 if frame is None else image.get("last_of", was.count)
        if not all(_is_written(f"{store.root}/{picture}") for picture in picture_names(image)):
            was.lost.append(row)
    return list(files.values())


def _is_written(path: str) -> bool:
    """A power cut can leave a file empty."""
    try:
        return os.stat(path).st_size > 0  # noqa: PTH116 (it is called often)
    except OSError:
        return False


def match(store: Store, earlier: list[Stored], files: list[Input]) -> dict[str, Exception]:
    """Give each stored file the input with its image data. Returns inputs that cannot be opened."""
    at: dict[str, list[Input]] = defaultdict(list)  # a dataset may list one file twice
    for file in files:
        at[file.source].append(file)
    for was in earlier:
        with suppress(OSError):
            if (here := at.get(was.source)) and stamp(was.source) == was.stamp:
                was.now = next((file for file in here if file.name == was.name), here[0])
                was.is_there = True
                here.remove(was.now)
    unreadable: dict[str, Exception] = {}
    if all(was.now for was in earlier):
        return unreadable
    facts: dict[str, Json] = {}
    for source in track([source for source in at if at[source]], "Recognising files"):
        try:
            facts[source] = identify(Path(source))
        except (CamrankError, OSError) as error:
            unreadable[source] = error
    by_data, by_name = defaultdict(list), defaultdict(list)
    for source, known in facts.items():
        for key in (known["fingerprint"], known["file_hash"]):
            by_data[key].append(source)
        by_name[fold(Path(source).name)].append(source)

    def same_data(was: Stored) -> list[str]:
        return by_data.get(was.fingerprint) or by_data.get(was.file_hash, [])

    def in_place(was: Stored) -> Iterator[str]:
        known = facts.get(was.source, {})
        is_same = was.fingerprint == known.get("fingerprint")
        if is_same or was.file_hash == known.get("file_hash") or was.source in unreadable:
            yield was.source

    def moved(was: Stored) -> Iterator[str]:
        name = Path(was.source).name
        return (source for source in same_data(was) if source.endswith(os.sep + name))

    def changed(was: Stored) -> Iterator[str]:
        """A cut clip that was copied again, or a photo that was tagged before it had a hash."""
        image = store.image(next(iter(was.rows)))
        if was.count is None and was.source in facts:
            if file_hash(Path(was.source), image["file_bytes"]) == was.file_hash:
                yield was.source
        elif not was.fingerprint.startswith(IMAGE_DATA):
            for path in map(Path, by_name.get(fold(Path(was.source).name), ())):
                time = image.get("taken_at")
                if (
                    at[str(path)]
                    and path.as_posix().endswith(f"/{image['file_name']}")
                    and time in (None, exif.of_photo(path).get("taken_at"))
                    and looks_like(store.root, image, path)
                ):
                    yield str(path)

    rules: list[Callable[[Stored], Iterable[str]]]
    rules = [in_place, moved, same_data, changed]
    for rule in rules:
        for was in (was for was in earlier if was.now is None):
            if found := next((source for source in rule(was) if at[source]), None):
                was.now, was.facts = at[found].pop(0), facts.get(found)
                was.is_there = found in facts
    return unreadable
