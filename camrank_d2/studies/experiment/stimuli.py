"""Which image a stimulus name means."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from ...errors import CamrankError
from ...io.dataset import Sample
from ...media.photos import IMAGE_SUFFIXES, fold

_LONGEST_PATH = 1024


def bare_name(stimulus: str) -> str:
    """Folded, with forward slashes and no image extension."""
    name = fold(stimulus).replace("\\", "/")
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix in IMAGE_SUFFIXES else name


def _tails(name: str) -> list[str]:
    """a/b/c, b/c, c."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _as_number(name: str) -> list[str]:
    """A spreadsheet turns the name 0042 into 42, or 42.0."""
    match = re.fullmatch(r"0*(\d+)(\.0)?", name)
    return [f"\0{match[1]}"] if match else []


class ImageIndex:
    """Finds an image by name, with or without folders and extension, in any letter case."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples
        self._index: dict[str, set[int]] = {}
        for number, sample in enumerate(samples):
            name = bare_name(sample.name)
            keys = [*_tails(name), *_tails(name + fold(sample.image.suffix)), *_as_number(name)]
            for key in keys:
                self._index.setdefault(key, set()).add(number)
        self._whole = {fold(sample.name): number for number, sample in enumerate(samples)}

    def find(self, stimulus: str, source: str) -> int:
        """The sample's position, or -1. The match that uses most of the name wins."""
        if len(stimulus) > _LONGEST_PATH:
            return -1
        name = bare_name(stimulus)
        pairs = zip(_tails(fold(stimulus).replace("\\", "/")), _tails(name), strict=True)
        for key in (*(key for pair in pairs for key in pair), *_as_number(fold(stimulus))):
            found = sorted(self._index.get(key, ()))
            if len(found) == 1:
                return found[0]
            if found and name in self._whole:
                return self._whole[name]
            if found:
                both = " or ".join(self._samples[number].name for number in found[:2])
                raise CamrankError(f"{source}: {stimulus!r} could be {both}; use those names")
        return -1
