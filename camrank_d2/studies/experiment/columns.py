"""Checking that a sheet has the columns that labels need, and picking them out."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from ...errors import CamrankError
from ...media.photos import fold
from .headers import MS_PER_UNIT, PIXELS, unit_name
from .options import LogOptions
from .sheets import Rows, Sheet


class IncompleteTable(CamrankError):
    """It lacks columns or rows, as the file of an aborted run does."""


def check_columns(
    sheet: Sheet, options: LogOptions, needed: Sequence[str], other_remedy: str = ""
) -> None:
    header = sheet.header
    names = [name.strip()[:40] for name in header.names if name.strip()]
    if not names:
        raise IncompleteTable(f"{sheet.source} is empty; export it again")
    listed = ", ".join(names[:60]) + ", ..." * (len(names) > 60)
    absent = [name for role, name in options.columns.items() if role not in header.matches]
    for name in absent + [name for name in options.where if header.column(name) is None]:
        raise IncompleteTable(f"{sheet.source} has no column {name!r}. It has: {listed}")
    if missing := [role for role in needed if role not in header.matches]:
        remedy = "pass " + " ".join(f"--column {role}=NAME" for role in missing) + other_remedy
        raise IncompleteTable(
            f"{sheet.source} has no column for {', '.join(missing)}; {remedy}. It has: {listed}"
        )
    for role, columns in header.matches.items():
        if len(columns) > 1:
            both = " and ".join(repr(header.names[column]) for column in columns[:2])
            raise CamrankError(f"{sheet.source}: {both} could each be {role}; choose with --column")
    for role in {"x", "y"} & set(header.matches):
        if header.unit(role) not in (*PIXELS, "mcspx") and "norm" not in header.unit(role):
            raise CamrankError(f"{sheet.source}: {header.name(role)!r} is not in pixels")


def ms_per_unit(sheet: Sheet, role: str, clock: str, options: LogOptions) -> float:
    """--time-unit is that of the `clock` role, and of any other time with no unit of its own."""
    header = sheet.header
    if role not in header.matches:
        return 1.0
    unit = header.unit(role)
    if options.time_unit and (role == clock or unit not in MS_PER_UNIT):
        unit = unit_name(options.time_unit)
    elif not unit and clock in header.matches:
        unit = header.unit(clock)
    if unit not in MS_PER_UNIT:
        raise CamrankError(
            f"{sheet.source}: the unit of {header.name(role)!r} is not stated; "
            "pass --time-unit with s, ms, us or ns"
        )
    return MS_PER_UNIT[unit]


def chosen_rows(sheet: Sheet, options: LogOptions) -> Rows:
    """Those that have, in each column that --where names, one of the values given for it."""
    rows = sheet.rows
    for name, values in options.where.items():
        if (column := sheet.header.column(name)) is not None:
            rows = _with_value(rows, column, values, f"{sheet.source} has no row with that {name}")
    return rows


def _with_value(rows: Rows, column: int, values: Sequence[str], fault: str) -> Rows:
    wanted, seen = {fold(value.strip()) for value in values}, set()
    for line, cells in rows:
        seen.add(value := fold(cell(cells, column).strip()))
        if value in wanted:
            yield line, cells
    if seen and not wanted & seen:
        raise IncompleteTable(f"{fault}; --where can choose from {some(sorted(seen), 12)}")


def some(names: Iterable[str], most: int = 3) -> str:
    """A few names for a message."""
    names = list(names)
    return ", ".join(repr(name[:80]) for name in names[:most]) + ", ..." * (len(names) > most)


def picked_rows(sheet: Sheet) -> Iterator[tuple[int, Sequence[str]]]:
    """Each row's cells in the order of the header's roles."""
    names = list(sheet.header.names)
    width = max(number for number, name in enumerate(names, 1) if name.strip())
    wanted = [columns[0] for columns in sheet.header.matches.values()]
    pick = itemgetter(*wanted)
    header = pick(names)
    for line, cells in sheet.rows:
        if len(cells) > width and "".join(cells[width:]).strip():
            raise CamrankError(
                f"{sheet.source}, line {line} has more cells than the header has names; "
                "quote any cell that holds the separator, and name every column"
            )
        picked = pick(cells) if len(cells) >= width else tuple(cell(cells, at) for at in wanted)
        if picked != header and any(picked):  # files joined end to end repeat the header
            yield line, picked


def cell(cells: Sequence[str], column: int | None) -> str:
    """Empty where the row stops short, or there is no such column."""
    return cells[column] if column is not None and column < len(cells) else ""
