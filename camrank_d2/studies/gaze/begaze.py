"""BeGaze's event export: a layout for each kind of event, and stimuli announced by messages."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

import numpy as np
import pandas as pd

from ...media.photos import IMAGE_SUFFIXES
from ..experiment.columns import cell
from ..experiment.sheets import Sheet
from ..experiment.table import Table

ROLES = ("observer", "image", "trial", "eye", "x", "y", "onset", "duration", "event", "message")
_DETAIL = re.compile(r'"?(Subject|Stimulus):(.*)')
_MEDIA = IMAGE_SUFFIXES | {".avi", ".wmv", ".mp4", ".mkv", ".rtf", ".pdf"}
_MESSAGE_COLUMN = 4  # Event Type, Trial, Number, Start, Description


def event_rows(sheet: Sheet) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Fixations and messages in the order of `ROLES`, under the file's Subject and Stimulus."""
    at = {role: columns[0] for role, columns in sheet.header.matches.items()}
    details = {"Subject": "", "Stimulus": ""}
    for line, cells in chain(((0, [text]) for text in sheet.above), sheet.rows):
        kind = cells[0].strip() if cells else ""
        if kind.startswith(("Fixation", "UserEvent")):
            event, _, eye = kind.partition(" ")
            x, y, duration = (cell(cells, at.get(role)) for role in ("x", "y", "duration"))
            message = ""
            if event == "UserEvent":
                message = ",".join(filter(None, cells[_MESSAGE_COLUMN:]))
                message = message.strip().removeprefix("# Message:")
                x = y = duration = ""
            trial, start = (cell(cells, at.get(role)) for role in ("trial", "onset"))
            yield line, (*details.values(), trial, eye, x, y, start, duration, event, message)
        elif detail := _DETAIL.fullmatch("\t".join(cells).strip()):
            details[detail[1]] = detail[2].strip(' \t,;"')


def showings(table: Table, time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's image, showing and stimulus onset (NaN where no message gives it), all (N,).

    A message that names a media file starts a showing. A trial with no such message shows the
    file's Stimulus, or, where that cannot be meant, what its first message names.
    """
    image, message = table.text("image"), table.text("message")
    showing, zero = np.zeros(len(table), int), np.full(len(table), np.nan)
    keys = pd.DataFrame({role: table.text(role) for role in ("observer", "image", "trial")})
    trials = keys.groupby(list(keys), sort=False).indices
    under = pd.Series([key[:2] for key in trials]).value_counts().to_dict()
    for (observer, stimulus, _), rows in sorted(trials.items(), key=lambda item: item[1][0]):
        said = [row for row in rows[message[rows] != ""] if not message[row].startswith("UE-")]
        said.sort(key=time.__getitem__)
        starts = [row for row in said if PurePath(message[row]).suffix.lower() in _MEDIA]
        if not starts and stimulus and under[observer, stimulus] == 1:
            starts = [row for row in said if message[row] == PurePath(stimulus).stem][:1]
            if not starts:
                showing[rows] = rows[0]
                continue
        starts = starts or said[:1]
        if not starts:
            table.refuse(
                np.arange(len(table)) == rows[0],
                "no message names this trial's stimulus; export the events with user messages",
            )
        latest = np.searchsorted(time[starts], time[rows], side="right") - 1
        start = np.array(starts)[latest.clip(0)]
        image[rows], showing[rows], zero[rows] = message[start], start, time[start]
    return image, showing, zero
