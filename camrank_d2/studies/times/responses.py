"""Tables of responses as one frame of rows, with times in ms.

Beside `Log`'s columns: trial (text), instance (from 1; NaN if unsaid), time (NaN for no response),
wrong, timed_out, screen (its kind), and the table's has_positions and anonymous (no observer).
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ...errors import CamrankError
from ...io.dataset import Sample
from ..experiment.columns import IncompleteTable, check_columns, ms_per_unit, picked_rows, some
from ..experiment.headers import IMAGE, OBSERVER, RECTANGLE, Format, TableKind
from ..experiment.log import Axes, Log, Source, named_sheets, on_samples, who_saw_what
from ..experiment.options import LogOptions
from ..experiment.sheets import Sheet
from ..experiment.stimuli import ImageIndex
from ..experiment.table import MISSING, Table, recode

_COLUMNS = {
    "observer": OBSERVER,
    "image": IMAGE,
    "time": "rt|reaction time|response time|search time|time",
    "instance": "instance",
    "x": "x|click x",
    "y": "y|click y",
    "correct": "correct|found|hit|accuracy",
    "timed_out": "timed out|timeout",
    "trial": "trial",
}
PLAIN = Format("plain table", _COLUMNS)
JSPSYCH = Format(
    "jsPsych",
    _COLUMNS | {"observer": f"{OBSERVER}|run_id", "trial": "trial_index", "screen": "trial_type"},
    {"time": "ms"},
    signs=("screen trial",),
)
PSYCHOPY = Format(
    "PsychoPy", _COLUMNS | {"sign": "psychopyVersion|frameRate"}, {"time": "s"}, signs=("sign",)
)
GORILLA = Format(
    "Gorilla",
    _COLUMNS
    | {"observer": "Participant Private ID", "trial": "Trial Number", "sign": "Event Index"}
    | {"screen": "Zone Type|Response Type"},
    {"time": "ms"},
    signs=("sign observer",),
)
OPENSESAME = Format(  # its accuracy is a running percentage
    "OpenSesame",
    _COLUMNS | {"observer": f"{OBSERVER}|subject_nr", "correct": "correct", "sign": "subject_nr"},
    {"time": "ms"},
    signs=("sign",),
)
TIMES = TableKind(
    (PLAIN, JSPSYCH, PSYCHOPY, GORILLA, OPENSESAME),
    (*_COLUMNS, "stimulus_onset", *RECTANGLE),
    ("image", "time"),
)

_YES = ("1", "1.0", "true", "t", "yes", "y", "correct", "hit", "found", "timeout")
_NO = ("0", "0.0", "false", "f", "no", "n", "incorrect", "wrong", "miss")
_TIME_OUT = re.compile(r"time[sd]?[ _-]?out|no response|not found|miss(ed)?")
_IMAGE_TAG = re.compile(r"""<img\b[^<>]*?\bsrc\s*=\s*(?:"([^"?]*)|'([^'?]*)|([^\s>?]+))""", re.I)
CHOOSE_ROWS = "choose the rows of the responses with --where COLUMN=VALUE"
_MOST_CLICKS = 50  # in one cell; more are the mouse's path


def read_responses(
    files: Sequence[Path], samples: Sequence[Sample], options: LogOptions, notes: list[str]
) -> Log:
    tables, aborted, index = [], {}, ImageIndex(samples)
    for sheet, name in named_sheets(files, TIMES, options):
        known, axes = sheet.header.format, Axes.of(sheet, options)
        axes = replace(axes, origin="centre") if known is PSYCHOPY else axes
        rows = []
        try:
            rows = list(sheet.rows)
            columns = _read(_with_time_column(sheet, rows, options), options, name, index)
            tables.append((Source(sheet.source, known.name, axes), columns))
        except IncompleteTable as error:
            texts = {text.strip() for _, cells in rows for text in cells}
            if any(_shows_image(text, index, sheet.source) for text in texts):
                raise
            aborted[name] = error
    if not tables:
        raise max(aborted.values(), key=lambda error: len(str(error)))  # the most telling
    if aborted:
        notes.append(
            f"Tables with no trial, as of aborted runs, are left out: {some(aborted, len(aborted))}"
        )
    log = on_samples(Log.join(tables), samples, notes)
    if (log.rows["timed_out"] | (log.rows["wrong"] & ~log.rows["has_positions"])).all():
        raise CamrankError(
            f"{log.sources[0].name}: no row that names an image has a correct response. Check "
            "--column and --where, or rename the column correct if no answer was the right one"
        )
    return log


def _with_time_column(
    sheet: Sheet, rows: list[tuple[int, list[str]]], options: LogOptions
) -> Sheet:
    """PsychoPy writes key_resp.keys for everyone, but key_resp.rt only for those who answer."""
    header, wanted = sheet.header, options.columns.get("time", "")
    component = wanted.rpartition(".")[0]
    if (
        "time" not in header.matches
        and component
        and header.column(f"{component}.keys") is not None
    ):
        header = TIMES.header([wanted, *header.names], options.columns)
        rows = [(line, ["", *cells]) for line, cells in rows]
    return replace(sheet, header=header, rows=iter(rows))


def _read(
    sheet: Sheet, options: LogOptions, default_observer: str, index: ImageIndex
) -> dict[str, np.ndarray]:
    roles = list(sheet.header.matches)
    has_positions = bool({"x", "y"} & set(roles))
    check_columns(sheet, options, ["image", "time", *("x", "y") * has_positions])
    rows = _each_click(sheet, index)
    table = Table(sheet.source, roles, rows, options.decimal)
    image = recode(table.text("image"), lambda text: _stimulus(text, index, sheet.source))
    if sheet.header.format is PLAIN:
        imageless = table.given("time") & (image == "")
        table.refuse(imageless, f"the row has a time but no image; {CHOOSE_ROWS}")
    columns = who_saw_what(table, image, default_observer)

    # Instructions and questionnaires share these columns, and may hold anything.
    ours = recode(image, lambda name: index.find(name, sheet.source) >= 0).astype(bool)
    worded = recode(table.text("time", lower=True), _TIME_OUT.fullmatch).astype(bool)
    time = table.numbers("time", ours & ~worded) * ms_per_unit(sheet, "time", "time", options)
    time[time <= 0] = np.nan  # 0, -1 and -999 are codes for no response
    if "stimulus_onset" in table:
        zero = table.numbers("stimulus_onset", time > 0)
        table.refuse((time > 0) & np.isnan(zero), "the response has no stimulus onset")
        time -= zero * ms_per_unit(sheet, "stimulus_onset", "time", options)
        table.refuse(time <= 0, "the response is before the stimulus onset")
    timed_out = _flag(table, "timed_out", ours) | np.isnan(time)
    correct = _flag(table, "correct", ours)
    table.refuse(ours & correct & np.isnan(time), "the response is marked correct, but has no time")
    x, y = table.positions(~timed_out)
    table.refuse(has_positions & ~timed_out & np.isnan(x), "the response has no x and y")
    # Where no answer is the right one, programs leave the column undefined.
    marked = table.given("correct")
    is_judged = (marked & ~timed_out).any()
    table.refuse(
        ~timed_out & is_judged & ~marked,
        f"the response is not marked correct or wrong; {CHOOSE_ROWS}",
    )
    trial = table.text("trial")
    if sheet.header.format is PSYCHOPY:  # a row for each trial
        trial = recode(table.lines, str)
    columns |= {
        "trial": trial,
        "instance": table.numbers("instance", ours),
        "time": time.round(6),
        "x": x,
        "y": y,
        "wrong": ~correct & is_judged,
        "timed_out": timed_out,
        "screen": table.text("screen"),
        "has_positions": np.full(len(table), has_positions),
        "anonymous": table.text("observer") == "",
        **table.rectangle(~timed_out),
    }
    return {name: column[image != ""] for name, column in columns.items()}


def _each_click(sheet: Sheet, index: ImageIndex) -> Iterator[tuple[int, Sequence[str]]]:
    """PsychoPy lists a trial's clicks in one cell, as in [1.2, 3.4]. Here each gets a row."""
    source, roles = sheet.source, list(sheet.header.matches)
    columns = [roles.index(role) for role in ("time", "x", "y") if role in roles]
    for line, cells in picked_rows(sheet):
        listed = any(cells[column].lstrip().startswith("[") for column in columns)
        image = cells[roles.index("image")].strip()
        if not listed or not _shows_image(image, index, source):
            yield line, cells
            continue
        lists = [re.sub(r"np\.\w+|[][()]", "", cells[column]).split(",") for column in columns]
        count = max(map(len, lists))
        if count > _MOST_CLICKS:
            raise CamrankError(
                f"{source}, line {line} lists the mouse's path; save its state on click instead"
            )
        if count > 1 and len(columns) == 1:
            raise CamrankError(
                f"{source}, line {line} lists several responses; name the clicks' positions with "
                "--column x=NAME --column y=NAME, so that the one on the object is known"
            )
        for click in zip_longest(*lists, fillvalue=""):
            row = list(cells)
            for column, value in zip(columns, click, strict=True):
                row[column] = value
            yield line, row


def _shows_image(text: str, index: ImageIndex, source: str) -> bool:
    return index.find(_stimulus(text, index, source), source) >= 0


def _stimulus(text: str, index: ImageIndex, source: str) -> str:
    """A browser's stimulus may be HTML that shows the image, or its address."""
    names = ["".join(match) for match in _IMAGE_TAG.findall(text)] or [text]
    names += [unquote(name.partition("?")[0]) for name in names]
    return next((name for name in names if index.find(name, source) >= 0), names[0])


def _flag(table: Table, role: str, rows: np.ndarray) -> np.ndarray:
    """(N,) bool; False for a missing cell or column. Only the (N,) bool `rows` must make sense."""
    text = table.text(role, lower=True)
    table.refuse(
        rows & ~recode(text, {*_YES, *_NO, *MISSING}.__contains__).astype(bool),
        "but it must be 1 or 0, true or false, or yes or no; correct it, or rename the column",
        role,
    )
    return recode(text, _YES.__contains__).astype(bool)
