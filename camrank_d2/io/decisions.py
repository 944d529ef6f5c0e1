"""What a person decided in `camrank review`, kept apart from the model's results.

`decisions.jsonl` only grows. Each line is one action: decisions about some photos, or the undoing
of an earlier line. A decision holds its objects' own masks, so it outlives the model's results.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..structures.prediction import Instance
from ..utils.folders import DECISIONS

FORMAT_VERSION = 1
ACCEPTED, REJECTED, ADDED = "accepted", "rejected", "added"
LONGEST_LABEL = 200
_SAME_OBJECT = 0.7  # IoU of boxes, for when another model has outlined the photo since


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


def decide(photo: Photo, checked: bool, objects: Sequence[Judged]) -> Decision:
    judged = tuple(found for found in objects if found.verdict)
    return Decision(photo.fingerprint, photo.file_name, photo.height, photo.width, checked, judged)


def judge(instances: Sequence[Instance], decision: Decision | None) -> list[Judged]:
    """The model's instances in their order, with their verdicts, then those that it lacks."""
    if decision is None:
        return [Judged(instance) for instance in instances]
    rows = [Judged(instance, REJECTED if decision.checked else "") for instance in instances]
    left = dict(enumerate(decision.objects))
    if instances and left:
        theirs = [found.instance for found in decision.objects]
        overlaps = coco_mask.iou(_boxes(instances), _boxes(theirs), [0] * len(theirs))
        free = set(range(len(instances)))
        for place in np.argsort(-overlaps, axis=None, kind="stable").tolist():
            row, column = divmod(place, len(theirs))
            if overlaps[row, column] < _SAME_OBJECT or row not in free or column not in left:
                continue
            # A box that was drawn in place of a poor outline must not bring that outline back.
            if left[column].verdict != ADDED:
                rows[row] = left.pop(column)._replace(instance=instances[row])
                free.remove(row)
    return rows + [
        Judged(Instance(found.instance.segmentation, found.instance.box, 1.0), ADDED, found.label)
        for found in left.values()
        if found.verdict != REJECTED
    ]


def _boxes(instances: Sequence[Instance]) -> np.ndarray:
    """(N, 4) as x, y, width, height."""
    corners = np.array([instance.box for instance in instances], float)
    return np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]]


class Decisions:
    """A folder's decisions. Any process may read them; only one at a time may add to them."""

    def __init__(self, root: Path) -> None:
        self.path = Path(root) / DECISIONS
        self.actions = 0  # an action's number is its line's
        self._history: dict[object, list[tuple[int, Decision]]] = {}
        self._keys: dict[int, list[object]] = {}
        self._end = 0  # of the last whole line, in bytes
        self._unended = False
        if self.path.exists():
            for line in self.path.read_bytes().splitlines(keepends=True):
                self._read(line)

    def of(self, photo: Photo) -> Decision | None:
        history = self._history.get(key_of(photo)) or self._history.get(_name(photo))
        return history[-1][1] if history else None

    def add(self, decisions: Sequence[Decision]) -> int:
        """Returns the action's number, once it is on the disk."""
        return self._append({"photos": [_to_json(decision) for decision in decisions]})

    def undo(self, action: int) -> int:
        keys = self._keys.get(action)
        if keys is None or any(self._history[key][-1][0] != action for key in keys):
            raise CamrankError("That cannot be undone, because the photo has been changed since.")
        return self._append({"undo": action})

    def _append(self, action: dict[str, Any]) -> int:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        line = json.dumps({"camrank_format": FORMAT_VERSION, "at": now} | action).encode() + b"\n"
        with self.path.open("ab") as file:
            file.truncate(self._end)  # drops a line that a kill or a full disk cut short
            file.write(b"\n" * self._unended + line)
            file.flush()
            os.fsync(file.fileno())
        self._end += self._unended
        self._read(line)
        return self.actions

    def _read(self, line: bytes) -> None:
        whole = line.endswith((b"\n", b"\r"))
        try:
            if line.strip():
                self._apply(json.loads(line), self.actions + 1)
        except (ValueError, KeyError, TypeError) as error:
            if not whole:  # cut short, so it was never shown as saved
                return
            raise CamrankError(
                f"line {self.actions + 1} of {self.path} is damaged ({error!r}); "
                "restore the file, or delete that line's text and leave the line empty"
            ) from error
        self.actions += 1
        self._end += len(line)
        self._unended = not whole

    def _apply(self, action: dict[str, Any], number: int) -> None:
        if action["camrank_format"] != FORMAT_VERSION:
            raise CamrankError(f"{self.path} is from a newer camrank_d2; upgrade it")
        if "undo" in action:
            for key in self._keys.pop(action["undo"], ()):
                self._history[key].pop()
            return
        decisions = {key_of(decision): decision for decision in map(_from_json, action["photos"])}
        self._keys[number] = list(decisions)
        for key, decision in decisions.items():
            self._history.setdefault(key, []).append((number, decision))


def key_of(photo: Photo) -> object:
    """Equal for copies of a photo, which share their decisions."""
    return photo.fingerprint or _name(photo)


def _name(photo: Photo) -> object:
    return photo.file_name, photo.height, photo.width


def _to_json(decision: Decision) -> dict[str, Any]:
    objects = [
        {"verdict": verdict, "label": label, "box": list(map(float, instance.box))}
        | {"score": float(instance.score), "segmentation": instance.segmentation}
        for instance, verdict, label in decision.objects
    ]
    return vars(decision) | {"objects": objects}


def _from_json(photo: dict[str, Any]) -> Decision:
    objects = []
    for found in photo["objects"]:
        x0, y0, x1, y1 = map(float, found["box"])
        if found["verdict"] not in (ACCEPTED, REJECTED, ADDED):
            raise ValueError(found["verdict"])
        instance = Instance(found["segmentation"], (x0, y0, x1, y1), found["score"])
        objects.append(Judged(instance, found["verdict"], found["label"]))
    return replace(Decision(**photo), objects=tuple(objects))
