"""Finding the photos of a COCO file, whose paths are often those of the labeller's computer."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from ..media.photos import fold


def locate_photos(file: Path, names: Sequence[Path], images: Path | None) -> dict[Path, Path]:
    """Each name's photo, by its longest tail under `images` or a usual folder round the `file`.

    A photo goes to the one name that matches it best. Any other is left as it was written, so it
    is reported as missing and never shares another's photo.
    """
    folder = _Folder(images, named=True) if images else _usual_folder(file, names)
    matches = {name: folder.match(name) for name in names}
    longest = dict(sorted(matches.values(), key=lambda match: match[1]))
    equals = Counter(matches.values())
    return {
        name: photo
        if photo and tail == longest[photo] and equals[photo, tail] == 1
        else folder.path / name
        for name, (photo, tail) in matches.items()
    }


def _usual_folder(file: Path, names: Sequence[Path]) -> "_Folder":
    """COCO leaves open where file names start from: take the folder that holds most of them."""
    splits = (file.stem.partition("_")[2], file.stem.rpartition("_")[2])
    usual = ["", "images", *(f"images/{split}" for split in splits), *splits]
    usual += ["Images", "Image", "Imgs", "JPEGImages", "data"]
    bases = [file.parent]
    if file.absolute().parent.name.lower() == "annotations":
        bases.append(file.absolute().parent.parent)

    def fit(folder: _Folder) -> tuple[int, int]:
        tails = [folder.match(name)[1] for name in names[:: len(names) // 50 + 1]]
        return sum(map(bool, tails)), sum(tails)

    return max((_Folder(base / name, named=False) for base in bases for name in usual), key=fit)


class _Folder:
    """Case counts only between files that differ in nothing else: paths come from Windows too."""

    def __init__(self, path: Path, named: bool) -> None:
        self.path, self.named = path, named
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def match(self, name: Path) -> tuple[Path | None, int]:
        """The file, and how many parts of `name` it shares."""
        # A path that works as written stands, unless it ignores the folder that the user named.
        written = self.path / name
        if not (self.named and name.is_absolute()) and os.path.isfile(written):  # noqa: PTH113
            return written, len(name.parts)
        # Label Studio writes addresses, such as /data/local-files/?d=site/a%20b.jpg
        address = unquote(name.as_posix().replace("?d=", "/").partition("?")[0])
        for parts in dict.fromkeys((name.parts, Path(address).parts)):
            for start in range(len(parts)):
                if found := self._file(parts[start:]):
                    return found, len(parts) - start
        return None, 0

    def _file(self, parts: Sequence[str]) -> Path | None:
        place = self.path
        for part in parts:
            alike = self._listing(place).get(fold(part), [])
            if part not in alike and len(alike) != 1:
                return None
            place /= part if part in alike else alike[0]
        return place if place.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for child in folder.iterdir() if folder.is_dir() else ():
                listing.setdefault(fold(child.name), []).append(child.name)
        return self._listings[folder]
