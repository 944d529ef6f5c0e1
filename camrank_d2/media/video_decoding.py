"""Decoding a video with FFmpeg: every sound frame with its time, and an error if any is lost."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import CamrankError
from .decoding import library

# FFmpeg goes by content, and would otherwise follow a playlist to other files or to the network.
_FORMATS = {"format_whitelist": "mov,avi,matroska,mpegts,mpeg,asf"}
_JUMP_S = 10  # in an MPEG stream, a longer gap is the start of another clip
_ASF_BYTES = re.compile(rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", re.DOTALL)
_MATROSKA_BYTES = re.compile(rb"\x18\x53\x80\x67\x01(\0.{6})", re.DOTALL)
# Our errors name the file, and FFmpeg's own lines do not.
logging.getLogger("libav").addHandler(logging.NullHandler())


class Video:
    """The main video stream of an open file."""

    def __init__(self, container: Any, path: Path) -> None:
        self.container, self.path, self.stream = container, path, container.streams.best("video")
        if self.stream is None or not self.stream.codec_context:
            raise ValueError("it has no pictures in a known format")
        self.format = container.format.name.partition(",")[0]
        self.rate = float(max(self.stream.average_rate or 0, self.stream.guessed_rate or 0) or 25)
        self._faults: list[str] = []

    def frames(self, from_s: float = 0) -> Iterator[tuple[Any, float]]:
        """Frames with their times from the first. Most of those before `from_s` are not decoded."""
        origin, time_s = None, -1 / self.rate
        waiting: list[Any] = []  # since the last key frame
        for packet in self._packets():
            waiting = [packet] if packet.is_keyframe else [*waiting, packet]
            can_skip = from_s and origin is not None and packet.dts is not None
            if can_skip and (packet.dts - origin) * self.stream.time_base < from_s - 1:
                continue
            for frame in (frame for each in waiting for frame in self._decode(each)):
                # An AVI has times only in decoding order, and none for the frames that are flushed.
                if (stamp := frame.dts if self.format == "avi" else frame.pts) is None:
                    time_s += 1 / self.rate
                else:
                    origin = stamp if origin is None else origin
                    time_s = float((stamp - origin) * self.stream.time_base)
                if frame.is_corrupt or getattr(frame, "decode_error_flags", 0):  # not in av 17
                    self._faults.append(f"it is damaged at {time_s:.1f} s")
                elif time_s >= 0:
                    yield frame, time_s
            waiting = []
        if self._faults:
            raise ValueError(self._faults[0])

    def _decode(self, packet: Any) -> list[Any]:
        try:
            return packet.decode()
        except library("av", self.path).FFmpegError:
            self._faults.append("a frame is damaged")
            return []

    def _packets(self) -> Iterator[Any]:
        """On one clock, though joined clips each have their own. The last flushes the decoder."""
        tick = self.stream.time_base
        is_mpeg, jump = self.format.startswith("mpeg"), _JUMP_S / tick
        last, shift, end, file_end_s, last_byte, video_byte = None, 0, 0, 0.0, 0, 0
        for packet in self.container.demux():
            if is_mpeg and packet.pts and packet.dts and abs(packet.pts - packet.dts) > jump:
                packet.pts = None  # FFmpeg has guessed it from the next clip
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.stream.type in ("video", "audio"):
                packet_end = stamp + (packet.duration or 0)
                file_end_s = max(file_end_s, float(packet_end * packet.time_base))
                last_byte = max(last_byte, (packet.pos or 0) + packet.size)
            if packet.stream is not self.stream:
                continue
            if packet.is_corrupt and not is_mpeg:  # there, a join sets the flag too
                self._faults.append("a frame is cut off")
            if packet.dts is not None:
                if last is not None and (
                    packet.dts < last or (is_mpeg and packet.dts > last + jump)
                ):
                    shift = end - stamp
                last, packet.dts = packet.dts, packet.dts + shift
            if stamp is not None:
                packet.pts = None if packet.pts is None else packet.pts + shift
                end = max(end, stamp + shift + (packet.duration or round(1 / self.rate / tick)))
                video_byte = (packet.pos or 0) + packet.size
            yield packet
        if not is_mpeg:
            self._check_length(float(end * tick), file_end_s, video_byte)
        elif last_byte < 0.9 * self.path.stat().st_size - 2**13:  # it declares no length
            self._faults.append("its last part holds no frames")

    def _check_length(self, end_s: float, file_end_s: float, last_byte: int) -> None:
        with self.path.open("rb") as file:
            head = file.read(4096)
            file.seek(last_byte)
            tail = file.read(2**24).partition(b"idx1")[0]
        if self.format == "avi":  # FFmpeg passes over empty frames, which repeat the one before
            length = self.stream.frames - len(re.findall(rb"\d\dd[bc]\0{4}", tail))
            length_s = float(length * self.stream.time_base)
        elif self.format == "mov":
            length_s = float((self.stream.duration or 0) * self.stream.time_base)
        else:  # the length is the whole file's, and the sound may outlast the pictures
            end_s, length_s = max(end_s, file_end_s), (self.container.duration or 0) / 1e6
        if end_s < length_s - max(0.5, 3 / self.rate):
            self._faults.insert(0, f"it stops after {end_s:.1f} of {length_s:.1f} s")
        sizes = [int.from_bytes(size, "little") for size in _ASF_BYTES.findall(head)]
        sizes += [int.from_bytes(size, "big") for size in _MATROSKA_BYTES.findall(head)]
        if self.format == "mov":
            sizes = [entry.pos + entry.size for entry in self.stream.index_entries]
        if max(sizes, default=0) > self.path.stat().st_size:
            self._faults.append(f"it is cut off after {end_s:.1f} s")


@contextmanager
def opened_video(path: Path) -> Iterator[Video]:
    """Any failure inside names the file."""
    av = library("av", path)
    try:
        with av.open(f"file:{path}", container_options=_FORMATS) as container:
            yield Video(container, path)
    except (av.FFmpegError, OSError, ValueError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "out of memory"
        raise CamrankError(
            f"{path} cannot be read as a video ({cause}); copy it from the camera again"
        ) from error
