"""The prediction folder, the same from `predict` and from evaluation.

mask/ fixation/ uncertainty/   <name>.png, probability x 255
rank/                          <name>.png, values 0..K with a palette
preview/                       <name>.jpg, the small pictures of the report
instances.json                 COCO results, with the candidates below the threshold
instances.csv                  a row per instance
prediction.json                the manifest: written last, so it marks a finished folder
"""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .. import rle
from ..drawing import rank_colours, views
from ..errors import CamrankError
from ..prediction import MAPS, Instance, ModelInfo, Prediction, to_bytes
from .folders import atomic_write
from .images import read_grey, read_photo
from .tables import write_csv

MANIFEST = "prediction.json"
INSTANCES = "instances.json"
TABLE = "instances.csv"
PREVIEWS = "preview"
FORMAT_VERSION = 1
PREVIEW_SIDE = 384


@dataclass(frozen=True)
class Found:
    """An instance, without its pixels."""

    score: float
    rank: int | None
    expected_rank: float | None


@dataclass(frozen=True)
class Entry:
    """What the manifest says of one photo."""

    name: str
    image_id: int | str
    file_name: str
    height: int
    width: int
    outputs: tuple[str, ...]  # those written, among MAPS, "instances" and "rank"
    views: tuple[str, ...]  # the parts of the preview, left to right
    found: tuple[Found, ...]  # at or above the score threshold, best first
    mean_uncertainty: float | None


class PredictionWriter:
    """Writes into a folder that the caller has claimed.

    It keeps nothing in memory, so any thread or process may `add`. One of them then calls `finish`.
    """

    def __init__(
        self, root: Path, about: ModelInfo, category_ids: Sequence[int | str] | None = None
    ) -> None:
        """`category_ids` are for an unranked object, then each rank; by default a dataset's own."""
        count = len(about.rank_names)
        self._category_ids = category_ids or [count + 1, *range(1, count + 1)]
        self.root = Path(root)
        self.about = about
        self._pending = self.root / ".pending"

    def add(
        self,
        name: str,
        image_id: int | str,
        photo_path: Path | None,
        outputs: Prediction,
        photo: np.ndarray | None = None,
    ) -> Entry:
        """Write one photo's files. `photo`, (H, W, 3) RGB at any scale, spares decoding it."""
        written = [kind for kind in MAPS if getattr(outputs, kind) is not None]
        for kind in written:
            # OpenCV's PNG defaults are tuned for speed, unlike Pillow's.
            png = cv2.imencode(".png", to_bytes(getattr(outputs, kind)))[1]
            self._new_file(kind, f"{name}.png").write_bytes(png.data)
        ranked = outputs.instances and tuple(found for found in outputs.instances if found.rank)
        if (rank_map := replace(outputs, instances=ranked).rank_map) is not None:
            image = Image.fromarray(rank_map)
            image.putpalette(bytes(sum(rank_colours(len(outputs.rank_names)), (0, 0, 0))))
            image.save(self._new_file("rank", f"{name}.png"), "PNG", compress_level=1, bits=8)
            written.append("rank")
        file_name = name
        if photo_path is not None:
            file_name = str(PurePosixPath(name).with_name(Path(photo_path).name))
        file_name = os.fsencode(file_name).decode(errors="replace")  # disks hold names of any bytes
        if outputs.instances is not None:
            self._set_aside(name, image_id, file_name, outputs)
            written.append("instances")

        if photo is None:
            if photo_path is None:
                raise ValueError("add() needs photo_path or photo")
            photo = read_photo(Path(photo_path))
        parts = views(photo, outputs, PREVIEW_SIDE)
        preview = Image.fromarray(np.hstack(list(parts.values())))
        preview.save(self._new_file(PREVIEWS, f"{name}.jpg"), "JPEG", quality=82, subsampling=0)

        return Entry(
            name,
            image_id,
            file_name,
            int(outputs.height),
            int(outputs.width),
            tuple(written),
            tuple(parts),
            tuple(_summary(instance) for instance in outputs.instances or ()),
            None if outputs.uncertainty is None else float(outputs.uncertainty.mean(dtype=float)),
        )

    def finish(
        self, entries: Iterable[Entry], failures: Iterable[tuple[str | Path, str]] = ()
    ) -> None:
        """Write the files that cover all photos. `failures` are (file, reason) pairs."""
        entries = sorted(entries, key=lambda entry: (len(str(entry.image_id)), str(entry.image_id)))
        for key in ("name", "image_id"):
            if len({getattr(entry, key) for entry in entries}) < len(entries):
                raise ValueError(f"each entry needs its own {key}")
        self.root.mkdir(parents=True, exist_ok=True)
        if with_instances := [entry for entry in entries if "instances" in entry.outputs]:
            self._write_results(with_instances)
            self._write_table(with_instances)
        manifest = {
            "camrank_format": FORMAT_VERSION,
            "model": {
                "name": self.about.name,
                "rank_names": self.about.rank_names,
                "trained_on": {kind: list(data) for kind, data in self.about.trained_on.items()},
                "score_threshold": float(self.about.score_threshold),
            },
            "images": [asdict(entry) for entry in entries],
            "failures": [{"file": str(file), "reason": str(reason)} for file, reason in failures],
        }
        with atomic_write(self.root / MANIFEST) as path:
            path.write_text(json.dumps(manifest), encoding="utf-8")
        if self._pending.exists():
            shutil.rmtree(self._pending)

    def _new_file(self, folder: str, name: str) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise CamrankError(f"{name!r} would land outside {self.root}: use a relative name")
        path = self.root / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _set_aside(
        self, name: str, image_id: int | str, file_name: str, outputs: Prediction
    ) -> None:
        """Keep COCO results on the disk until `finish`: their masks would add up in memory."""
        results = [
            {"image_id": image_id, "file_name": file_name}
            | {"category_id": self._category_ids[instance.rank or 0], **_result(instance)}
            for instance in (*(outputs.instances or ()), *outputs.candidates)
        ]
        self._new_file(self._pending.name, f"{name}.json").write_text(json.dumps(results))

    def _results(self, entry: Entry) -> list[dict[str, Any]]:
        return json.loads((self._pending / f"{entry.name}.json").read_bytes())

    def _write_results(self, entries: list[Entry]) -> None:
        results = (result for entry in entries for result in self._results(entry))
        with atomic_write(self.root / INSTANCES) as path, path.open("w") as file:
            file.write("[")
            for index, result in enumerate(results):
                file.write((",\n" if index else "\n") + json.dumps(result))
            file.write("\n]\n")

    def _write_table(self, entries: list[Entry]) -> None:
        names = self.about.rank_names
        header = ["file_name", "instance", "score", "rank", "rank_name", "expected_rank"]
        header += [f"p_rank_{rank}" for rank in range(1, len(names) + 1)]

        def rows() -> Iterator[list[Any]]:
            for entry in entries:
                for number, result in enumerate(self._results(entry)[: len(entry.found)], 1):
                    row = [entry.file_name, number, round(result["score"], 4)]
                    if rank := result["rank"]:
                        row += [rank, names[rank - 1], round(result["expected_rank"], 3)]
                        row += [round(prob, 4) for prob in result["rank_probs"]]
                    row += [""] * (len(header) - len(row))
                    box = [round(side, 1) for side in result["bbox"]]
                    yield [*row, *box, rle.area(result["segmentation"])]

        write_csv(self.root / TABLE, [*header, "x", "y", "width", "height", "area_px"], rows())


