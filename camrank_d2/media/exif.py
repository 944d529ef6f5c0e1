"""When, where and by which camera a photo or video was taken, under the names that `Entry` has."""

import re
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


def of_photo(path: Path) -> Capture:
    """What is absent or damaged is left out: the photo itself may still be sound."""
    try:
        exif = read_exif(path)
    except CamrankError:
        return {}
    tags, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
    capture = _camera(tags.get(Base.Make), tags.get(Base.Model), tags.get(Base.BodySerialNumber))
    for time, offset in (  # an editor changes the last of these
        (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
        (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
        (Base.DateTime, Base.OffsetTime),
    ):
        if taken := _time(tags.get(time), tags.get(offset)):
            capture |= taken
            break
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        capture |= _place(
            _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS"),
            _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW"),
        )
    return capture


def of_frame(tags: Mapping[str, str], time_s: float) -> Capture:
    """From a video's tags. `creation_time` should be UTC, but many cameras write local time."""

    def tag(*names: str) -> str:
        return next((tags[name] for name in names if name in tags), "")

    capture = _camera(tag(f"{_APPLE}make", "make"), tag(f"{_APPLE}model", "model"))
    start = tag(f"{_APPLE}creationdate", "creation_time", "date")
    capture |= _time(start, start, time_s)
    if place := _PLACE.match(tag(f"{_APPLE}location.ISO6709", "location")):
        capture |= _place(*map(float, place.groups()))
    return capture


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return " ".join(text.partition("\0")[0].split())


def _camera(make: object, model: object, serial: object = None) -> Capture:
    make, model, serial = _text(make), _text(model), _text(serial)
    if model.lower().startswith(make.lower().partition(" ")[0]):  # "NIKON CORPORATION", "NIKON D7"
        make = ""
    name = " ".join(filter(None, (make, model, serial and f"#{serial}")))
    return {"camera": name} if name else {}


def _time(text: object, offset: object, later_s: float = 0) -> Capture:
    if not (parts := _TIME.match(_text(text))):
        return {}
    try:
        time = datetime(*map(int, parts.groups())) + timedelta(seconds=later_s)  # type: ignore[arg-type]
    except (ValueError, OverflowError):  # a clock that was never set writes zeros
        return {}
    capture: Capture = {"taken_at": time.isoformat(" ", "seconds")}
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
