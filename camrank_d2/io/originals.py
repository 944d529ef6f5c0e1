"""Finding the file that a prediction was made from, wherever it has been moved."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from ..errors import CamrankError
from ..media.fingerprints import IMAGE_DATA, file_hash, fingerprint, stamp
from ..media.images import image_size
from ..media.photos import fold
from .decisions import BY_NAME, key_of
from .entries import Entry
from .predictions import PredictionFolder


class Originals:
    """`images` is a folder to search too. Format 1 needs one, as it did not keep the paths."""

    def __init__(self, folder: PredictionFolder, images: Path | None = None) -> None:
        if images and not images.is_dir():
            raise CamrankError(f"{images} is not a folder; give the folder of the photos")
        self._folder = folder
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in images.rglob("*") if images else ():
            self._by_name[fold(path.name)].append(path)

    def find(self, entry: Entry) -> Path:
        """Never another photo that has taken its name, as happens when a card is swapped."""
        paths = list(self._by_name.get(fold(PurePosixPath(entry.path).name), ()))
        if not (key := key_of(entry)).startswith(BY_NAME):
            with suppress(CamrankError):
                paths.insert(0, self._folder.source(entry))
            for path in filter(Path.is_file, paths):
                if _holds(path, stamp(path), key.partition("@")[0], entry.file_hash):
                    return path
        else:
            ending = fold(f"/{entry.file_name}")
            paths = [path for path in paths if fold(path.absolute().as_posix()).endswith(ending)]
            if len(paths) > 1:
                raise CamrankError(
                    f"both {paths[0]} and {paths[1]} could be {entry.file_name}; "
                    "give --images a folder that holds only one"
                )
            if paths and image_size(paths[0]) == (entry.height, entry.width):
                return paths[0]
        raise CamrankError(
            f"the photo {entry.path} was not found, or has changed since it was predicted; "
            "give the folder of the photos with --images"
        )


@lru_cache  # a video is asked for frame after frame
def _holds(path: Path, stamp: str, key: str, whole: str | None) -> bool:
    is_whole = file_hash(path) in (key, whole)
    return is_whole or (key.startswith(IMAGE_DATA) and fingerprint(path) == key)
