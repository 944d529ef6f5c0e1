"""The user's table of where each camera stood."""

import csv
import json
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..errors import CamrankError
from ..media.photos import fold

_LIMITS = {"latitude": 90, "longitude": 180, "utc_offset_h": 14}
_NEEDED = ("folder", "latitude", "longitude")


class Site(NamedTuple):
    folder: str  # as in photos.csv
    latitude: float | None = None
    longitude: float | None = None
    utc_offset_h: float | None = None

    def holds(self, path: PurePosixPath) -> bool:
        return self.folder == "." or fold(str(path)).startswith(fold(self.folder) + "/")


def read_sites(path: Path) -> list[Site]:
    content = path.read_bytes()
    try:
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeError:
        raise CamrankError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    for top, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        header = [
            "_".join(re.findall(r"[a-z0-9]+", cell)) for cell in line.lower().split(delimiter)
        ]
        if set(_NEEDED) <= set(header):
            rows = csv.DictReader(
                lines[top + 1 :], header, delimiter=delimiter, skipinitialspace=True
            )
            break
    else:
        raise CamrankError(f"{path} needs the columns {', '.join(_NEEDED)}; save it so, as CSV")
    sites: dict[str, Site] = {}
    for row in rows:
        where = f"{path}, line {top + 1 + rows.line_num}"
        cells = {
            key: (row.get(key) or "").replace("\xa0", " ").strip() for key in ("folder", *_LIMITS)
        }
        if any(row.get(None, ())):
            raise CamrankError(f"{where} has more cells than the header; write decimals as 1.5")
        if any(cells.values()):
            folder = str(PurePosixPath(cells["folder"].replace("\\", "/")))
            if not cells["folder"] or fold(folder) in sites:
                raise CamrankError(f"{where} needs a folder that no other line has")
            given = (key for key in _LIMITS if key in _NEEDED or cells[key])
            sites[fold(folder)] = Site(folder, *(_number(cells[k], k, where) for k in given))
    return list(sites.values())


def _number(text: str, column: str, where: str) -> float:
    limit = _LIMITS[column]
    with suppress(ValueError):
        if abs(number := float(text.replace(",", ".").replace("−", "-"))) <= limit:
            return number
    raise CamrankError(f"{where}: {column} is {text!r}; give a decimal from -{limit} to {limit}")
