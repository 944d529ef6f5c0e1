"""From input files to the photos and frames that the network looks at."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import CamrankError
from ..io.entries import FAILED, Omitted
from ..media import exif
from ..media.fingerprints import file_hash, fingerprint, of_frame, stamp
from ..media.images import image_size, read_photo
from ..media.videos import is_video, sample_frames
from .inputs import Input

_HUGE = 60_000_000  # pixels: no more than one such photo is held at a time


class Shot(NamedTuple):
    """A photo or a frame."""

    file: Input
    height: int
    width: int
    pixels: np.ndarray | None  # (h, w, 3) uint8 RGB; None until `load`
    facts: dict[str, Any]  # fields of `Entry`


def reads(
    files: Iterable[Input], frames_per_second: float
) -> Iterator[Callable[[], Shot | Omitted]]:
    """A job for each photo and frame, which any thread may run. Videos are decoded on the way."""
    for file in files:
        if not is_video(file.source):
            yield partial(_photo, file)
            continue
        try:
            known = identify(Path(file.source))
            for pixels, facts in sample_frames(Path(file.source), frames_per_second, file.done):
                facts |= known | {"fingerprint": of_frame(known["fingerprint"], facts["frame"])}
                yield partial(Shot, file, len(pixels), pixels.shape[1], pixels, facts)
        except (CamrankError, OSError) as error:
            yield partial(failure, file, error)


def load(shot: Shot) -> np.ndarray:
    return read_photo(Path(shot.file.source)) if shot.pixels is None else shot.pixels


def failure(file: Input, error: Exception) -> Omitted:
    if isinstance(error, CamrankError):
        return file.omitted(FAILED, str(error))
    if isinstance(error, OSError):
        return file.omitted(FAILED, f"{file.source}: {error.strerror or error}")
    return file.omitted(FAILED, f"{file.source} does not fit in the free memory; scale it down")


def _photo(file: Input) -> Shot | Omitted:
    path = Path(file.source)
    try:
        facts = identify(path) | {"last_of": 1}
        height, width = image_size(path)
        shot = Shot(file, height, width, None, facts | exif.of_photo(path))
        return shot if height * width > _HUGE else shot._replace(pixels=load(shot))
    except (CamrankError, OSError, MemoryError) as error:
        return failure(file, error)


def identify(path: Path) -> dict[str, Any]:
    """Taken before the pixels, so that a file that changes meanwhile is read again on resuming."""
    if path.exists() and not path.is_file():
        raise CamrankError(f"{path} is not a regular file")
    facts = {"stamp": stamp(path), "file_bytes": path.stat().st_size}
    return facts | {"file_hash": file_hash(path), "fingerprint": fingerprint(path)}
