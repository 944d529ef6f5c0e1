"""What a person decided in `camrank review`, kept apart from the model's results.

`decisions.jsonl` only grows. Each line is one action: decisions about some photos, the undoing of
an earlier line, or new keys for photos that an earlier version knew by others. A decision holds its
objects' own masks, so it outlives the model's results.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..media.photos import fold
from ..structures.prediction import Instance
from ..utils.folders import DECISIONS

FORMAT_VERSION = 2
ACCEPTED, REJECTED, ADDED = "accepted", "rejected", "added"
LONGEST_LABEL = 200
BY_NAME = "name:"  # starts the key of a photo from a folder of format 1
_SAME_OBJECT = 0.7  # IoU of boxes, for when another model has outlined the photo since
_RANKED = ("rank_probs", "search_time_s", "search_time_interval_s")  # kept for an added object


class Photo(Protocol):
    """What tells one photo from another. Folders of format 1 have no fingerprints."""

    @property
    def fingerprint(self) -> str | None: ...
    @property
    def file_name(self) -> str: ...
    @property
    def height(self) -> int: ...
    @property
    def width(self) -> int: ...


class Judged(NamedTuple):
    instance: Instance
    verdict: str = ""  # ACCEPTED, REJECTED or ADDED; empty if nobody has looked
    label: str = ""
    guessed: bool = False  # nothing was seen in a drawn box, so the outline is its ellipse
    dismissal: int = 0  # the action that rejected it as a recurring object


@dataclass(frozen=True)
class Decision:
    """If `checked`, `kept` is all that the photo holds. If not, only some objects were judged."""

    fingerprint: str | None
    file_name: str
    height: int
    width: int
    checked: bool
    objects: tuple[Judged, ...]

    @property
    def kept(self) -> list[Judged]:
        return [found for found in self.objects if found.verdict != REJECTED]


class Action(NamedTuple):
    number: int  # that of its line
    what: str  # in the person's terms; empty if it is not theirs to undo
    keys: list[str]


def decide(photo: Photo, checked: bool, objects: Iterable[Judged]) -> Decision:
    judged = tuple(found for found in objects if found.verdict)
    return Decision(photo.fingerprint, photo.file_name, photo.height, photo.width, checked, judged)


def judge(
    found: Sequence[Instance], decision: Decision | None, candidates: Sequence[Instance] = ()
) -> list[Judged]:
    """The model's objects and candidates with their verdicts, then the objects that it lacks."""
    unnamed = REJECTED if decision and decision.checked else ""
    rows = [*(Judged(instance, unnamed) for instance in found), *map(Judged, candidates)]
    left = dict(enumerate(decision.objects if decision else ()))
    if rows and left:
        overlaps = coco_mask.iou(_boxes(rows), _boxes(left.values()), [0] * len(left))
        free = set(range(len(rows)))
        for place in np.argsort(-overlaps, axis=None, kind="stable").tolist():
            row, column = divmod(place, overlaps.shape[1])
            if overlaps[row, column] < _SAME_OBJECT or row not in free or column not in left:
                continue
            ours, theirs = rows[row].instance, left[column]
            # A box that was drawn in place of a poor outline must not bring that outline back.
            if theirs.verdict != ADDED or (
                row >= len(found) and ours.segmentation == theirs.instance.segmentation
            ):
                rows[row] = left.pop(column)._replace(instance=ours)
                free.remove(row)
    return rows + [
        one._replace(instance=replace(one.instance, score=1.0), verdict=ADDED)
        for one in left.values()
        if one.verdict != REJECTED
    ]


def _boxes(objects: Iterable[Judged]) -> np.ndarray:
    """(N, 4) as x, y, width, height."""
    corners = np.array([found.instance.box for found in objects], float)
    return np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]]


