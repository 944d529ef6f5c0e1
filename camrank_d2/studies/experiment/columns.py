"""Checking that a sheet has the columns that labels need, and picking them out."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from ...errors import CamrankError
from .headers import MS_PER_UNIT, PIXELS, unit_name
from .options import LogOptions
from .sheets import Sheet


def check_columns(
    sheet: Sheet, options: LogOptions, needed: Sequence[str], other_remedy: str = ""
) -> None:
    header = sheet.header
    names = [name.strip()[:40] for name in header.names if name.strip()]
    listed = ", ".join(names[:60]) + ", ..." * (len(names) > 60)
    for role, name in options.columns.items():
        if role not in header.matches:
            raise CamrankError(f"{sheet.source} has no column {name!r}. It has: {listed}")
    if missing := [role for role in needed if role not in header.matches]:
        remedy = "pass " + " ".join(f"--column {role}=NAME" for role in missing) + other_remedy
        raise CamrankError(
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
