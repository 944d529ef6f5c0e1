"""A review of a prediction folder: turns what the page asks for into decisions on the disk."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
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
from ..media.photos import fold
from ..media.videos import read_pixels
from ..results.previews import LAYERS, PREVIEWS, preview_photo
from ..results.report import page_context, path_shortener, write_report
from ..results.report_rows import Fields, describe, objects_of, without_faint
from ..results.store import STORE, Store
from ..results.tables import write_tables
from ..structures import rle
from ..structures.prediction import Instance, Outliner
from ..visualization.pages import REPORT, render

# An (H, W, 3) uint8 RGB photo and a box x0, y0, x1, y1, to an (H, W) bool mask and whether that is
# only a guess.
Ranker = Callable[[np.ndarray, np.ndarray], dict[str, Any]]  # a mask's fields of `Instance`


class Review:
    """Photos are known by their place in the folder. One thread at a time may make decisions."""

    def __init__(
        self,
        root: Path,
        outliner: Outliner,
        images: Path | None = None,
        ranker: Ranker | None = None,
    ) -> None:
        self.folder = PredictionFolder(root)
        self.decisions = Decisions(root)
        self._outliner, self._ranker = outliner, ranker
        self._originals = Originals(self.folder, images)
        self.entries = [without_faint(entry) for entry in self.folder]
        self._copies: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(self.entries):
            self._copies[key_of(entry)].append(number)
        self._changed_by: dict[int, int] = {}  # the last action on each photo
        self._shorten = path_shortener(self.folder)
        self._publishing = Lock()
        self._published = 0  # the last review may have been killed before it published
        if not (root / STORE).exists():  # learn now which tables are as camrank wrote them
            self._write_tables()
        context = page_context(self.folder, self.decisions, {}, {}, editing=True)
        self.page = b"".join(render(REPORT, **context))

    def state(self, since: int) -> Fields:
        """For a page that has seen action `since`: the photos to replace, and what Undo undoes."""
        changed = [(n, self.entries[n]) for n, action in self._changed_by.items() if action > since]
        changes = [
            (number, *describe(entry, self._shorten(entry.path), self.decisions.of(entry), {}))
            for number, entry in changed
        ]
        undo = None
        if last := self.decisions.last:
            photo = next((number for key in last.keys for number in self._copies[key]), None)
            undo = {"action": last.number, "what": last.what, "photo": photo}
        return {"since": self.decisions.actions, "changes": changes, "undo": undo}

    def decide(self, request: Mapping[str, Any]) -> None:
        """Verdicts on the objects of a photo, or of several `photos`, as one action."""
        photos = request.get("photos", [request])
        self._add([self._decision(each, request["since"]) for each in photos], request)

    def _decision(self, asked: Mapping[str, Any], since: int) -> Decision:
        number, checked = asked["photo"], asked["checked"] is True
        entry = self.entry(number)
        if self._changed_by.get(number, 0) > since:
            raise CamrankError("This photo was changed in another tab. Look again, then decide.")
        objects = objects_of(entry, self.decisions.of(entry))
        for given in asked["objects"]:
            found, verdict = objects[given["id"]], given["verdict"]
            if verdict not in ("", ACCEPTED, REJECTED, ADDED):
                raise ValueError(verdict)
            if (found.verdict, verdict) == (ADDED, REJECTED):
                verdict = ""  # it was never the model's, so it is simply gone
            label = self.decisions.spelling(_label(given["label"]))
            dismissal = found.dismissal if verdict == REJECTED else 0
            objects[given["id"]] = found._replace(verdict=verdict, label=label, dismissal=dismissal)
        if asked.get("box") is not None:
            objects.append(self._outline(entry, asked["box"]))
        decision = decide(entry, checked, objects)
        unlisted = "instances" not in entry.outputs and entry.status != "empty"
        if checked and unlisted and not decision.kept and not asked.get("empty"):
            raise CamrankError(
                "This result has no separate objects to accept. "
                "Drag a box round each animal, or mark the photo empty."
            )
        return decision

    def dismiss(self, request: Mapping[str, Any]) -> None:
        """Reject a recurring object wherever nobody has judged it. The photos stay unchecked."""
        decisions, mark = [], self.decisions.actions + 1
        for entry in (entry for entry in self.entries if request["group"] in entry.recurring):
            objects = objects_of(entry, self.decisions.of(entry))
            if not objects[place := entry.recurring.index(request["group"])].verdict:
                objects[place] = objects[place]._replace(verdict=REJECTED, dismissal=mark)
                decisions.append(decide(entry, False, objects))
        self._add(decisions, request)

    def restore(self, request: Mapping[str, Any]) -> None:
        """Take a dismissal back. Its photos are then to be checked again."""
        mark, decisions = request["dismissal"], []
        for decision in self.decisions:
            others = [found for found in decision.objects if found.dismissal != mark]
            if mark and len(others) < len(decision.objects):
                decisions.append(decide(decision, False, others))
        self._add(decisions, request)

    def rename(self, request: Mapping[str, Any]) -> None:
        """Change a label in every photo. A new name that is in use joins the two."""
        old, new, decisions = fold(request["old"]), _label(request["new"]), []
        if not (old and new):
            raise CamrankError("Choose a label, and type its new name.")
        new = new if fold(new) == old else self.decisions.spelling(new)
        for decision in self.decisions:
            objects = [
                o._replace(label=new) if fold(o.label) == old else o for o in decision.objects
            ]
            if tuple(objects) != decision.objects:
                decisions.append(decide(decision, decision.checked, objects))
        self._add(decisions, request)

    def undo(self, request: Mapping[str, Any]) -> None:
        self._note(self.decisions.undo(request["action"]).keys)

    def publish(self) -> None:
        """Bring the folder's tables and report up to date."""
        with self._publishing:
            actions = self.decisions.actions
            if actions == self._published:
                return
            self._write_tables()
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

    def _write_tables(self) -> None:
        with closing(Store(self.folder.root)) as store:
            write_tables(self.folder, store)

    def _outline(self, entry: Entry, box: Sequence[float]) -> Judged:
        x0, y0, x1, y1 = np.clip(np.array(box, float), 0, [entry.width, entry.height] * 2).tolist()
        if not (x1 - x0 >= 2 and y1 - y0 >= 2):
            raise CamrankError("That box is too small. Drag one round the whole animal.")
        try:
            photo = self.original(entry)
        except CamrankError:  # the preview serves as well, if less finely
            part = preview_photo(self.folder.root, entry.name, entry.views)
            photo = np.asarray(Image.fromarray(part).resize((entry.width, entry.height)))
        mask, guessed = self._outliner(photo, (x0, y0, x1, y1))
        segmentation = rle.encode(mask)
        x, y, width, height = rle.bbox(segmentation)
        if not width:
            raise CamrankError("Nothing could be outlined in that box. Try a larger one.")
        instance = Instance(segmentation, (x, y, x + width, y + height), 1.0)
        ranked = replace(instance, **self._ranker(photo, mask)) if self._ranker else instance
        if len(ranked.rank_probs or ()) == len(self.folder.about.rank_names):  # on the same scale
            instance = ranked
        return Judged(instance, ADDED, guessed=bool(guessed))

    def _add(self, decisions: Sequence[Decision], request: Mapping[str, Any]) -> None:
        if not decisions:
            raise CamrankError("That changes nothing in any photo.")
        self.decisions.add(decisions, _one_line(request.get("what", "a decision")))
        self._note(list(map(key_of, decisions)))

    def _note(self, keys: list[str]) -> None:
        numbers = (number for key in keys for number in self._copies[key])
        self._changed_by |= dict.fromkeys(numbers, self.decisions.actions)


def _label(text: str) -> str:
    if len(text) > LONGEST_LABEL:
        raise CamrankError(f"A label can have at most {LONGEST_LABEL} characters.")
    return _one_line(text)


def _one_line(text: str) -> str:
    """Text that any table can hold."""
    shown = (" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
    return " ".join(unicodedata.normalize("NFC", "".join(shown)).split())
