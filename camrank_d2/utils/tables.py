"""Tables that open right in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .folders import atomic_write

Row = Iterable[object]


@contextmanager
def csv_file(path: Path, header: Row) -> Iterator[Callable[[Row], object]]:
    """Yield a function that adds a row. None is an empty cell; numbers stay numbers.

    The file is UTF-8 with the mark that Excel needs.
    """
    with (
        atomic_write(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        yield lambda row: writer.writerow(map(_cell, row))


def write_csv(path: Path, header: Row, rows: Iterable[Row]) -> None:
    with csv_file(path, header) as add:
        for row in rows:
            add(row)


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
