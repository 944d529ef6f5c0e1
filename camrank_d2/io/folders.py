"""Output that never costs the user earlier work."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import CamrankError

MANIFEST = ".camrank-files.json"  # what `new_folder` wrote, so that nothing else is ever removed
_PREDICTION_MAPS = ("mask", "fixation", "uncertainty", "rank")
_CLUTTER = {MANIFEST, ".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def claim_file(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse unless `path` may be written, and make its folder."""
    if path.is_dir():
        raise CamrankError(f"{path} is a folder; give a file name")
    if path.exists():
        if any(given.exists() and path.samefile(given) for given in inputs):
            raise CamrankError(f"{path} is also an input; choose another output")
        if not overwrite:
            raise CamrankError(f"{path} already exists; choose another name or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


def claim_folder(
    path: Path, overwrite: bool = False, inputs: Iterable[Path] = (), owned: Sequence[str] = ()
) -> None:
    """Make `path` ready to be written into, removing an earlier result's files and no others.

    `owned` holds glob patterns of further files that belong to an earlier result.
    """
    _remove(path, _replaceable(path, overwrite, inputs, owned))
    path.mkdir(parents=True, exist_ok=True)
    (path / MANIFEST).write_text("[]")  # an interrupted run is still known as a result


@contextmanager
def new_folder(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a staging folder whose files become `path` on success. On failure nothing changes."""
    earlier = _replaceable(path, overwrite, inputs)
    target = path.resolve()
    # An existing folder may be a mount point, or the only place that can be written.
    home = target if target.is_dir() else target.parent
    staging = home / f".camrank-{uuid.uuid4().hex[:8]}.partial"
    staging.mkdir(parents=True)
    try:
        yield staging
        written = sorted(f.relative_to(staging) for f in staging.rglob("*") if not f.is_dir())
        (staging / MANIFEST).write_text(json.dumps([file.as_posix() for file in written]))
        if not target.exists():
            staging.rename(target)
            return
        for file in written:
            in_the_way = [path / part for part in file.parents if (path / part).is_file()]
            in_the_way += [path / file] if (path / file).exists() else []
            if foreign := set(in_the_way) - earlier:
                raise CamrankError(f"{foreign.pop()} was not written by camrank; move it away")
        _remove(path, earlier)
        for file in (Path(MANIFEST), *written):
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).replace(target / file)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def is_prediction_folder(path: Path) -> bool:
    """Whether `path` holds predictions, finished or interrupted."""
    claimed = (path / MANIFEST).is_file() and (path / "preview").is_dir()
    return claimed or (path / "prediction.json").is_file()


def _replaceable(
    path: Path, overwrite: bool, inputs: Iterable[Path], owned: Sequence[str] = ()
) -> set[Path]:
    """The files of the earlier result in `path`, or a refusal if `path` must be left alone."""
    if not path.exists():
        return set()
    if not path.is_dir():
        raise CamrankError(f"{path} is a file; the output must be a folder")
    if all(f.name in _CLUTTER or f.name.endswith(".partial") for f in path.iterdir()):
        return set()
    given = {file.resolve() for file in inputs}
    if path.resolve() in given:
        raise CamrankError(f"{path} is also an input; choose another output folder")
    earlier = _result_files(path)
    if not earlier:
        raise CamrankError(
            f"{path} is not empty and holds no camrank result; choose a new or empty folder"
        )
    if not overwrite:
        raise CamrankError(f"{path} holds earlier results; choose another or pass --overwrite")
    earlier |= {file for pattern in owned for file in path.glob(pattern) if file.is_file()}
    above = set(path.resolve().parents)  # results may sit inside an input folder
    for file in map(Path.resolve, earlier):
        if needed := (given - above).intersection((file, *file.parents)):
            raise CamrankError(f"overwriting {path} would remove the input {needed.pop()}")
    return earlier


def _result_files(path: Path) -> set[Path]:
    names: list[str] = []
    if (path / MANIFEST).is_file():
        with suppress(ValueError):
            names += [*json.loads((path / MANIFEST).read_bytes()), MANIFEST]
    dataset = path / "annotations.json"
    if dataset.is_file() and b'"camrank_format"' in dataset.read_bytes():
        names += [dataset.name]
    if (path / "scores.json").is_file():
        names += ["scores.json", "report.html"] if MANIFEST in names else ["scores.json"]
    files = {path / name for name in names}
    if is_prediction_folder(path):
        files |= _prediction_files(path)
    root = path.resolve()
    return {f for f in files if f.is_file() and f.parent.resolve().is_relative_to(root)}


def _prediction_files(path: Path) -> set[Path]:
    try:
        images = json.loads((path / "prediction.json").read_bytes())["images"]
        names = [image["name"] for image in images]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        # Interrupted: a photo's preview is written after its maps.
        previews = (path / "preview").rglob("*.jpg")
        names = [file.relative_to(path / "preview").with_suffix("") for file in previews]
    files = {path / kind / f"{name}.png" for name in names for kind in _PREDICTION_MAPS}
    files |= {path / "preview" / f"{name}.jpg" for name in names}
    tables = ("prediction.json", "instances.json", "instances.csv", "report.html")
    return files | {path / name for name in tables} | set(path.glob(".pending/**/*.json"))


def _remove(root: Path, files: set[Path]) -> None:
    """Remove the files, and the folders under `root` that this leaves empty."""
    for file in files:
        file.unlink(missing_ok=True)
    folders = {folder for file in files for folder in file.relative_to(root).parents[:-1]}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()
