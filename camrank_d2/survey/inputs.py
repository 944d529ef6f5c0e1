"""What `camrank predict` was given: the photos and videos to read, and the files to leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CamrankError
from ..io.dataset import Dataset, given_dataset
from ..io.entries import FAILED, SKIPPED, Omitted, in_order, names_of
from ..media.photos import IMAGE_SUFFIXES, raw_twins, split_suffix, unique_names, walk
from ..media.videos import VIDEO_SUFFIXES, is_video
from ..utils.folders import common_folder

_READABLE = IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(slots=True)
class Input:
    source: str  # the absolute path
    name: str
    image_id: int | str = ""  # a dataset's; other inputs are numbered at the end
    done: frozenset[int] = frozenset()  # a video's frames that an earlier run finished

    def omitted(self, status: str, reason: str) -> Omitted:
        return Omitted(self.source, names_of(self.name, self.source)[1], status, reason)


@dataclass
class Inputs:
    root: Path  # the folder that holds them all
    files: list[Input]
    omitted: list[Omitted] = field(default_factory=list)
    dataset: Dataset | None = None


def find_inputs(given: Sequence[Path]) -> Inputs:
    """From files and folders, or from one dataset or COCO file."""
    if dataset := given_dataset(given):
        files = [Input(str(_absolute(s.image)), s.name, s.coco_id) for s in dataset.samples]
        return Inputs(common_folder(Path(f.source).parent for f in files), files, [], dataset)
    sources: dict[str, None] = {}
    left: dict[str, tuple[str, str]] = {}

    def unlisted(error: OSError) -> None:
        left[error.filename] = FAILED, f"{error.filename} cannot be opened: {error.strerror}"

    for path in given:
        if not path.exists():
            raise CamrankError(f"{path}: no such file or folder")
    paths, seen = [_absolute(path) for path in given], set()
    for folder in filter(Path.is_dir, paths):
        is_empty = True
        for here, names in walk(folder, unlisted):
            is_empty = is_empty and not any(split_suffix(name)[1] in _READABLE for name in names)
            if (real := here.resolve()) in seen:
                continue
            seen.add(real)
            for source in (str(here / name) for name in names):
                if split_suffix(source)[1] in _READABLE:
                    sources[source] = None
                else:
                    left[source] = SKIPPED, "not a photo or a video"
        if is_empty:  # as a card's folder is, once the card is out
            raise CamrankError(
                left.get(str(folder), ("", f"{folder} holds no photos or videos"))[1]
            )
    for file in (str(path) for path in paths if not path.is_dir()):  # read, whatever its name
        sources[file] = None
        left.pop(file, None)
    for raw, twin in raw_twins(sources).items():
        del sources[raw]
        left[raw] = SKIPPED, f"the same photo as {Path(twin).name}"
    ordered, others = sorted(sources, key=in_order), sorted(left, key=in_order)
    return Inputs(
        common_folder(path if path.is_dir() else path.parent for path in paths),
        list(map(Input, ordered, name_files(ordered))),
        [
            Input(source, name).omitted(*left[source])
            for source, name in zip(others, _whole_names(others), strict=True)
        ],
    )


def name_files(sources: Sequence[str]) -> list[str]:
    """A video keeps its extension, so that it never lengthens the name of the photo beside it."""
    return unique_names([Path(f"{s}.video" if is_video(s) else s) for s in sources])


def _whole_names(sources: Sequence[str]) -> list[str]:
    return unique_names([Path(f"{source}.file") for source in sources])


def _absolute(path: Path) -> Path:
    """A link keeps the name that the user gave it."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
