"""A review of a prediction folder: turns what the page asks for into decisions on the disk."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..io.decisions import (
    ACCEPTED,
    ADDED,
    LONGEST_LABEL,
    REJECTED,
    Decision,
    Decisions,
    Judged,
    decide,
    key_of,
)
from ..io.entries import Entry
from ..io.originals import Originals
from ..io.predictions import PredictionFolder
from ..media.images import read_photo
from ..media.videos import read_pixels
from ..results.previews import LAYERS, PREVIEWS, shown_candidates
from ..results.report import page_context, write_report
from ..results.report_rows import Fields, describe, objects_of
from ..results.writer import export_tables
from ..structures import rle
from ..structures.prediction import Instance
from ..visualization.pages import REPORT, render

# An (H, W, 3) uint8 RGB photo and a box x0, y0, x1, y1, to an (H, W) bool mask.
Outliner = Callable[[np.ndarray, Sequence[float]], np.ndarray]


class Review:
    """Photos are known by their place in the folder. One thread at a time may make decisions."""

    def __init__(self, root: Path, outliner: Outliner, images: Path | None = None) -> None:
        self.folder = PredictionFolder(root)
        self.decisions = Decisions(root)
        self._outliner = outliner
        self._originals = Originals(self.folder, images)
        self.entries = [
            replace(entry, candidates=tuple(shown_candidates(entry.candidates)))
            for entry in self.folder
        ]
        self._copies: dict[object, list[int]] = defaultdict(list)
        for number, entry in enumerate(self.entries):
            self._copies[key_of(entry)].append(number)
        self._changed_by: dict[int, int] = {}  # the last action on each photo
        self._photos_of: dict[int, list[int]] = {}  # for each action
        self._publishing = Lock()
        self._published = 0  # the last review may have been killed before it published
        context = page_context(self.folder, self.decisions, {}, {}, editing=True)
        self.page = b"".join(render(REPORT, **context))

    def changes(self, since: int) -> list[tuple[int, Fields, Fields]]:
        """The photos that a page which has seen action `since` must replace."""
        changed = [(n, self.entries[n]) for n, action in self._changed_by.items() if action > since]
        return [(n, *describe(entry, self.decisions.of(entry), {})) for n, entry in changed]

    def decide(self, request: Mapping[str, Any]) -> int:
        """Verdicts on a photo's objects, and perhaps a box round one more."""
        number, checked = request["photo"], request["checked"] is True
        entry = self.entry(number)
        if self._changed_by.get(number, 0) > request["since"]:
            raise CamrankError("This photo was changed in another tab. Look again, then decide.")
        objects = objects_of(entry, self.decisions.of(entry))
        for given in request["objects"]:
            found, verdict = objects[given["id"]], given["verdict"]
            if verdict not in ("", ACCEPTED, REJECTED, ADDED):
                raise ValueError(verdict)
            if (found.verdict, verdict) == (ADDED, REJECTED):
                verdict = ""  # it was never the model's, so it is simply gone
            objects[given["id"]] = Judged(found.instance, verdict, _clean(given["label"]))
        if "box" in request:
            objects.append(Judged(self._outline(entry, request["box"]), ADDED))
        decision = decide(entry, checked, objects)
        unlisted = "instances" not in entry.outputs and entry.status != "empty"
        if checked and unlisted and not decision.kept and not request.get("empty"):
            raise CamrankError(
                "This result has no separate objects to accept. "
                "Drag a box round each animal, or mark the photo empty."
            )
        return self._add({number: decision})

    def dismiss(self, request: Mapping[str, Any]) -> int:
        """Reject a recurring object wherever nobody has judged it. The photos stay unchecked."""
        decisions = {}
        for number, entry in enumerate(self.entries):
            places = [i for i, group in enumerate(entry.recurring) if group == request["group"]]
            objects = objects_of(entry, self.decisions.of(entry)) if places else []
            for place in (place for place in places if not objects[place].verdict):
                objects[place] = objects[place]._replace(verdict=REJECTED)
                decisions[number] = decide(entry, False, objects)
        if not decisions:
            raise CamrankError("That object has been judged in every photo already.")
        return self._add(decisions)

    def undo(self, request: Mapping[str, Any]) -> int:
        numbers = self._photos_of[request["action"]]
        return self._note(self.decisions.undo(request["action"]), numbers)

    def publish(self) -> None:
        """Bring the folder's tables and report up to date."""
        with self._publishing:
            actions = self.decisions.actions
            if actions == self._published:
                return
            export_tables(self.folder)
            # An evaluation's report holds scores for each photo, which are kept nowhere else.
            if not (self.folder.root / "scores.json").exists():
                write_report(self.folder.root)
            self._published = actions

    def entry(self, number: int) -> Entry:
        if number < 0:
            raise IndexError(number)
        return self.entries[number]

    def file(self, kind: str, number: int) -> Path:
        """One of a photo's pictures in the folder."""
        entry, root = self.entry(number), self.folder.root.resolve()
        path = (root / kind / f"{entry.name}.{'jpg' if kind == PREVIEWS else 'png'}").resolve()
        known = kind in (PREVIEWS, LAYERS, *entry.outputs)
        if not (known and path.is_relative_to(root) and path.is_file()):
            raise CamrankError(f"{entry.path} has no such picture")
        return path

    def original(self, entry: Entry) -> np.ndarray:
        """(H, W, 3) uint8 RGB."""
        return read_pixels(self._originals.find(entry), entry.frame_time_s)

    def _outline(self, entry: Entry, box: Sequence[float]) -> Instance:
        x0, y0, x1, y1 = np.clip(np.array(box, float), 0, [entry.width, entry.height] * 2).tolist()
        if not (x1 - x0 >= 2 and y1 - y0 >= 2):
            raise CamrankError("That box is too small. Drag one round the whole animal.")
        try:
            photo = self.original(entry)
        except CamrankError:  # the preview serves as well, if less finely
            preview = read_photo(self.file(PREVIEWS, self._copies[key_of(entry)][0]))
            part = preview[:, : preview.shape[1] // (1 if entry.shown else len(entry.views))]
            photo = np.asarray(Image.fromarray(part).resize((entry.width, entry.height)))
        segmentation = rle.encode(self._outliner(photo, (x0, y0, x1, y1)))
        x, y, width, height = rle.bbox(segmentation)
        if not width:
            raise CamrankError("Nothing could be outlined in that box. Try a larger one.")
        return Instance(segmentation, (x, y, x + width, y + height), 1.0)

    def _add(self, decisions: Mapping[int, Decision]) -> int:
        numbers = [copy for n in decisions for copy in self._copies[key_of(self.entries[n])]]
        return self._note(self.decisions.add(list(decisions.values())), numbers)

    def _note(self, action: int, numbers: list[int]) -> int:
        self._photos_of[action] = numbers
        self._changed_by |= dict.fromkeys(numbers, action)
        return action


def _clean(label: str) -> str:
    """One line that any table can hold."""
    if len(label) > LONGEST_LABEL:
        raise CamrankError(f"A label can have at most {LONGEST_LABEL} characters.")
    shown = (" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in label)
    return " ".join(unicodedata.normalize("NFC", "".join(shown)).split())
