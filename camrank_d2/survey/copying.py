"""Copying the photos that hold an animal. No file is ever replaced."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain, count
from pathlib import Path

from ..errors import CamrankError
from ..io.predictions import PredictionFolder
from ..media.fingerprints import file_hash, fingerprint, stamp
from ..media.photos import raw_twins, walk
from ..results.store import Store
from ..utils.progress import track


def check_target(target: Path, inputs: Sequence[Path], output: Path) -> None:
    if target.is_file():
        raise CamrankError(f"{target} is a file; --copy-found needs a folder")
    if target.resolve().is_relative_to(output.resolve()):  # which is never searched for photos
        return
    for given in inputs:
        if target.resolve().is_relative_to(given.resolve()):
            raise CamrankError(
                f"{target} is inside the input {given}; give --copy-found a folder outside it"
            )


def copy_found(
    folder: PredictionFolder, found: Mapping[str, str], target: Path
) -> tuple[int, list[str]]:
    """Copy each source that still has its fingerprint, with its RAW, unless `target` has it.

    Returns how many photos are there, and why the rest are not.
    """
    twins = raw_twins([*found, *(source for source, _ in folder.skipped)])
    raws = {made: Path(raw) for raw, made in twins.items() if raw not in found}
    held, errors = _held(folder.root, target), []
    for source, key in track(found.items(), "Copying"):
        try:
            if key in held:
                continue
            if key not in (fingerprint(Path(source)), file_hash(Path(source))):
                errors.append(f"{source} has changed since it was read, and was not copied")
                continue
            files = list(filter(None, [raws.get(source), Path(source)]))
            path = Path(folder.relative(source)).parent
            place = target / path.relative_to(path.anchor)
            # Another card's photo may have the name already.
            places = chain([place], (place / str(number) for number in count(2)))
            place = next(p for p in places if not any(os.path.lexists(p / f.name) for f in files))
            for file in files:
                _copy(file, place)
            held.add(key)
        except OSError as error:
            errors.append(f"{source} was not copied to {target}: {error.strerror}")
    return len(held & set(found.values())), errors


def _held(root: Path, target: Path) -> set[str]:
    """The keys of the files in `target`, however they have been renamed, sorted or tagged since."""
    with closing(Store(root)) as store:
        before, now = store.note("copies") or {}, {}
        for here, names in walk(target, lambda _: None):
            for path in filter(Path.is_file, (here / name for name in names)):
                with suppress(OSError):
                    seen = f"{path.name} {stamp(path)}"
                    now[seen] = before.get(seen) or (fingerprint(path), file_hash(path))
        store.set_note("copies", now)
    return set(chain.from_iterable(now.values()))


def _copy(file: Path, folder: Path) -> None:
    partial = folder / f".{os.getpid()}.partial"  # the file's own name may leave no room
    folder.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(file, partial)
        with partial.open("r+b") as copy:
            os.fsync(copy.fileno())
        with suppress(OSError):  # not every disk keeps times and permissions
            shutil.copystat(file, partial)
        partial.replace(folder / file.name)
    finally:
        partial.unlink(missing_ok=True)
