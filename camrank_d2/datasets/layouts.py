"""The folder layouts of the field's datasets, and which label file goes with which photo."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import CamrankError
from ..media.photos import fold
from ..utils.findings import Findings
from ..utils.folders import MANIFEST, is_prediction_folder

# Also in the plural, and with GT before or after, or "map" after.
FOLDER_NAMES = {
    "image": ("img", "image", "jpegimage", "photo", "stimuli", "animal"),
    "mask": ("gt", "gt_object", "mask", "segmentationclass"),
    "fixation": ("fix", "fixation"),
    "instance": ("ins", "inst", "instance", "segmentationobject"),
    "rank": ("rank", "ranking"),
}
IGNORE = "ignore"  # the role of any other folder
_NO_LABELS = re.compile("edge|depth|scribble|visuali[sz]ation")
# CHAMELEON pairs animal-1 with mask-1; labelling tools add an ending.
_AFFIXES = re.compile(r"^(animal|mask)-|[-_. ](mask|gt|fix|fixmap|instance|rank|label)$")


def subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))


def find_splits(folder: Path) -> list[Path]:
    """The `train`, `val` and `test` folders in it, training first."""
    names = ("train", "traindataset", "trainvaldataset", "val", "valid", "test", "testdataset")
    return [split for name in names for split in subfolders(folder) if fold(split.name) == name]


def find_folders(src: Path, given: Mapping[str, str] | None = None) -> dict[str, Path]:
    """The folders of `src` by their role, a key of FOLDER_NAMES. `given` has roles by name."""
    named = {src / name: role for name, role in (given or {}).items()}
    for folder, role in named.items():
        if role not in (*FOLDER_NAMES, IGNORE) or not folder.is_dir():
            roles = ", ".join((*FOLDER_NAMES, IGNORE))
            raise CamrankError(f"--folder {role}={folder}: give one of {roles}, and a folder")
    folders = {}
    for role, names in FOLDER_NAMES.items():
        usual = re.compile(rf"(gt[-_ ])?({'|'.join(names)})s?([-_ ]?(gt|maps?))?")
        found = [folder for folder in named if named[folder] == role] or [
            f for f in subfolders(src) if f not in named and usual.fullmatch(fold(f.name))
        ]
        if len(found) > 1:
            raise CamrankError(
                f"{found[0]} and {found[1]} both look like {role} folders; "
                f"pass --folder {IGNORE}=NAME for one"
            )
        if found:
            folders[role] = found[0]
    return folders


def unused_folders(src: Path, used: Collection[Path]) -> Iterator[Path]:
    """Those that may hold labels, and that have no role. `used` are resolved."""
    for folder in subfolders(src):
        if folder.resolve() in used or (folder / MANIFEST).exists():
            continue
        if any(other.is_relative_to(folder.resolve()) for other in used):
            yield from unused_folders(folder, used)
        elif not _NO_LABELS.search(fold(folder.name)) and not is_prediction_folder(folder):
            yield folder


def pair_files(
    photos: Sequence[Path],
    photo_folder: Path,
    labels: Sequence[Path],
    label_folder: Path,
    findings: Findings,
) -> tuple[dict[Path, Path | None], list[Path]]:
    """Each photo's label (None where that is ambiguous), and the labels that have no photo."""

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
        spare: list[Path] = []
        for alike, candidates in groups.values():
            if not alike or not candidates:
                spare += candidates
            elif len(alike) == len(candidates) == 1:
                pairs[alike[0]] = candidates[0]
            else:
                files = ", ".join(map(str, alike + candidates))
                findings.faults.append(f"{files}: cannot tell which belong together; rename them")
                pairs |= dict.fromkeys(alike)
        labels = spare
    return pairs, sorted(labels)
