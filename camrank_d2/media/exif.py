"""When, where and by which camera a photo or video was taken, under the names that `Entry` has."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from ..errors import CamrankError
from .images import read_exif

Capture = dict[str, Any]

_TIME = re.compile(r"(\d{4})\D(\d\d?)\D(\d\d?)\D+(\d\d?)\D(\d\d)\D(\d\d)")
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)$")
_PLACE = re.compile(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)")  # ISO 6709, in degrees
_APPLE = "com.apple.quicktime."
# Reconyx's maker notes, by their first bytes: where the clock and the serial number are, and the
# order of the clock's second, minute, hour, day, month and year. The offsets are ExifTool's.
_RECONYX = {
    b"\x01\xf1": ("<22x6H8x30s", "SMHmdY"),  # HyperFire
    b"RECONYXH2\0": ("<62x6H52x30s", "SMHdmY"),
    b"RECONYXMF\0": ("<78x6H50x30s", "SMHmdY"),
    b"RECONYXUF\0": ("<59x5BH9x15s", "SMHdmY"),
    b"RECONYXHF4K\0": ("<47x5BH78x15s", "SMHdmY"),
}


def of_photo(path: Path) -> Capture:
    """What is absent or damaged is left out: the photo itself may still be sound."""
    try:
        exif = read_exif(path)
    except CamrankError:
        return _file_time(path)
    tags, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
    noted_time, serial = _reconyx(tags.get(Base.MakerNote))
    make = tags.get(Base.Make) or (serial and "RECONYX")
    capture = _camera(make, tags.get(Base.Model), tags.get(Base.BodySerialNumber) or serial)
    capture |= (
        _time("exif", tags.get(Base.DateTimeOriginal), tags.get(Base.OffsetTimeOriginal))
        or _time("exif", tags.get(Base.DateTimeDigitized), tags.get(Base.OffsetTimeDigitized))
        or _time("maker_note", noted_time)
        or _time("exif", tags.get(Base.DateTime), tags.get(Base.OffsetTime))  # editors change it
        or _file_time(path)
    )
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        capture |= _place(
            _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS"),
            _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW"),
        )
    return capture


def of_frame(path: Path, tags: Mapping[str, str], time_s: float) -> Capture:
    """From a video's tags. `creation_time` should be UTC, but many cameras write local time."""

    def tag(*names: str) -> str:
        return next((tags[name] for name in names if name in tags), "")

    capture = _camera(tag(f"{_APPLE}make", "make"), tag(f"{_APPLE}model", "model"))
    start = tag(f"{_APPLE}creationdate", "creation_time", "date")
    capture |= _time("video", start, start, time_s) or _file_time(path, time_s)
    if place := _PLACE.match(tag(f"{_APPLE}location.ISO6709", "location")):
        capture |= _place(*map(float, place.groups()))
    return capture


def _reconyx(note: object) -> tuple[str, str]:
    """The time and the serial number, which these cameras may keep nowhere else."""
    for start, (layout, order) in _RECONYX.items():
        if isinstance(note, bytes) and note.startswith(start):
            *clock, serial = struct.unpack_from(layout, note.ljust(256, b"\0"))
            if clock[-1] > 9999:  # some write the clock alone in big-endian order
                clock = [value >> 8 | (value & 255) << 8 for value in clock]
            time = "{Y}-{m}-{d} {H}:{M:02}:{S:02}".format(**dict(zip(order, clock, strict=True)))
            return time, _text(
                serial.decode("utf-16-le" if len(serial) == 30 else "ascii", "ignore")
            )
    return "", ""


def _file_time(path: Path, later_s: float = 0) -> Capture:
    try:
        return _time("file", datetime.fromtimestamp(path.stat().st_mtime), None, later_s)
    except (OSError, ValueError, OverflowError):
        return {}


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return " ".join(text.partition("\0")[0].split())


def _camera(make: object, model: object, serial: object = None) -> Capture:
    make, model, serial = _text(make), _text(model), _text(serial)
    if model.lower().startswith(make.lower().partition(" ")[0]):  # "NIKON CORPORATION", "NIKON D7"
        make = ""
    name = " ".join(filter(None, (make, model, serial and f"#{serial}")))
    return {"camera": name} if name else {}


def _time(source: str, text: object, offset: object = None, later_s: float = 0) -> Capture:
    parts = _TIME.match(_text(text))
    if not parts or int(parts[1]) <= 1970:  # a clock that was never set
        return {}
    try:
        time = datetime(*map(int, parts.groups())) + timedelta(seconds=later_s)  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return {}
    capture: Capture = {"taken_at": time.isoformat(" ", "seconds"), "time_source": source}
    if zone := _OFFSET.search(_text(offset)):
        capture["utc_offset_h"] = int(zone[1] + "1") * (int(zone[2]) + int(zone[3]) / 60)
    return capture


def _degrees(value: Any, side: object, sides: str) -> float:
    parts = value if isinstance(value, tuple) else (value,)
    size = sum(float(part) / 60**place for place, part in enumerate(parts))
    return -abs(size) if list(sides).index(_text(side)[:1].upper()) else size


def _place(latitude: float, longitude: float) -> Capture:
    """A receiver without a fix writes 0, 0 or 0/0."""
    if (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180:
        return {"latitude": round(latitude, 7), "longitude": round(longitude, 7)}
    return {}