class Decisions:
    """A folder's decisions. Any process may read them; only one at a time may add to them."""

    def __init__(self, root: Path) -> None:
        self.path = Path(root) / DECISIONS
        self.actions = 0
        self._history: dict[str, dict[int, Decision]] = {}  # by key, then by action
        self._done: dict[int, Action] = {}
        self._spellings: dict[str, str] | None = None
        self._end = 0  # of the last whole line, in bytes
        self._unended = False
        content = self.path.read_bytes() if self.path.exists() else b""
        self._size = len(content)
        for line in content.splitlines(keepends=True):
            self._read(line)

    def __iter__(self) -> Iterator[Decision]:
        """Each photo's last decision, as it was saved."""
        return (history[max(history)] for history in self._history.values() if history)

    def of(self, photo: Photo) -> Decision | None:
        if not (history := self._history.get(key_of(photo))):
            return None
        last = history[max(history)]
        objects = (found._replace(label=self.spelling(found.label)) for found in last.objects)
        return replace(last, objects=tuple(objects))

    def spelling(self, label: str) -> str:
        """Labels that differ only in case are one, in its commonest spelling."""
        if self._spellings is None:
            counts = Counter(found.label for decision in self for found in decision.kept)
            rising = sorted(counts, key=lambda text: (counts[text], text))
            self._spellings = {fold(text): text for text in rising}
        return self._spellings.get(fold(label), label)

    @property
    def last(self) -> Action | None:
        """The action that can be undone."""
        action = next(reversed(self._done.values()), None)
        return action if action and action.what else None

    def add(self, decisions: Sequence[Decision], what: str = "") -> None:
        """Returns once they are on the disk."""
        self._append({"what": what, "photos": [_to_json(decision) for decision in decisions]})

    def undo(self, number: int) -> Action:
        if (action := self.last) is None or action.number != number:
            raise CamrankError("Something else has been decided since. Look again, then undo.")
        self._append({"undo": number})
        return action

    def rekey(self, keys: Mapping[str, str]) -> None:
        """Move decisions from old keys to new ones."""
        if moved := {old: new for old, new in keys.items() if old != new and old in self._history}:
            self._append({"keys": moved})

    def _append(self, action: dict[str, Any]) -> None:
        if (self.path.stat().st_size if self.path.exists() else 0) != self._size:
            raise CamrankError(
                f"{self.path} has been removed or changed. Put it back as it was, "
                "or stop the review and start it again."
            )
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        line = json.dumps({"camrank_format": FORMAT_VERSION, "at": now} | action).encode() + b"\n"
        file = self.path.open("ab")
        try:
            with file:
                file.truncate(self._end)  # drops a line that a kill or a full disk cut short
                file.write(b"\n" * self._unended + line)
                file.flush()
                os.fsync(file.fileno())
        finally:
            self._size = self.path.stat().st_size
        self._end += self._unended
        self._read(line)

    def _read(self, line: bytes) -> None:
        whole = line.endswith((b"\n", b"\r"))
        try:
            if text := line.lstrip(b"\0").strip():  # 0.2.0 padded a deleted file with NULs
                self._apply(json.loads(text), self.actions + 1)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            if not whole:  # cut short, so it was never shown as saved
                return
            raise CamrankError(
                f"line {self.actions + 1} of {self.path} is damaged ({error!r}); "
                "restore the file, or delete that line's text and leave the line empty"
            ) from error
        self.actions += 1
        self._end += len(line)
        self._unended, self._spellings = not whole, None

    def _apply(self, action: dict[str, Any], number: int) -> None:
        if action["camrank_format"] not in (1, FORMAT_VERSION):
            raise CamrankError(f"{self.path} is from a newer camrank_d2; upgrade it")
        if "undo" in action:
            undone = self._done.pop(action["undo"], None)
            for key in undone.keys if undone else ():
                self._history[key].pop(action["undo"], None)
        elif "keys" in action:
            for old, new in action["keys"].items():
                for earlier, decision in self._history.pop(old, {}).items():
                    moved = replace(decision, fingerprint=new)
                    self._history.setdefault(new, {})[earlier] = moved
            for done in self._done.values():
                done.keys[:] = [action["keys"].get(key, key) for key in done.keys]
        else:
            decisions = {key_of(one): one for one in map(_from_json, action["photos"])}
            self._done[number] = Action(number, action.get("what", ""), list(decisions))
            for key, decision in decisions.items():
                if action["camrank_format"] == 1 and len(decisions) > 1:
                    decision = self._as_dismissal(decision, number)
                self._history.setdefault(key, {})[number] = decision

    def _as_dismissal(self, decision: Decision, number: int) -> Decision:
        """In format 1, only a dismissal changed several photos, and it left no mark."""
        history = self._history.get(key_of(decision))
        before = {one.instance.box: one for one in history[max(history)].objects} if history else {}
        marked = (
            before.get(o.instance.box, o._replace(dismissal=number)) for o in decision.objects
        )
        return replace(decision, objects=tuple(marked))


def key_of(photo: Photo) -> str:
    """Equal for copies of a photo, which share their decisions."""
    return photo.fingerprint or name_key(photo)


def name_key(photo: Photo) -> str:
    return f"{BY_NAME}{photo.width}x{photo.height}:{photo.file_name}"


def _to_json(decision: Decision) -> dict[str, Any]:
    objects = [
        {"verdict": verdict, "label": label, "box": list(map(float, instance.box))}
        | {"score": float(instance.score), "segmentation": instance.segmentation}
        | {"guessed": guessed, "dismissal": dismissal}
        | {key: value for key in _RANKED if (value := getattr(instance, key)) and verdict == ADDED}
        for instance, verdict, label, guessed, dismissal in decision.objects
    ]
    return vars(decision) | {"objects": objects}


def _from_json(photo: dict[str, Any]) -> Decision:
    objects = []
    for found in photo["objects"]:
        x0, y0, x1, y1 = map(float, found["box"])
        if found["verdict"] not in (ACCEPTED, REJECTED, ADDED):
            raise ValueError(found["verdict"])
        ranked: Any = {
            k: tuple(v) if isinstance(v, list) else v for k, v in found.items() if k in _RANKED
        }
        instance = Instance(found["segmentation"], (x0, y0, x1, y1), found["score"], **ranked)
        marks = found.get("guessed", False), found.get("dismissal", 0)
        objects.append(Judged(instance, found["verdict"], found["label"], *marks))
    return replace(Decision(**photo), objects=tuple(objects))
