"""Gaze files of any format as one frame of rows, with times in ms.

Beside `Log`'s columns: trial, fixation (text), eye, onset, duration, zero (stimulus onset, on the
clock of `onset`), timed (the row has a time), left, top, width and height. A row with no position
(NaN) only shows that the observer saw the image.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..experiment.columns import check_columns, ms_per_unit, picked_rows
from ..experiment.log import Axes, Log, Source, named_sheets, table_remarks, who_saw_what
from ..experiment.options import LogOptions
from ..experiment.sheets import Sheet
from ..experiment.table import Table, recode
from . import begaze, gazepoint, tobii
from .formats import BEGAZE_EVENTS, EYELINK, GAZE, GAZEPOINT, METRICS, PLAIN, STUDIO, TOBII

LEFT, RIGHT, BOTH = range(3)
_EYES = {
    **dict.fromkeys(("l", "left"), LEFT),
    **dict.fromkeys(("r", "right"), RIGHT),
    **dict.fromkeys(("", "b", "both", "binocular", "average", "mono"), BOTH),
}
_FIXATION = re.compile(r"(fix(ation)?|efix|visual intake)( [lrb])?")
_OTHER_EVENT = re.compile("sacc|blink|pursuit|unclassified|not ?found|separator|user|message")


def read_logs(files: Sequence[Path], options: LogOptions, notes: list[str]) -> Log:
    tables = []
    remarks: Counter[str] = Counter()
    for sheet, name in named_sheets(files, GAZE, options):
        known = sheet.header.format
        name = gazepoint.observer_name(name) if known is GAZEPOINT else name
        source = Source(sheet.source, known.name, Axes.of(sheet, options), known in (TOBII, STUDIO))
        tables.append((source, _read(sheet, options, name, remarks)))
    notes += table_remarks(remarks, len(tables))
    return Log.join(tables)


def _table(sheet: Sheet, options: LogOptions) -> Table:
    known, roles = sheet.header.format, list(sheet.header.matches)
    needed = ["x", "y", "duration" if options.clock == "durations" else "onset"]
    remedy = ""
    if "duration" in roles and "onset" not in roles:
        remedy = (
            f". Or export {known.columns['onset'].partition('|')[0]} too, or pass --clock "
            "durations to add up the durations, which leaves out the time in saccades"
        )
    check_columns(sheet, options, needed + ["image"] * (known is not BEGAZE_EVENTS), remedy)
    if known is BEGAZE_EVENTS:
        return Table(sheet.source, begaze.ROLES, begaze.event_rows(sheet), options.decimal)
    rows = picked_rows(sheet)
    if known in (TOBII, STUDIO) and "onset" in roles:
        rows = tobii.first_samples(rows, roles.index("onset"))
    return Table(sheet.source, roles, rows, options.decimal)


def _read(
    sheet: Sheet, options: LogOptions, default_observer: str, remarks: Counter[str]
) -> dict[str, np.ndarray]:
    known = sheet.header.format
    table = _table(sheet, options)
    x, y = _positions(
        table, gazepoint.fixation_rows(table) if known is GAZEPOINT else None, remarks
    )
    is_fixation = ~np.isnan(x)

    def times(role: str, rows: np.ndarray | None) -> np.ndarray:
        return table.numbers(role, rows) * _ms_per_unit(sheet, role, options)

    recorded = known in (TOBII, STUDIO, BEGAZE_EVENTS)  # showings are found on the clock
    onset = times("onset", None if recorded else is_fixation)
    duration = times("duration", is_fixation)
    clock_role = "duration" if options.clock == "durations" else "onset"
    table.refuse(
        is_fixation & np.isnan(duration if options.clock == "durations" else onset),
        f"the fixation has no {clock_role}; correct or remove the row",
    )
    image, trial, zero = table.text("image"), table.text("trial"), np.full(len(table), np.nan)
    if recorded:
        image, showing, zero = (begaze if known is BEGAZE_EVENTS else tobii).showings(table, onset)
        trial = recode(showing, str)
    elif known is METRICS:
        image, trial = tobii.intervals(table, options.clock is None)
    elif known is PLAIN:
        table.refuse(is_fixation & (image == ""), "the row has a position but no image")
    if "stimulus_onset" in table:
        zero = times("stimulus_onset", is_fixation)
        table.refuse(is_fixation & np.isnan(zero), "the fixation has no stimulus onset")
    elif known is EYELINK and "onset" in table:
        zero = _period_start(table, is_fixation)
        if np.isnan(zero[is_fixation]).any() and options.clock is None:
            remarks[
                "onsets count from the start of the trial's recording. If the image came later, "
                "export an interest period that starts with it, with IP_START_TIME and "
                "TRIAL_START_TIME."
            ] += 1

    columns = who_saw_what(table, image, default_observer)
    shown = image != ""
    if (table.text("observer") == "").all():
        remarks["nothing names the observer, so each table is taken for one observer."] += 1
    eye = recode(table.text("eye", lower=True), lambda text: _EYES.get(text, -1)).astype(np.int8)
    table.refuse(is_fixation & (eye < 0), "but it must be left, right or both", "eye")
    columns |= {
        "trial": trial,
        "fixation": table.text("fixation"),
        "eye": eye,
        "x": x,
        "y": y,
        "onset": onset,
        "duration": duration,
        "zero": zero,
        "timed": table.given("onset") | table.given("duration"),
        **table.rectangle(is_fixation & shown),
    }
    return {name: column[shown] for name, column in columns.items()}


def _positions(
    table: Table, is_fixation: np.ndarray | None, remarks: Counter[str]
) -> tuple[np.ndarray, np.ndarray]:
    """(N,) x and y of the rows that are fixations; NaN in the others."""
    if is_fixation is None:
        is_fixation = np.ones(len(table), bool)
    if "event" in table:
        event = table.text("event", lower=True)
        is_fixation = is_fixation & recode(event, _FIXATION.fullmatch).astype(bool)
        unknown = ~is_fixation & ~recode(event, _OTHER_EVENT.search).astype(bool)
        table.refuse(
            ~np.isnan(table.numbers("x", unknown)),
            "not Fixation or another eye movement; correct it, or rename the column",
            "event",
        )
    x, y = table.positions(is_fixation)
    if (is_fixation & np.isnan(x) & table.given("onset")).any():
        remarks["some rows have a time but no position, and are not counted as fixations."] += 1
    return x, y


def _ms_per_unit(sheet: Sheet, role: str, options: LogOptions) -> float:
    header = sheet.header
    if role == "duration" and options.clock != "durations" and not options.time_unit:
        bare = "duration" in header.matches and not header.unit("duration")
        if bare and header.unit("onset") != "ms":
            return np.nan  # often in ms whatever the clock is in, and labels can do without it
    return ms_per_unit(sheet, role, "onset", options)


def _period_start(table: Table, is_fixation: np.ndarray) -> np.ndarray:
    """Fixations count from the trial's start; the two starts are on the tracker's clock.

    A period that starts with the trial is the default one, and says nothing of the image: NaN.
    """
    if "period_start" not in table:
        return np.full(len(table), np.nan)
    start = table.numbers("period_start", is_fixation) - table.numbers("trial_start", is_fixation)
    table.refuse(
        is_fixation & np.isnan(start), "both IP_START_TIME and TRIAL_START_TIME are needed"
    )
    if "trial" in table:
        trials = pd.Series(start).groupby([table.text("observer"), table.text("trial")])
        table.refuse(
            is_fixation & (start != trials.transform("first").to_numpy()),
            "the trial has a second interest period; export only the one that shows the image",
        )
    return np.where(start == 0, np.nan, start)
