"""Output that never costs the user earlier work.

A result folder records which command made it, and which files that command wrote. `--overwrite`
replaces those files, for that same command, and nothing else.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import portalocker

from ..errors import CamrankError

MANIFEST = ".camrank-files.json"  # {"command": ..., "files": [...]}
STORE = ".camrank-survey.sqlite"  # see results/store.py
JOURNAL = ".camrank-journal"  # of 0.2.0: files whose lines start with a photo's files, and a tab
SETTINGS = f"{JOURNAL}/settings.json"  # of a run that can be resumed
LOCK = ".camrank-lock"
DECISIONS = "decisions.jsonl"  # a person's work, which no command removes
PREDICT, EVALUATE = "predict", "train"  # the commands that make prediction folders

# A prediction folder's tables. Other tools write such names too, so some are known by a mark.
PREDICTION_TABLES = {
    **dict.fromkeys(("prediction.json", "instances.json", "instances.csv", "report.html"), b""),
    "photos.csv": b"file_name,path,folder,status,",
    "videos.csv": b"path,folder,status,frames,",
    "megadetector.json": b'"detector": "camrank',
}
# With ours, what macOS and Windows leave in a folder. On exFAT, macOS adds a ._ file for each.
_NO_OBSTACLE = re.compile(
    rf"{MANIFEST}|{LOCK}|{DECISIONS}|.*\.partial|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini"
)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # its own name may be the longest
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other runs out of it. The system ends the lock if this one dies."""
    if folder.is_file():
        raise CamrankError(f"{folder} is a file; the output must be a folder")
    is_new, path = not folder.exists(), folder / LOCK
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as lock:
        try:
            portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
            # The last holder may have removed this file since it was opened.
            is_ours = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (portalocker.AlreadyLocked, FileNotFoundError):
            is_ours = False
        except portalocker.LockException as error:
            raise CamrankError(f"{folder} cannot be locked ({error}); use another disk") from None
        if not is_ours:
            raise CamrankError(f"another run is using {folder}; wait for it, or choose another")
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
                if is_new:
                    folder.rmdir()  # only if the run wrote nothing


