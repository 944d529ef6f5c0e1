"""Frames of a video, as a player shows them."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import CamrankError
from . import exif
from .decoding import library
from .images import read_photo
from .photos import split_suffix

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}
    | {".asf", ".3gp"}
)
# FFmpeg goes by content, and would otherwise follow a playlist to other files or to the network.
_FORMATS = {"format_whitelist": "mov,avi,matroska,mpegts,mpeg,asf"}
_SLACK_S = 1e-4  # times are rounded to the file's own clock


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) uint8 RGB
    facts: dict[str, Any]  # fields of `Entry`


def is_video(path: str | Path) -> bool:
    return split_suffix(str(path))[1] in VIDEO_SUFFIXES


def sample_frames(path: Path, per_second: float, done: Container[int] = ()) -> Iterator[Frame]:
    """The first frame of each 1 / `per_second` seconds, but for those whose numbers are `done`.

    A damaged video gives its sound frames before the error, and none of them is marked as last.
    """
    held, count = None, 0
    try:
        with _opened(path) as (container, stream):
            tags, due = {**stream.metadata, **container.metadata}, 0
            for number, (frame, time_s) in enumerate(_decoded(container, stream)):
                if (period := int((time_s + _SLACK_S) * per_second)) < due:
                    continue
                if held:
                    yield held
                held, due, count = None, period + 1, count + 1
                if number not in done:
                    facts = {"frame": number, "frame_time_s": round(time_s, 6)}
                    facts["frame_rate"] = round(_rate(stream), 4)
                    held = Frame(_pixels(frame), facts | exif.of_frame(tags, time_s))
            if not count:
                raise ValueError("it has no frames")
    except CamrankError:
        if held:
            yield held
        raise
    if held:
        yield Frame(held.pixels, held.facts | {"last_of": count})


def read_pixels(path: Path, time_s: float | None = None, at_least: int | None = None) -> np.ndarray:
    """A photo, or the frame of a video at `time_s`: (H, W, 3) uint8 RGB."""
    if time_s is None:
        return read_photo(path, at_least)
    with _opened(path) as (container, stream):
        first = next(container.decode(stream), None)
        if first is not None and first.pts is not None and container.format.name != "avi":
            container.seek(first.pts + int(time_s / stream.time_base), stream=stream)
            for frame in container.decode(stream):
                if abs(late := frame.time - first.time - time_s) <= _SLACK_S:
                    return _pixels(frame)
                if late > 0:
                    break
    with _opened(path) as (container, stream):  # not every format can seek
        for frame, shown_s in _decoded(container, stream):
            if shown_s >= time_s - _SLACK_S:
                return _pixels(frame)
        raise ValueError(f"it ends before {time_s:g} s")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = library("av", path)
    try:
        with av.open(f"file:{path}", container_options=_FORMATS) as container:
            if (stream := container.streams.best("video")) is None or not stream.codec_context:
                raise ValueError("it has no pictures in a known format")
            yield container, stream
    except (av.FFmpegError, OSError, ValueError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "out of memory"
        raise CamrankError(
            f"{path} cannot be read as a video ({cause}); copy it from the camera again"
        ) from error


def _decoded(container: Any, stream: Any) -> Iterator[tuple[Any, float]]:
    """Every frame, with its time from the first. A video that stops short is an error."""
    is_avi, rate = container.format.name == "avi", _rate(stream)
    start, time_s, length_s = None, -1 / rate, 0.0
    for frame in container.decode(stream):
        if frame.is_corrupt:
            raise ValueError(f"it is damaged at {time_s + 1 / rate:.1f} s")
        # An AVI has times only in the order of decoding, and none for the frames that are flushed.
        if (stamp := frame.dts if is_avi else frame.pts) is None:
            time_s += 1 / rate
        else:
            start = stamp if start is None else start
            time_s = float((stamp - start) * stream.time_base)
        length_s = max(float((frame.duration or 0) * stream.time_base), 1 / rate)
        yield frame, time_s
    # FFmpeg shortens an AVI's duration to the part that is there, but not its count of frames.
    promised_s = float(((stream.frames if is_avi else stream.duration) or 0) * stream.time_base)
    if time_s + length_s < promised_s - max(0.5, 3 / rate):
        raise ValueError(f"it stops after {time_s + length_s:.1f} of {promised_s:.1f} s")


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _pixels(frame: Any) -> np.ndarray:
    """Phones store an upright video on its side."""
    turned = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return np.ascontiguousarray(turned)
