"""Objects that one camera outlines at the same place again and again, as it would a stump."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..io.decisions import REJECTED, Decisions, decide, judge
from ..io.entries import Entry
from ..visualization.drawing import shrink

LEAST_FRAMES = 5
LEAST_SECONDS = 60  # an animal may well stand still through a burst or a clip
_SAME_PLACE = 0.8  # IoU of boxes
_SAME_SCENE = 0.5  # correlation of thumbnails
_SAME_SCENE_ELSEWHERE = 0.9  # in another folder, which may be another camera's
_SCENE_SIDE = 12
_REMEMBERED = 128  # the places seen last: with all of them, time would grow with the square


def scene_of(photo: np.ndarray) -> str:
    """A thumbnail as text. It tells a fixed camera from a photographer who centres each subject."""
    grey = cv2.cvtColor(shrink(photo, 256), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_SCENE_SIDE,) * 2, interpolation=cv2.INTER_AREA).tobytes().hex()


@dataclass
class _Place:
    view: tuple[object, ...]  # the folder, the camera and the frame's size
    box: Sequence[float]  # as first seen, so that a slow animal cannot drag it along
    scene: np.ndarray  # as last seen, because the light changes
    first: Entry
    lasts: bool = False
    sightings: list[tuple[int, int]] = field(default_factory=list)  # entry, object


def recurring_groups(entries: Iterable[Entry]) -> dict[tuple[int, int], int]:
    """The group, from 1, of each recurring object, by the positions of its entry and of itself."""
    recent: list[_Place] = []
    kept: list[_Place] = []
    for row, entry in enumerate(entries):
        if not entry.scene:
            continue
        view, scene = _view(entry), _scene(entry)
        for number, found in enumerate(entry.found):
            for index, place in enumerate(recent):
                if (
                    _iou(place.box, found.box) >= _SAME_PLACE
                    and place.view == view
                    and place.sightings[-1][0] != row
                    and place.scene @ scene >= _SAME_SCENE
                ):
                    recent.insert(0, recent.pop(index))
                    break
            else:
                recent.insert(0, _Place(view, found.box, scene, entry))
            place = recent[0]
            place.scene, place.lasts = scene, place.lasts or _long_after(place.first, entry)
            place.sightings.append((row, number))
            if len(place.sightings) == LEAST_FRAMES:
                kept.append(place)
        del recent[_REMEMBERED:]
    lasting = (place for place in kept if place.lasts)
    return {seen: group for group, place in enumerate(lasting, 1) for seen in place.sightings}


def inherit_dismissals(entries: Iterable[Entry], decisions: Decisions) -> None:
    """Reject, in photos without a decision, the objects that a person dismissed in others."""
    if not any(found.dismissal for decision in decisions for found in decision.objects):
        return
    dismissed: dict[tuple[int, tuple[object, ...]], tuple[Sequence[float], list[np.ndarray]]] = {}
    for entry in entries:
        if entry.scene and (decision := decisions.of(entry)):
            for found in (found for found in decision.objects if found.dismissal):
                key = found.dismissal, _view(entry)
                dismissed.setdefault(key, (found.instance.box, []))[1].append(_scene(entry))
    inherited = []
    for entry in (entry for entry in entries if entry.scene and not decisions.of(entry)):
        objects, here = judge(entry.found, None), _view(entry)
        for number, found in enumerate(objects):
            for (dismissal, view), (box, scenes) in dismissed.items():
                least = _SAME_SCENE if view == here else _SAME_SCENE_ELSEWHERE
                if (
                    view[1:] == here[1:]
                    and _iou(box, found.instance.box) >= _SAME_PLACE
                    and np.dot(scenes[-_REMEMBERED:], _scene(entry)).max() >= least
                ):
                    objects[number] = found._replace(verdict=REJECTED, dismissal=dismissal)
        if any(found.verdict for found in objects):
            inherited.append(decide(entry, False, objects))
    if inherited:
        decisions.add(inherited)


def _view(entry: Entry) -> tuple[object, ...]:
    return entry.directory, entry.camera, entry.height, entry.width


def _scene(entry: Entry) -> np.ndarray:
    """Scaled so that the dot product of two is their correlation."""
    scene = np.frombuffer(bytes.fromhex(entry.scene or ""), np.uint8).astype(float)
    scene -= scene.mean()
    return scene / (np.linalg.norm(scene) or 1)


def _long_after(first: Entry, later: Entry) -> bool:
    if first.source == later.source:
        return (later.frame_time_s or 0) - (first.frame_time_s or 0) >= LEAST_SECONDS
    start, end = first.camera_time, later.camera_time
    return not (start and end) or abs((end - start).total_seconds()) >= LEAST_SECONDS


def _iou(a: Sequence[float], b: Sequence[float]) -> float:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0
    both = width * height
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both)
