"""Knowing a photo or video by its image data, which renaming and tagging leave as it is."""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageSequence

from ..errors import CamrankError
from .decoding import opened
from .photos import split_suffix
from .video_decoding import opened_video
from .videos import VIDEO_SUFFIXES

IMAGE_DATA = "image:"  # starts a fingerprint. Version 0.2.0 used the whole file's hash instead.
_BLOCK, _SAMPLE = 2**20, 2**12  # bytes
_BAND = 512  # rows of pixels that are copied at once


def fingerprint(content: Path | np.ndarray) -> str:
    """A file that cannot be decoded is known by all of its bytes."""
    if isinstance(content, np.ndarray):
        return IMAGE_DATA + _sha1([content.tobytes()])
    is_video = split_suffix(str(content))[1] in VIDEO_SUFFIXES
    with suppress(CamrankError):
        return IMAGE_DATA + _sha1(_packets(content) if is_video else _image_data(content))
    return IMAGE_DATA + file_hash(content)


def file_hash(path: Path, size: int | None = None) -> str:
    """Of the whole file, or of its first `size` bytes."""
    size = path.stat().st_size if size is None else size
    with path.open("rb") as file:
        return _sha1(file.read(min(_BLOCK, size - at)) for at in range(0, size, _BLOCK))


def stamp(path: str | Path) -> str:
    """A quick sign that a file is unchanged. Two cards can agree in name, size and times."""
    status = Path(path).stat()
    with Path(path).open("rb", buffering=0) as file:
        sample = file.read(_SAMPLE)
        file.seek(status.st_size // 2)
        sample += file.read(_SAMPLE)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {zlib.crc32(sample)}"


def of_frame(fingerprint: str, frame: int | None) -> str:
    return fingerprint if frame is None else f"{fingerprint}@{frame}"


def _sha1(blocks: Iterable[Any]) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _packets(path: Path) -> Iterator[bytes]:
    with opened_video(path) as video:
        yield from map(bytes, video.container.demux(video.stream))


def _image_data(path: Path) -> Iterator[Any]:
    with opened(path) as picture:
        yield bytes([picture.orientation])  # a photo that is turned has other outlines
        if picture.format in ("JPEG", "MPO"):
            yield from _jpeg_data(path.read_bytes())
        elif picture.format == "PNG":
            yield from _png_data(path.read_bytes())
        elif raw := getattr(picture, "raw", None):
            yield np.ascontiguousarray(raw.raw_image)
        else:
            for page in ImageSequence.Iterator(picture.image):
                for top in range(0, page.height, _BAND):
                    yield page.crop((0, top, page.width, min(top + _BAND, page.height))).tobytes()


def _jpeg_data(data: bytes) -> Iterator[memoryview]:
    """The tables and scans, without APP and comment segments, and without any trailer."""
    view, at = memoryview(data), 2
    while (at := data.index(b"\xff", at)) and (marker := data[at + 1]) != 0xDA:
        size = 1 if marker in (0, 0xFF) else 2 + struct.unpack_from(">H", data, at + 2)[0]
        if 0xC0 <= marker < 0xE0:
            yield view[at : at + size]
        at += size
    yield view[at : end if (end := data.find(b"\xff\xd9", at)) > 0 else None]


def _png_data(data: bytes) -> Iterator[memoryview]:
    at, kind = 8, b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, at)
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT"):
            yield memoryview(data)[at + 8 : at + 8 + size]
        at += 12 + size
