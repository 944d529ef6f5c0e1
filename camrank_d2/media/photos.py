"""Finding photos, and giving each a name that no other has."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import CamrankError
from ..utils.folders import is_prediction_folder
from .decoding import RAW_SUFFIXES

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".jp2", ".ppm", ".pgm", ".pbm", ".hif"}
    | RAW_SUFFIXES
)
_MADE_WITH_RAW = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
# Besides dot files: what archivers, network disks and Windows leave on a card.
_HIDDEN: tuple[str, ...] = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_HIDDEN += ("lost+found", "Thumbs.db", "desktop.ini")


def fold(name: str) -> str:
    """A name as a disk that ignores case and Unicode form compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def _raise(error: OSError) -> None:
    raise error


def walk(
    folder: Path, onerror: Callable[[OSError], None] = _raise
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder at any depth with its files' names, without hidden ones and our predictions."""
    visited: set[object] = set()
    for parent, folders, files in os.walk(folder, onerror=onerror, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited or (visited and is_prediction_folder(here)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        yield here, [name for name in files if not name.startswith(_HIDDEN)]


def images_under(folder: Path) -> list[Path]:
    """Sorted, and without a RAW file that lies beside its JPEG."""
    paths = (str(here / name) for here, names in walk(folder) for name in names)
    images = {path for path in paths if split_suffix(path)[1] in IMAGE_SUFFIXES}
    return sorted(map(Path, images - raw_twins(images).keys()))


def raw_twins(sources: Iterable[str]) -> dict[str, str]:
    """For each RAW file, the JPEG or HEIC that the camera saved with it, if that is there."""
    raws, made = {}, {}
    for source in sources:
        stem, suffix = split_suffix(source)
        if suffix in RAW_SUFFIXES:
            raws[source] = fold(stem)
        elif suffix in _MADE_WITH_RAW:
            made[fold(stem)] = source
    return {raw: made[stem] for raw, stem in raws.items() if stem in made}


def split_suffix(source: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(source)  # noqa: PTH122 (a Path for each file takes seconds)
    return stem, suffix.lower()


def find_photos(inputs: Sequence[Path]) -> list[tuple[str, Path]]:
    """Files and folders to (unique name, path). A file that is named outright is always kept."""
    photos: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise CamrankError(f"{given}: no such file or folder")
        paths = images_under(given) if given.is_dir() else [given]
        if not paths:
            raise CamrankError(f"{given} holds no photos")
        for path in paths:
            photos.setdefault(path.parent.resolve() / path.name, path)
    return list(zip(unique_names(list(photos)), photos.values(), strict=True))


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem; where stems clash, with folders, then the extension, then a number."""
    names = [path.stem for path in paths]
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(fold(name), []).append(index)
    clashing = [group for group in groups.values() if len(group) > 1]
    taken = {key for key, group in groups.items() if len(group) == 1}
    for group in clashing:
        whole = [Path(os.path.abspath(paths[index])) for index in group]  # noqa: PTH100
        shared = len(os.path.commonprefix([path.parent.parts for path in whole]))
        nested = ["/".join((*p.parent.parts[max(shared, 1) :], p.stem)) for p in whole]
        counts = Counter(map(fold, nested))
        for index, name in zip(group, nested, strict=True):
            if counts[fold(name)] > 1:
                name += paths[index].suffix
            names[index], number = name, 1
            while fold(names[index]) in taken:
                number += 1
                names[index] = f"{name}-{number}"
            taken.add(fold(names[index]))
    return names
