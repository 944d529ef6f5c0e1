"""Text files and workbooks as rows of text, below whichever row is the header."""

import csv
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from ...errors import CamrankError
from .headers import Header, TableKind
from .options import LogOptions

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Data Viewer names its text files .xls
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 100  # lines
_LONGEST_LINE = 1 << 20
_MOST_CELLS = 2 * 10**8  # a sheet is held whole, with its empty cells
_NOT_TABLES = {
    rb"\ASR_RESEARCH|(?m:^(\*\* CONVERTED FROM|MSG\s+\d|EFIX\s+[LR]\s))": "an EyeLink EDF or ASC "
    "file; open the EDF in Data Viewer, and export a fixation report",
    rb'\A\W{0,8}(\[\s*\{\s*"|\{\s*"\w+"\s*:)': "JSON; save the data as CSV",
}

Rows = Iterator[tuple[int, list[str]]]  # line number, cells


@dataclass(frozen=True)
class Sheet:
    source: str  # for messages
    title: str  # of a sheet that is one of several; otherwise empty
    header: Header
    above: Sequence[str]  # the lines above the header
    rows: Rows


def read_sheets(path: Path, kind: TableKind, options: LogOptions) -> Iterator[Sheet]:
    """A text file's one table, or every sheet of a workbook that has the columns of data."""
    with path.open("rb") as file:
        start = file.read(4096)
    for mark, remedy in _NOT_TABLES.items():
        if re.search(mark, start):
            raise CamrankError(f"{path} is {remedy}")
    if start.startswith(_WORKBOOK_MARKS):
        yield from _workbook(path, kind, options)
        return
    # A stray byte is harmless outside the image names, and `logs` looks for it in those.
    encoding = options.encoding or json.detect_encoding(start)
    with path.open(encoding=encoding, errors="backslashreplace", newline="") as text:
        try:
            top = [text.readline(_LONGEST_LINE) for _ in range(_HEADER_WITHIN)]
            yield _text_sheet(str(path), [line for line in top if line], text, kind, options)
        except UnicodeError as error:
            raise CamrankError(f"{path} is not {encoding}; check --encoding") from error


def _text_sheet(
    source: str, top: list[str], rest: Iterable[str], kind: TableKind, options: LogOptions
) -> Sheet:
    splits = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(top)
        for delimiter in _DELIMITERS
        if delimiter in line and len(line) < csv.field_size_limit() and "\0" not in line
    ]
    if not "".join(top).strip():
        return Sheet(source, "", kind.header([], options.columns), [], iter(()))
    if not splits:
        raise CamrankError(f"{source} is not a table; save the data as CSV, TSV or xlsx")
    best, header = _best_header([cells for *_, cells in splits], kind, options)
    number, delimiter, _ = splits[best]

    def rows() -> Rows:
        lines = chain(top[number + 1 :], rest)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = number + 2
        try:
            for cells in reader:
                yield line, cells
                line = number + 2 + reader.line_num
        except csv.Error as error:
            raise CamrankError(f"{source}, line {line}: {error}; check its quotes") from error

    return Sheet(source, "", header, top[:number], rows())


def _best_header(
    rows: Sequence[Sequence[str]], kind: TableKind, options: LogOptions
) -> tuple[int, Header]:
    best = 0, kind.header(rows[0], options.columns)
    for number, cells in enumerate(rows):
        if best[1].fit >= (True, 4):
            break
        if (header := kind.header(cells, options.columns)).fit > best[1].fit:
            best = number, header
    return best


def _workbook(path: Path, kind: TableKind, options: LogOptions) -> Iterator[Sheet]:
    sheets = []
    try:
        _check_extent(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            if not (sheet := book.get_sheet_by_name(name)).height:
                continue
            rows = enumerate((list(map(_text, row)) for row in sheet.iter_rows()), 1)
            top = list(islice(rows, _HEADER_WITHIN))
            best, header = _best_header([cells for _, cells in top], kind, options)
            above = ["\t".join(cells) for _, cells in top[:best]]
            sheets.append((name, header, above, chain(top[best + 1 :], rows)))
    except (CalamineError, *_BROKEN_ZIP) as error:
        raise CamrankError(f"{path} cannot be read as a workbook ({error})") from error
    if not sheets:
        raise CamrankError(f"{path} is empty; export it again")
    # Notes may sit beside the data. With no data at all, the nearest sheet says what is missing.
    wanted = [found for found in sheets if found[1].has_data]
    for name, header, above, below in wanted or [max(sheets, key=lambda found: found[1].fit)]:
        yield Sheet(f"{path}, sheet {name}", name if len(wanted) > 1 else "", header, above, below)


def _check_extent(path: Path) -> None:
    """One stray cell in a far corner of an xlsx sheet would take all the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        for name in (name for name in book.namelist() if name.startswith("xl/worksheets/")):
            with book.open(name) as sheet:
                last = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', sheet.read(4096))
            if last:
                width = sum((c - ord("@")) * 26**place for place, c in enumerate(last[1][::-1]))
                if width * int(last[2]) > _MOST_CELLS:
                    raise CamrankError(
                        f"{path} reaches to cell {(last[1] + last[2]).decode()}, over "
                        f"{_MOST_CELLS:,} cells; delete the stray cells, or save it as CSV"
                    )


def _text(cell: object) -> str:
    """A workbook keeps 1001 as 1001.0. Six decimals keep 1.234 from reading as a thousand."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.6f}"
    return str(cell)
