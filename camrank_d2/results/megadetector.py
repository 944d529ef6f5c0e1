"""Results in MegaDetector's batch output format, 1.4: lila.science/megadetector-output-format."""

import json
from collections.abc import Sequence
from typing import TextIO

from ..io.decisions import Judged
from ..io.entries import Entry, Json, printable
from ..structures.prediction import ModelInfo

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
        info = {"format_version": "1.4", "detector": f"camrank {about.name}"}
        # Programs that read the format expect all three of its categories.
        categories = {_ANIMAL: "animal", "2": "person", "3": "vehicle"}
        head = {
            "info": info | {"detector_metadata": thresholds},
            "detection_categories": categories,
        }
        file.write(json.dumps(head)[:-1] + ', "images": [')

    def detections(self, entry: Entry, kept: Sequence[Judged], checked: bool) -> list[Json]:
        """Weak candidates are included, as the format's users expect, until a person has looked."""
        weak = () if checked else map(Judged, entry.candidates)
        detections = []
        for instance, verdict, label in (*kept, *weak):
            sides = zip(instance.box, (entry.width, entry.height) * 2, strict=True)
            x0, y0, x1, y1 = (round(min(max(at / side, 0), 1), 5) for at, side in sides)
            detection: Json = {"category": _ANIMAL, "conf": 1.0 if verdict else instance.score}
            detection["conf"] = round(detection["conf"], 4)
            detection["bbox"] = [x0, y0, round(x1 - x0, 5), round(y1 - y0, 5)]
            if label:
                category = self._labels.setdefault(label, str(len(self._labels)))
                detection["classifications"] = [[category, 1.0]]
            if entry.frame is not None:
                detection["frame_number"] = entry.frame
            detections.append(detection)
        return detections

    def add(self, path: str, record: Json) -> None:
        self._file.write(f"{self._comma}\n{json.dumps({'file': printable(path)} | record)}")
        self._comma = ","

    def close(self) -> None:
        self._file.write("\n]")
        if labels := {category: label for label, category in self._labels.items()}:
            self._file.write(f', "classification_categories": {json.dumps(labels)}')
        self._file.write("}\n")