def _summary(instance: Instance) -> Found:
    expected = instance.expected_rank
    return Found(float(instance.score), instance.rank, expected and float(expected))


def _result(instance: Instance) -> dict[str, Any]:
    x0, y0, x1, y1 = map(float, instance.box)
    return {
        **asdict(_summary(instance)),
        "rank_probs": None
        if instance.rank_probs is None
        else list(map(float, instance.rank_probs)),
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "segmentation": instance.segmentation,
    }


def _instance(result: dict[str, Any]) -> Instance:
    x, y, width, height = result["bbox"]
    probs = result["rank_probs"]
    box = (x, y, x + width, y + height)
    return Instance(result["segmentation"], box, result["score"], probs and tuple(probs))


def _entry(image: dict[str, Any]) -> Entry:
    fields: dict[str, Any] = {key: tuple(image[key]) for key in ("outputs", "views")}
    fields["found"] = tuple(Found(**found) for found in image["found"])
    return Entry(**image | fields)


class PredictionFolder:
    """Reads a finished prediction folder."""

    def __init__(self, root: Path) -> None:
        self.root = Path(root)
        path = self.root / MANIFEST
        if not path.is_file():
            raise CamrankError(
                f"{self.root} has no {MANIFEST}: give a folder that `camrank predict` has finished"
            )
        try:
            manifest = json.loads(path.read_bytes())
            if (version := manifest["camrank_format"]) != FORMAT_VERSION:
                raise CamrankError(
                    f"{path} has format {version}, not {FORMAT_VERSION}: "
                    "update camrank_d2, or predict again"
                )
            model = manifest["model"]
            self.about = ModelInfo(**model | {"rank_names": tuple(model["rank_names"])})
            self.entries = tuple(_entry(image) for image in manifest["images"])
            self.failures = tuple((item["file"], item["reason"]) for item in manifest["failures"])
        except (ValueError, KeyError, TypeError) as error:
            raise CamrankError(f"{path} is damaged ({error!r}): predict again") from error
        self._by_name = {entry.name: entry for entry in self.entries}
        self.names = tuple(self._by_name)

    def read(self, name: str) -> Prediction:
        """One photo's outputs. Maps come back in steps of 1/255."""
        if name not in self._by_name:
            raise CamrankError(f"{self.root} has no prediction for {name!r}: predict that photo")
        entry = self._by_name[name]
        maps: dict[str, Any] = {
            kind: self._map(kind, entry) for kind in MAPS if kind in entry.outputs
        }
        looked = "instances" in entry.outputs
        results = tuple(self._instances.get(entry.image_id, ())) if looked else ()
        return Prediction(
            entry.height,
            entry.width,
            **maps,
            instances=results[: len(entry.found)] if looked else None,
            candidates=results[len(entry.found) :],
            rank_names=self.about.rank_names,
        )

    def _map(self, kind: str, entry: Entry) -> np.ndarray:
        path = self.root / kind / f"{entry.name}.png"
        grey = read_grey(path)
        if grey.shape != (entry.height, entry.width):
            raise CamrankError(f"{path} is no longer {entry.width}x{entry.height}: predict again")
        return grey / np.float32(255)

    @cached_property
    def _instances(self) -> dict[int | str, list[Instance]]:
        path = self.root / INSTANCES
        by_image = defaultdict(list)
        try:
            for result in json.loads(path.read_bytes()):
                by_image[result["image_id"]].append(_instance(result))
        except (ValueError, KeyError, TypeError) as error:
            raise CamrankError(f"{path} is damaged ({error!r}): predict again") from error
        return by_image
