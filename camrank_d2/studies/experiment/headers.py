"""Finding a program's columns in a row of names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

MS_PER_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
PIXELS = ("", "px", "dacspx", "adcspx", "rcspx")  # the last three are Tobii's screen pixels
RECTANGLE = ("left", "top", "width", "height")  # where the image was on the screen
OBSERVER = "observer|observer id|participant|participant id|subject|subject id"
IMAGE = "image|image name|image file|image id|stimulus|stimulus name|picture|img|file name"
_UNIT_SPELLINGS = {
    **dict.fromkeys(("sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("msec", "milliseconds"), "ms"),
    **dict.fromkeys(("μs", "usec", "microseconds"), "us"),
    **dict.fromkeys(("pix", "pixel", "pixels"), "px"),
}
_UNIT_WORDS = "|".join((*MS_PER_UNIT, *_UNIT_SPELLINGS, "px"))
_NAME_AND_UNIT = re.compile(rf"(.+?)(?:[\[(]([^\[(]*)[\])]|[ _.]({_UNIT_WORDS}))")


@dataclass(frozen=True)
class Format:
    name: str
    columns: Mapping[str, str]  # role -> its names, best first, between bars
    units: Mapping[str, str] = field(default_factory=dict)  # role -> unit, where the maker fixes it
    # Names such as Trial are no sign of a maker. Each of these lists roles that together are.
    signs: Sequence[str] = ()
    first: str | None = None  # a role that must be the first column


@dataclass(frozen=True)
class Header:
    format: Format
    names: Sequence[str]
    matches: Mapping[str, list[int]]  # role -> the columns with its name; two are a fault
    has_data: bool  # it has the columns that tell a table of data from one of notes

    def name(self, role: str) -> str:
        return self.names[self.matches[role][0]].strip()

    def column(self, name: str) -> int | None:
        """By its own spelling, or else whatever the case and punctuation."""
        for spell in (str.strip, _key):
            if spell(name) in (names := [*map(spell, self.names)]):
                return names.index(spell(name))
        return None

    def unit(self, role: str) -> str:
        return split_name(self.name(role))[1] or self.format.units.get(role, "")

    @property
    def fit(self) -> tuple[bool, int]:
        """How much the row looks like this format's header."""
        return self.has_data, len(self.matches)


@dataclass(frozen=True)
class TableKind:
    """Gaze tables, or tables of reaction times."""

    formats: Sequence[Format]  # of two that fit alike, the earlier wins
    roles: Sequence[str]  # those that the user may name
    data: Sequence[str]  # the roles that a table of data has

    def header(self, names: Sequence[str], mapping: Mapping[str, str]) -> Header:
        """The format that fits a row of names best, with the user's `mapping` laid over it."""
        spelt: dict[str, list[int]] = {}
        columns: dict[str, list[tuple[int, str]]] = {}
        for index, name in enumerate(names):
            key, unit = split_name(name)
            spelt.setdefault(name.strip(), []).append(index)
            columns.setdefault(key, []).append((index, unit))

        def find(role: str, wanted: str, spelling_counts: bool) -> list[int]:
            if spelling_counts and wanted in spelt:  # Data Viewer has TRIAL_INDEX and Trial_Index_
                return spelt[wanted]
            key, unit = split_name(wanted)
            found = columns.get(key, []) if key else []
            if role in ("x", "y", *RECTANGLE) and not unit:  # Tobii repeats these in other units
                found = [(i, u) for i, u in found if u in PIXELS]
            return [i for i, u in found if not unit or u == unit]

        mapped = {role: find(role, name.strip(), True) for role, name in mapping.items()}
        headers = []
        for known in self.formats:
            own = {}
            for role, wanted in known.columns.items():
                choices = (find(role, name, bool(known.signs)) for name in wanted.split("|"))
                own[role] = next(filter(None, choices), [])
            shown = any(all(own[role] for role in sign.split()) for sign in known.signs or [""])
            if shown and (known.first is None or own[known.first] == [0]):
                matches = {role: found for role, found in (own | mapped).items() if found}
                headers.append(Header(known, names, matches, set(self.data) <= set(matches)))
        return max(headers, key=lambda header: header.fit)


def _key(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def unit_name(text: str) -> str:
    return _UNIT_SPELLINGS.get(_key(text), _key(text))


@lru_cache(4096)
def split_name(column: str) -> tuple[str, str]:
    """Name and unit, whatever the case and punctuation: "Onset [ms]" and "onset_ms" are one."""
    match = _NAME_AND_UNIT.fullmatch(column.strip().casefold())
    if match is None:
        return _key(column), ""
    return _key(match[1]), unit_name(match[2] or match[3] or "")
