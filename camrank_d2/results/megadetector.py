"""Results in MegaDetector's batch output format, 1.6: lila.science/megadetector-output-format."""

import json
from collections.abc import Sequence
from typing import TextIO

from ..io.entries import Json, printable
from ..media.videos import is_video
from ..structures.prediction import ModelInfo
from .photos import Photo

_ANIMAL = "1"


class MegaDetectorWriter:
    """Writes one file's record at a time."""

    def __init__(self, file: TextIO, about: ModelInfo) -> None:
        self._file, self._comma = file, ""
        self._labels: dict[str, str] = {}
        thresholds = {
            "typical_detection_threshold": float(about.score_threshold),
            "conservative_detection_threshold": about.score_threshold / 2,
        }
        info = {"format_version": "1.6", "detector": f"camrank {about.name}"}
        # Programs that read the format expect all three of its categories.
        categories = {_ANIMAL: "animal", "2": "person", "3": "vehicle"}
        head = {
            "info": info | {"detector_metadata": thresholds},
            "detection_categories": categories,
        }
        file.write(json.dumps(head)[:-1] + ', "images": [')

    def add_read(self, path: str, photos: Sequence[Photo]) -> None:
        """A photo, or the frames of a video."""
        record: Json = {"detections": [one for photo in photos for one in self._detections(photo)]}
        record["checked"] = all(photo.checked for photo in photos)
        if rate := photos[0].entry.frame_rate:
            record["frame_rate"] = rate
            record["frames_processed"] = [photo.entry.frame for photo in photos]
        self._add(path, record)

    def add_failed(self, path: str, reason: str) -> None:
        video = {"frame_rate": -1, "frames_processed": []} if is_video(path) else {}
        self._add(path, {"failure": printable(reason), "detections": None} | video)

    def _detections(self, photo: Photo) -> list[Json]:
        """Weak candidates are included, as the format's users expect, until a person has looked."""
        entry, detections = photo.entry, []
        for instance, verdict, label, *_ in (*photo.kept, *photo.weak):
            sides = zip(instance.box, (entry.width, entry.height) * 2, strict=True)
            x0, y0, x1, y1 = (round(min(max(at / side, 0), 1), 5) for at, side in sides)
            detection: Json = {"category": _ANIMAL, "conf": 1.0 if verdict else instance.score}
            detection["conf"] = round(detection["conf"], 4)
            detection["bbox"] = [x0, y0, round(x1 - x0, 5), round(y1 - y0, 5)]
            if label:
                category = self._labels.setdefault(label, str(len(self._labels)))
                detection["classifications"] = [[category, 1.0]]
            if entry.frame_rate:
                detection["frame_number"] = entry.frame
            detections.append(detection)
        return detections

    def _add(self, path: str, record: Json) -> None:
        self._file.write(f"{self._comma}\n{json.dumps({'file': printable(path)} | record)}")
        self._comma = ","

    def close(self) -> None:
        self._file.write("\n]")
        if labels := {category: label for label, category in self._labels.items()}:
            self._file.write(f', "classification_categories": {json.dumps(labels)}')
        self._file.write("}\n")
