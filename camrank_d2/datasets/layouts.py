"""The folder layouts of the field's datasets, and which label file goes with which photo."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import CamrankError
from ..media.photos import fold, images_under
from ..utils.findings import Findings

FOLDER_NAMES = {
    "image": ("imgs", "image", "images", "img", "jpegimages", "photos", "stimuli", "animals"),
    "mask": ("gt", "gt_object", "gts", "mask", "masks"),
    "fixation": ("fix", "fixation", "fixations", "gt_fix"),
    "instance": ("instance", "instances", "gt_instance"),
    "rank": ("rank", "ranks", "ranking", "gt_rank"),
}
# CHAMELEON pairs animal-1 with mask-1; labelling tools add an ending.
_AFFIXES = re.compile(r"^(animal|mask)-|[-_. ](mask|gt|fix|fixmap|instance|rank|label)$")


def subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))


def find_splits(folder: Path) -> list[Path]:
    """The `train`, `val` and `test` folders in it, training first."""
    names = ("train", "traindataset", "trainvaldataset", "val", "valid", "test", "testdataset")
    return [split for name in names for split in subfolders(folder) if fold(split.name) == name]


def find_folders(src: Path) -> dict[str, Path]:
    """The folders of `src` by their role, a key of FOLDER_NAMES."""
    folders = {}
    for role, names in FOLDER_NAMES.items():
        found = [folder for folder in subfolders(src) if fold(folder.name) in names]
        if len(found) > 1:
            raise CamrankError(f"{found[0]} and {found[1]} both look like {role} folders; keep one")
        if found:
            folders[role] = found[0]
    return folders


def pair_files(
    photos: Sequence[Path], photo_folder: Path, label_folder: Path, findings: Findings
) -> tuple[dict[Path, Path | None], list[Path]]:
    """Each photo's label (None where that is ambiguous), and the labels that have no photo."""
    labels = images_under(label_folder)

    def nested(path: Path) -> str:
        base = photo_folder if path in is_photo else label_folder
        return path.relative_to(base).with_suffix("").as_posix()

    is_photo = set(photos)
    keys: tuple[Callable[[Path], str], ...] = (
        lambda path: nested(path) + (path.suffix if path in is_photo else ""),  # a.jpg.png
        nested,
        lambda path: fold(nested(path)),
        lambda path: _AFFIXES.sub("", fold(nested(path))),
        lambda path: fold(path.stem),
        lambda path: _AFFIXES.sub("", fold(path.stem)),
    )
    pairs: dict[Path, Path | None] = {}
    for key in keys:
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate(([p for p in photos if p not in pairs], labels)):
            for path in paths:
                groups[key(path)][side].append(path)
        labels = []
        for alike, candidates in groups.values():
            if not alike or not candidates:
                labels += candidates
            elif len(alike) == len(candidates) == 1:
                pairs[alike[0]] = candidates[0]
            else:
                files = ", ".join(map(str, alike + candidates))
                findings.faults.append(f"{files}: cannot tell which belong together; rename them")
                pairs |= dict.fromkeys(alike)
    return pairs, sorted(labels)