def claim_file(
    path: Path, overwrite: bool = False, inputs: Iterable[Path] = (), *, mark: bytes
) -> None:
    """Refuse unless `path` may be written, and make its folder.

    `mark` is a regular expression that this command's files match, and other files do not.
    """
    if path.is_dir():
        raise CamrankError(f"{path} is a folder; give a file name")
    if path.exists():
        if any(given.exists() and path.samefile(given) for given in inputs):
            raise CamrankError(f"{path} is also an input; choose another output")
        if path.stat().st_size and not _is_marked(path, mark):
            raise CamrankError(f"{path} was not written by this command; choose another name")
        if not overwrite:
            raise CamrankError(f"{path} already exists; choose another name or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


def check_folder(
    path: Path, overwrite: bool = False, inputs: Iterable[Path] = (), *, command: str
) -> set[str]:
    """The files that `command` would replace in `path`, or a refusal. Nothing is changed."""
    if not path.exists():
        return set()
    if not path.is_dir():
        raise CamrankError(f"{path} is a file; the output must be a folder")
    held = (*path.glob(f"{JOURNAL}/*"), *(f for f in path.iterdir() if f.name != JOURNAL))
    if all(map(_NO_OBSTACLE.fullmatch, (file.name for file in held))):
        return set()
    given, root = {file.resolve() for file in inputs}, path.resolve()
    if root in given:
        raise CamrankError(f"{path} is also an input; choose another output folder")
    maker, earlier = _result(path)
    if maker is None:
        raise CamrankError(
            f"{path} is not empty and holds no camrank result; choose a new or empty folder"
        )
    if maker != command:
        raise CamrankError(
            f"{path} holds the results of `camrank {maker}`; choose a new or empty folder"
        )
    for inside in (file.relative_to(root) for file in given if file.is_relative_to(root)):
        name = inside.as_posix()
        if name in earlier or any(file.startswith(f"{name}/") for file in earlier):
            raise CamrankError(f"{path} holds the input {path / inside}; choose another folder")
    if maker in (PREDICT, EVALUATE):
        require_ours(path, PREDICTION_TABLES)
    if not overwrite:
        raise CamrankError(
            f"{path} holds earlier results; choose another folder, "
            "or pass --overwrite to replace them"
        )
    return earlier


def claim_folder(
    path: Path, overwrite: bool = False, inputs: Iterable[Path] = (), *, command: str = EVALUATE
) -> None:
    """Make `path` ready for predictions, removing an earlier result's files and no others."""
    earlier = check_folder(path, overwrite, inputs, command=command)
    # The journal says which files are ours, so it goes last.
    remove(path, sorted(earlier, key=lambda name: (name.startswith(JOURNAL), "/" in name)))
    path.mkdir(parents=True, exist_ok=True)
    _write_manifest(path, command, ["scores.json"] if command == EVALUATE else [])


@contextmanager
def new_folder(
    path: Path, overwrite: bool = False, inputs: Iterable[Path] = (), *, command: str
) -> Iterator[Path]:
    """Yield a staging folder whose files become `path` on success. On failure nothing changes."""
    inputs = list(inputs)
    check_folder(path, overwrite, inputs, command=command)
    target = path.resolve()
    # An existing folder may be a mount point, or the only place that can be written.
    home = target if target.is_dir() else target.parent
    staging = home / f".camrank-{uuid.uuid4().hex[:8]}.partial"
    staging.mkdir(parents=True)
    try:
        yield staging
        written = sorted(f.relative_to(staging) for f in staging.rglob("*") if not f.is_dir())
        names = [file.as_posix() for file in written]
        if not target.exists():
            _write_manifest(staging, command, names)
            staging.rename(target)
            return
        with locked(path):
            earlier = check_folder(path, overwrite, inputs, command=command)  # as it is by now
            for file in written:
                in_the_way = [part for part in file.parents if (path / part).is_file()]
                in_the_way += [file] if (path / file).exists() else []
                if foreign := {part.as_posix() for part in in_the_way} - earlier:
                    raise not_ours(path / foreign.pop())
            remove(path, earlier)
            _write_manifest(path, command, names)
            for file in written:
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                (staging / file).replace(target / file)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def is_prediction_folder(path: Path) -> bool:
    """Whether `path` holds predictions, finished or interrupted."""
    is_begun = (path / JOURNAL).is_dir() or (path / "preview").is_dir()
    return _has_predictions(path) or (is_begun and (path / MANIFEST).is_file())


def not_ours(path: Path) -> CamrankError:
    return CamrankError(f"{path} was not written by camrank, and is in the way; move it elsewhere")


def require_ours(root: Path, tables: Iterable[str]) -> None:
    """Refuse if another tool, or a person, has put a file in the place of one of these tables."""
    for name in tables:
        if (root / name).exists() and not _is_marked(root / name, PREDICTION_TABLES[name]):
            raise not_ours(root / name)


def remove(root: Path, names: Iterable[str]) -> None:
    """Remove the files, and the folders under `root` that this leaves empty."""
    inside: dict[Path, bool] = {}
    for name in names:
        folder = Path(name).parent
        if folder not in inside:  # a link may lead out of the result
            inside[folder] = (root / folder).resolve().is_relative_to(root.resolve())
        if inside[folder] and os.path.isfile(root / name):  # noqa: PTH113 (a name may be too long)
            (root / name).unlink()
    folders = {above for last in inside if inside[last] for above in (last, *last.parents)}
    for folder in sorted(folders - {Path()}, reverse=True):
        with suppress(OSError):
            (root / folder).rmdir()


def _is_marked(path: Path, mark: bytes) -> bool:
    """Formats keep their headers and metadata at one end, so a large file's middle is not read."""
    reach = 2**20
    with path.open("rb") as file:
        ends = file.read(reach)
        file.seek(max(path.stat().st_size - reach, len(ends)))
        return re.search(mark, ends + file.read()) is not None


def _has_predictions(root: Path) -> bool:
    file = root / "prediction.json"
    return file.is_file() and _is_marked(file, b'"camrank_format"')


def _write_manifest(root: Path, command: str, files: list[str]) -> None:
    with atomic_write(root / MANIFEST) as path:
        path.write_text(json.dumps({"command": command, "files": files}))


def _result(root: Path) -> tuple[str | None, set[str]]:
    """The command whose result `root` holds, if any, and the files that it wrote."""
    command, files = None, set()
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        manifest = json.loads((root / MANIFEST).read_bytes())
        if isinstance(manifest, list):
            manifest = _upgraded(root, manifest)
        command, files = manifest["command"], set(map(str, manifest["files"]))
    if command is None and _has_predictions(root):  # copied without its hidden files
        command = PREDICT
    if command in (PREDICT, EVALUATE):
        files |= {*PREDICTION_TABLES, STORE, f"{STORE}-wal", *_photos_files(root)}
    return command, files - {DECISIONS}


def _upgraded(root: Path, files: list[str]) -> dict[str, object]:
    """Version 0.1.0 listed files alone, and none for predictions."""
    if not files and is_prediction_folder(root):
        scored = (root / "scores.json").is_file() and root.resolve().parent.name == "inference"
        return {"command": EVALUATE if scored else PREDICT, "files": ["scores.json"] * scored}
    signs = {"scores.json": "demo", "prediction.json": PREDICT, "ranks.csv": "label"}
    signs["annotations.json"] = "convert"
    return {"command": next((signs[name] for name in signs if name in files), None), "files": files}


def _photos_files(root: Path) -> Iterator[str]:
    """The maps and pictures of a prediction folder, and the notes of its progress."""
    for file in (*root.glob(f"{JOURNAL}/*"), *root.glob(".pending/**/*.json")):
        yield file.relative_to(root).as_posix()
    journals = list(root.glob(f"{JOURNAL}/*.jsonl"))
    for journal in journals:
        with journal.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # cut short by a kill
                    yield from json.loads(line.partition(b"\t")[0])
    if journals:
        return
    maps = ["mask", "fixation", "uncertainty", "rank", "layers"]
    try:
        images = json.loads((root / "prediction.json").read_bytes())["images"]
        written = {
            image["name"]: [*image["outputs"], *["layers"] * ("shown" in image)] for image in images
        }
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        # An interrupted evaluation, or run of 0.1.0: each photo has a preview.
        previews = (root / "preview").rglob("*.jpg")
        written = {file.relative_to(root / "preview").as_posix()[:-4]: maps for file in previews}
    for name, kinds in written.items():
        yield f"preview/{name}.jpg"
        yield from (f"{kind}/{name}.png" for kind in kinds if kind != "instances")


def common_folder(folders: Iterable[Path]) -> Path:
    return Path(*os.path.commonprefix(list({folder.parts for folder in folders})))
