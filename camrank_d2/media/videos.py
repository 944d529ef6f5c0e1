"""Sampling the frames of a video, or the pages of a TIFF or an animation."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import CamrankError
from . import exif
from .images import pages_of, read_photo
from .photos import split_suffix
from .video_decoding import opened_video
from .video_filters import displayed

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}
    | {".asf", ".3gp"}
)
_SLACK_S = 1e-4  # times are rounded to the file's own clock


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) uint8 RGB
    facts: dict[str, Any]  # fields of `Entry`


def is_video(path: str | Path) -> bool:
    """A picture with several pages counts as a video of one page a second."""
    return split_suffix(str(path))[1] in VIDEO_SUFFIXES or len(pages_of(path)) > 1


def sample_frames(path: Path, per_second: float, done: Container[int] = ()) -> Iterator[Frame]:
    """The first frame of each 1 / `per_second` seconds, but for those whose numbers are `done`.

    A damaged video gives its sound frames before the error, and none of them is marked as last.
    """
    held, count = None, 0
    try:
        for frame in _pages(path) if len(pages_of(path)) > 1 else _frames(path, per_second):
            if held:
                yield held
            held, count = None if frame.facts["frame"] in done else frame, count + 1
    except CamrankError:
        if held:
            yield held
        raise
    if held:
        yield Frame(held.pixels, held.facts | {"last_of": count})


def read_pixels(path: Path, time_s: float | None = None, at_least: int | None = None) -> np.ndarray:
    """A photo, or the frame of a video at `time_s`: (H, W, 3) uint8 RGB."""
    if time_s is None or len(pages_of(path)) > 1:
        return read_photo(path, at_least, round(time_s or 0))
    with opened_video(path) as video:
        for frame, shown_s in video.frames(time_s):
            if shown_s >= time_s - _SLACK_S:
                return displayed(frame, video.stream.sample_aspect_ratio)
        raise ValueError(f"it ends before {time_s:g} s")


def _frames(path: Path, per_second: float) -> Iterator[Frame]:
    periods, numbers = set(), set()
    with opened_video(path) as video:
        tags = {**video.stream.metadata, **video.container.metadata}
        for frame, time_s in video.frames():
            # Numbered by time, as Timelapse finds a frame by its number over the rate.
            period, number = int((time_s + _SLACK_S) * per_second), round(time_s * video.rate)
            if period not in periods and number not in numbers:
                periods.add(period)
                numbers.add(number)
                facts = {"frame": number, "frame_time_s": round(time_s, 6)}
                facts |= {"frame_rate": round(video.rate, 4)} | exif.of_frame(path, tags, time_s)
                yield Frame(displayed(frame, video.stream.sample_aspect_ratio), facts)
        if not numbers:
            raise ValueError("it has no frames")


def _pages(path: Path) -> Iterator[Frame]:
    for page in pages_of(path):
        facts = {"frame": page, "frame_time_s": float(page), "frame_rate": 1.0}
        yield Frame(read_photo(path, page=page), facts | exif.of_photo(path))
