"""Taking up a prediction folder again: which of its results still hold, and what is left to do."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import CamrankError
from ..io.entries import FAILED, NOT_REACHED, SKIPPED, Json, Omitted, names_of
from ..io.predictions import MANIFEST, PredictionFolder
from ..media.fingerprints import fingerprint
from ..results.journal import Journal, Line, in_order
from ..results.previews import PREVIEWS
from ..results.tables import Summary
from ..utils.folders import (
    DECISIONS,
    JOURNAL,
    LOCK,
    PREDICT,
    PREDICTION_TABLES,
    SETTINGS,
    atomic_write,
    check_folder,
    common_folder,
    is_prediction_folder,
    locked,
    remove,
    require_ours,
)
from ..version import __version__
from .inputs import Input, Inputs, name_files

_PUBLISHED = f"{JOURNAL}/published.json"


def can_resume(root: Path) -> bool:
    return (root / SETTINGS).is_file()


def check_output(root: Path, given: list[Path], resume: bool, overwrite: bool) -> None:
    """Refuse a folder that the run could not use. Nothing is changed."""
    with locked(root) if (root / LOCK).exists() else nullcontext():
        if resume and can_resume(root):
            return
        if resume and is_prediction_folder(root) and (root / PREVIEWS).is_dir():
            raise CamrankError(
                f"{root} holds no record of its run, so it cannot be resumed; choose another folder"
            )
        check_folder(root, overwrite, given, command=PREDICT)


def begin(root: Path, settings: Json) -> None:
    """`settings` are all that decides the results, by the names of their options."""
    (root / JOURNAL).mkdir(exist_ok=True)
    with atomic_write(root / SETTINGS) as path:
        path.write_text(json.dumps(settings))


def resume(root: Path, settings: Json, inputs: Inputs) -> tuple[Inputs, list[str]]:
    """What is left to do, and the files of earlier runs that are no longer among the inputs.

    Those keep their results, since their card may only have been taken out.
    """
    _require_same(root, settings)
    require_ours(root, PREDICTION_TABLES)
    journal = Journal(root)
    for partial in (*journal.folder.glob("*.partial"), *root.glob(".*.partial")):
        if partial.is_file():  # left by a kill
            partial.unlink()
    earlier, is_tidy = _earlier_files(journal)
    now, gone = _match(earlier, inputs)
    if gone:  # they keep their share of the names, and of the paths
        files = sorted([*inputs.files, *gone], key=lambda file: in_order(file.source))
        for file, name in zip(files, name_files([file.source for file in files]), strict=True):
            file.name = name
    moved = {Path(key[0]).parent for key, file in now.items() if key[0] != file.source}
    missed = [each for each in _still_missed(root) if Path(each.source).parent not in moved]
    folders = {Path(each.source).parent for each in gone} | {Path(e.source).parent for e in missed}
    inputs = replace(
        inputs,
        root=common_folder([inputs.root, *folders]),
        omitted=inputs.omitted + ([] if inputs.dataset else missed),
    )
    if not is_tidy or any(
        key not in now or key != _key(now[key]) or was.is_touched for key, was in earlier.items()
    ):
        (root / MANIFEST).unlink(missing_ok=True)  # it would name files that are about to go
        journal.replace(_carried_over(journal, earlier, now))
        earlier, _ = _earlier_files(journal)
    left = []
    for file in inputs.files:
        if (was := earlier.get(_key(file))) is None:
            left.append(file)
        elif len(was.frames) != was.count:
            left.append(replace(file, done=frozenset(was.frames)))
    return replace(inputs, files=left), [file.source for file in gone]


def publish_once(root: Path, facts: object, publish: Callable[[], Summary]) -> Summary:
    """Call `publish`, unless it last ran on this journal and these `facts`, and its files stand."""

    def state() -> str:
        files = [root / name for name in (*PREDICTION_TABLES, DECISIONS)]
        files = [*filter(Path.exists, files), *sorted(root.glob(f"{JOURNAL}/*.jsonl"))]
        stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(ascii((__version__, facts, stamps)).encode()).hexdigest()

    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads((root / _PUBLISHED).read_bytes())
        if note["state"] == state():
            by_folder = {folder: Counter(counts) for folder, counts in note["by_folder"].items()}
            return Summary(by_folder, note["found"], set(note["recurring"]))
    summary = publish()
    if can_resume(root):
        with atomic_write(root / _PUBLISHED) as path:
            path.write_text(json.dumps(vars(summary) | {"state": state()}, default=sorted))
    return summary


Key = tuple[str, str, int | str]  # an input's source, name and image id


@dataclass(slots=True)
class _Earlier:
    """A file as an earlier run read it."""

    file_bytes: int
    modified_ns: int
    fingerprint: str
    frames: list[int]  # those finished; a photo is frame 0
    count: int | None = None  # known once the last of them is finished
    is_touched: bool = False  # its time has changed, and its content has not

    def is_at(self, source: str, trust_time: bool = True) -> bool:
        """Copying a file, or the start of summer time on a card, changes its time alone."""
        try:
            status = Path(source).stat()
            if status.st_size != self.file_bytes:
                return False
            if trust_time and status.st_mtime_ns == self.modified_ns:
                return True
            if fingerprint(Path(source)) != self.fingerprint:
                return False
        except OSError:  # out of reach for now, which is no reason to drop its result
            return trust_time
        self.modified_ns, self.is_touched = status.st_mtime_ns, True
        return True


def _require_same(root: Path, settings: Json) -> None:
    try:
        before = dict(json.loads((root / SETTINGS).read_bytes()))
    except (ValueError, TypeError):
        raise CamrankError(f"{root / SETTINGS} is damaged; choose another folder") from None
    for option, value in settings.items():
        if before.get(option) != value:
            raise CamrankError(
                f"{root} was made with {option} {before.get(option)}, not {value}; "
                "resume with the same, or choose another folder"
            )


def _still_missed(root: Path) -> Iterator[Omitted]:
    """Files that the last run did not finish, and whose whole folder has gone since."""
    with suppress(CamrankError):
        for each in PredictionFolder(root).omitted:
            folder = Path(each.source).parent
            if (each.status == FAILED or each.reason == NOT_REACHED) and not folder.exists():
                yield each._replace(status=FAILED, reason=f"{each.source}: its folder is not there")


def _key(file: Input) -> Key:
    return file.source, file.name, file.image_id


def _line_key(line: Line) -> Key:
    name = line.image["name"].rpartition("@")[0] if "frame" in line.image else line.image["name"]
    return line.image["source"], name, line.image["image_id"]


def _earlier_files(journal: Journal) -> tuple[dict[Key, _Earlier], bool]:
    """The journal by file, and whether each of its lines is finished and stands there once."""
    earlier: dict[Key, _Earlier] = {}
    is_tidy = True
    for line in journal:
        image = line.image
        stamp = image["file_bytes"], image["modified_ns"], image["fingerprint"].partition("@")[0]
        was = earlier.setdefault(_line_key(line), _Earlier(*stamp, []))
        if all(map(journal.has, line.files)):
            was.frames.append(image.get("frame", 0))
            was.count = image.get("last_of", was.count)
        else:
            is_tidy = False
    return earlier, is_tidy and all(len({*w.frames}) == len(w.frames) for w in earlier.values())


def _match(earlier: dict[Key, _Earlier], inputs: Inputs) -> tuple[dict[Key, Input], list[Input]]:
    """The input that each earlier file now is, unless it has changed; and those that are gone."""
    present = {file.source: file for file in inputs.files}
    by_name = {file.name: file for file in inputs.files} if inputs.dataset else {}
    skipped = {each.source for each in inputs.omitted if each.status == SKIPPED}
    new = defaultdict(list)  # where a file may have been moved to
    for source in sorted(present.keys() - {key[0] for key in earlier}):
        try:
            new[Path(source).name, Path(source).stat().st_size].append(source)
        except OSError:
            continue
    now = {}
    gone: dict[str, Input] = {}
    for key, was in earlier.items():
        source, name, _ = key
        if source in present:
            named = by_name.get(name)  # a dataset may list one file twice
            if was.is_at(source):
                now[key] = named if named and named.source == source else present[source]
        elif source not in skipped:
            likely = new.get((Path(source).name, was.file_bytes), [])
            if moved := next((s for s in likely if was.is_at(s, len(likely) == 1)), None):
                likely.remove(moved)
                now[key] = present[moved]
            elif not inputs.dataset:  # a dataset's results are for its own ids alone
                now[key] = gone.setdefault(source, Input(source, name))
    return now, list(gone.values())


def _carried_over(
    journal: Journal, earlier: dict[Key, _Earlier], now: dict[Key, Input]
) -> Iterator[Line]:
    """The lines that still hold, with their files under today's names. Other files are removed."""
    seen = set()
    for line in journal:
        key, frame = _line_key(line), line.image.get("frame")
        if (file := now.get(key)) is None:
            remove(journal.root, line.files)
            continue
        if (file.name, frame) in seen:  # a kill came before the old journal was removed
            continue
        name, file_name = names_of(file.name, file.source, frame)
        moves = {old: f"{old.partition('/')[0]}/{name}{Path(old).suffix}" for old in line.files}
        # A kill may have come between two moves, so each file is at one name or the other.
        if not all(sum(map(journal.has, {old, new})) == 1 for old, new in moves.items()):
            remove(journal.root, line.files)
            continue
        if name != line.image["name"]:
            for old, new in moves.items():
                if journal.has(old):
                    (journal.root / new).parent.mkdir(parents=True, exist_ok=True)
                    (journal.root / old).replace(journal.root / new)
            remove(journal.root, line.files)  # their folders, if those are now empty
        seen.add((file.name, frame))
        image = line.image | {"name": name, "file_name": file_name, "image_id": file.image_id}
        image |= {"source": file.source, "modified_ns": earlier[key].modified_ns}
        yield Line(list(moves.values()), image, line.results)
