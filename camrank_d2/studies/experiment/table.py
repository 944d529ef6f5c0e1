"""The wanted columns of a sheet, as text or numbers, with messages that name the line."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import count, islice

import numpy as np
import pandas as pd

from ...errors import CamrankError
from .headers import RECTANGLE

MISSING = frozenset({"", ".", "-", "nan", "na", "n/a", "#n/a", "null", "none", "undefined"})
_NUMERIC = ("x", "y", "onset", "time", "duration", "stimulus_onset", *RECTANGLE)
_MARKS = {"point": ".", "comma": ","}
_LARGEST = 1e19  # past a clock in nanoseconds; sums of larger numbers would overflow
_CHUNK = 128  # rows; few enough to be freed before the garbage collector looks at them


def _either_way(mark: str) -> re.Pattern[str]:
    """1,234 or 1.234: the mark may group thousands as well as start the decimals."""
    return re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")


class Table:
    """Rows arrive as (line, cells by role). Each distinct text is kept, and parsed, only once."""

    def __init__(
        self,
        source: str,
        roles: Sequence[str],
        rows: Iterable[tuple[int, Sequence[str]]],
        decimal: str | None,
    ) -> None:
        self.source = source
        self._stated_mark = _MARKS.get(decimal or "")
        lines = array("i")
        codes = [array("i") for _ in roles]
        seen: list[dict[str, int]] = [defaultdict(count().__next__) for _ in roles]
        rows = iter(rows)
        while chunk := list(islice(rows, _CHUNK)):
            numbers, cells = zip(*chunk, strict=True)
            lines.extend(numbers)
            for coded, known, column in zip(codes, seen, zip(*cells, strict=True), strict=True):
                coded.extend(map(known.__getitem__, column))
        self.lines = np.array(lines, int)
        self._codes = {
            role: np.array(coded, np.int32) for role, coded in zip(roles, codes, strict=True)
        }
        self._values = {
            role: [text.strip() for text in known] for role, known in zip(roles, seen, strict=True)
        }

    def __contains__(self, role: str) -> bool:
        return role in self._codes

    def __len__(self) -> int:
        return len(self.lines)

    def refuse(self, rows: np.ndarray, problem: str, role: str | None = None) -> None:
        """Raise at the first of the (N,) bool rows, if any, showing its cell for `role`."""
        if rows.any():
            row = rows.argmax()
            cell = f"{role} is {self.text(role)[row][:40]!r}, " if role else ""
            raise CamrankError(f"{self.source}, line {self.lines[row]}: {cell}{problem}")

    def text(self, role: str, lower: bool = False) -> np.ndarray:
        """(N,) str; empty for a missing cell or column."""
        if role not in self:
            return np.full(len(self), "", object)
        values = (text.casefold() if lower else text for text in self._values[role])
        if role != "image":  # a file's name may need its odd spaces
            values = (" ".join(text.split()) for text in values)
        kept = ["" if text in ("-", ".") else text for text in values]
        return np.array(kept, object)[self._codes[role]]

    def numbers(self, role: str, rows: np.ndarray | None = None) -> np.ndarray:
        """(N,) float; NaN for a missing cell or column, and outside the (N,) bool `rows`."""
        if role not in self:
            return np.full(len(self), np.nan)
        values = self._values[role]
        mark = self._decimal_mark
        other = "[" + ".,".replace(mark, "") + r"\s'’]"
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}({other}\d{{3}})+([{mark}]\d*)?")

        def parse(text: str) -> float:
            """Infinity for what is not a number."""
            text = unicodedata.normalize("NFKC", text)
            if mark == "," and "." in text and not grouped.fullmatch(text):
                return np.inf
            try:
                if mark == "." or "." not in text:
                    return float(text.replace(mark, ".").replace("−", "-"))
            except ValueError:
                pass
            if grouped.fullmatch(text):
                return float(re.sub(other, "", text).replace(mark, "."))
            return np.nan if text.casefold() in MISSING else np.inf

        parsed = np.array([np.nan if text in MISSING else parse(text) for text in values])
        column = parsed[self._codes[role]]
        if rows is not None:
            column[~rows] = np.nan
        self.refuse(
            abs(column) > _LARGEST, "which is not a number; correct or remove the row", role
        )
        return column

    def given(self, role: str) -> np.ndarray:
        """(N,) bool: the cells that hold something."""
        return recode(self.text(role, lower=True), lambda text: text not in MISSING).astype(bool)

    def positions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N,) x and y, as `numbers` gives them."""
        x, y = self.numbers("x", rows), self.numbers("y", rows)
        self.refuse(
            np.isnan(x) != np.isnan(y), "only one of x and y is given; give both or neither"
        )
        return x, y

    def rectangle(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """(N,) left, top, width and height of the image on the screen."""
        sides = {role: self.numbers(role, rows) for role in RECTANGLE}
        for side in ("width", "height"):
            self.refuse(sides[side] < 1 / _LARGEST, "but it must be above 0", side)
        return sides

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that some number proves, as 12,5 does. 1,234 alone proves nothing."""
        if self._stated_mark:
            return self._stated_mark
        roles = [role for role in _NUMERIC if role in self]
        for mark, other in (".,", ",."):
            proof = re.compile(
                rf"[-+]?([\d\s'{other}]*[{mark}]\d+(e[-+]?\d+)?|\d+([{other}]\d{{3}}){{2,}})", re.I
            )
            unsure = _either_way(mark)
            texts = (text for role in roles for text in self._values[role])
            if any(proof.fullmatch(text) and not unsure.fullmatch(text) for text in texts):
                return mark
        for role in roles:
            # Three decimals on every number is a usual way to print; on only some, it is not.
            whole = any(text.isdigit() for text in self._values[role])
            unsure = _either_way(".," if whole else ",")
            doubtful = np.array([bool(unsure.fullmatch(text)) for text in self._values[role]])
            self.refuse(
                doubtful[self._codes[role]],
                "which may hold decimals or thousands; pass --decimal point or --decimal comma",
                role,
            )
        return "."


def changes(*columns: np.ndarray) -> np.ndarray:
    """(N,) bool: the rows where any of the (N,) columns differs from the row above."""
    differs = np.arange(len(columns[0])) == 0
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def recode(texts: np.ndarray, change: Callable[[str], object]) -> np.ndarray:
    """Apply `change` to (N,) texts, once for each distinct one."""
    codes, distinct = pd.factorize(texts)
    return np.array([change(text) for text in distinct], object)[codes]


def last_number(texts: np.ndarray) -> np.ndarray:
    """(N,) float: the 12 of "Trial 12", by which trials are put in order; 0 if there is none."""
    return recode(texts, lambda text: float((re.findall(r"\d+", text) or ["0"])[-1])).astype(float)
