"""The prediction folder, the same from `predict` and from evaluation.

mask/ fixation/ uncertainty/   <name>.png, probability x 255
rank/                          <name>.png, values 0..K with a palette
preview/ layers/               the pictures of the report
instances.json                 COCO results, with the candidates below the threshold
prediction.json                the manifest, which marks a folder that can be opened
*.csv, megadetector.json       made from those two, and from a person's decisions

Both JSON files hold an item a line, in one order, so that they can be read without being held.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CamrankError
from ..media.images import read_grey
from ..media.videos import read_pixels
from ..structures.prediction import MAPS, ModelInfo, Prediction
from ..utils.folders import is_prediction_folder
from .entries import FAILED, SKIPPED, Entry, Json, Omitted, from_json
from .sequences import Sequences

MANIFEST = "prediction.json"
INSTANCES = "instances.json"
FORMAT_VERSION = 3
OMITTED_KEYS = {FAILED: "failures", SKIPPED: "skipped"}


def relative_path(source: str, inputs: str) -> str:
    return source.removeprefix(inputs.rstrip(os.sep) + os.sep).replace(os.sep, "/")


def _read_list(path: Path, key: str | None = None) -> Iterator[Any]:
    """A JSON file without the items of its list, which may be under a `key`; then each item."""
    with path.open("rb") as file:
        opening, line = file.readline().rstrip(), file.readline()
        if not (opening.endswith(b"[") and line.startswith((b'{"', b"]"))):
            file.seek(0)  # format 1, or laid out anew by an editor
            whole = json.load(file)
            yield whole
            yield from whole[key] if key else whole
            return
        yield json.loads(opening + (b"]}" if key else b"]"))
        while not line.startswith(b"]"):
            yield json.loads(line.rstrip(b",\r\n"))
            line = file.readline()


class PredictionFolder:
    """Reads a prediction folder. Going through it gives its entries, without holding them."""

    def __init__(self, root: Path) -> None:
        self.root = Path(root)
        path = self.root / MANIFEST
        if not path.is_file():
            remedy = "give a folder that `camrank predict` has finished"
            if is_prediction_folder(self.root):
                remedy = "its run is not finished; wait for it, or run it again with --resume"
            raise CamrankError(f"{self.root} has no {MANIFEST}: {remedy}")
        with _naming_damage(path):
            head = next(_read_list(path, "images"))
            if (version := head["camrank_format"]) not in (1, 2, FORMAT_VERSION):
                raise CamrankError(f"{path} has format {version}: update camrank_d2 to open it")
            model, self._has_sequences = head["model"], version >= 3
            self.settings: Json = head.get("settings", {})
            self.about = ModelInfo(**model | {"rank_names": tuple(model["rank_names"])})
            self.omitted = tuple(
                Omitted(o["file"], o.get("file_name", Path(o["file"]).name), status, o["reason"])
                for status, key in OMITTED_KEYS.items()
                for o in head.get(key, ())
            )
            self.inputs, self._from_here = head.get("inputs", "."), head.get("inputs_from_here")
        self.failures, self.skipped = (
            tuple((each.source, each.reason) for each in self.omitted if each.status == status)
            for status in OMITTED_KEYS
        )

    def __iter__(self) -> Iterator[Entry]:
        if self._has_sequences:
            return self._stored()
        sequences = Sequences()
        for _ in sequences.noting(self._stored()):
            pass
        pairs = zip(self._stored(), sequences.numbers(), strict=True)
        return (replace(entry, sequence=number) for entry, number in pairs)

    def _stored(self) -> Iterator[Entry]:
        results, result = self._items(INSTANCES), None
        for image in self._items(MANIFEST, "images"):
            own = []
            with _naming_damage(self.root / MANIFEST):
                image_id, looked = image["image_id"], "instances" in image["outputs"]
            with _naming_damage(self.root / INSTANCES):
                while looked and (result := result or next(results, None)) is not None:
                    if result["image_id"] != image_id:
                        break
                    own.append(result)
                    result = None
                entry = from_json(image, own)
            yield entry
        if result is not None:
            raise CamrankError(f"{self.root / INSTANCES} is not in the order of {MANIFEST}")

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(self)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._by_name)

    def entry(self, name: str) -> Entry:
        if name not in self._by_name:
            raise CamrankError(f"{self.root} has no prediction for {name!r}: predict that photo")
        return self._by_name[name]

    def read(self, name: str) -> Prediction:
        """One photo's outputs. Maps come back in steps of 1/255."""
        entry = self.entry(name)
        if entry.maps_left_out:
            raise CamrankError(f"{self.root} lacks the maps of {name!r}: predict with --maps all")
        maps: dict[str, Any] = {
            kind: self._map(kind, entry) for kind in MAPS if kind in entry.outputs
        }
        return Prediction(
            entry.height,
            entry.width,
            **maps,
            instances=entry.found if "instances" in entry.outputs else None,
            candidates=entry.candidates,
            rank_names=self.about.rank_names,
            doubt=entry.doubt,
        )

    def relative(self, source: str) -> str:
        """A file's `path` in the tables."""
        return relative_path(source, self.inputs)

    def source(self, entry: Entry) -> Path:
        """An entry's photo or video: where it was, or where it is if it moved with this folder."""
        places = [Path(entry.source)] if entry.source else []
        if self._from_here:
            places.append((self.root / self._from_here / entry.path).resolve())
        if found := next(filter(Path.is_file, places), None):
            return found
        raise CamrankError(f"{entry.source or entry.path} is not there; put the photos back")

    def pixels(self, entry: Entry, at_least: int | None = None) -> np.ndarray:
        """The photo or frame: (H, W, 3) uint8 RGB."""
        return read_pixels(self.source(entry), entry.frame_time_s, at_least)

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries}

    def _items(self, name: str, key: str | None = None) -> Iterator[Json]:
        with _naming_damage(self.root / name):
            items = _read_list(self.root / name, key)
            next(items)
            yield from items

    def _map(self, kind: str, entry: Entry) -> np.ndarray:
        path = self.root / kind / f"{entry.name}.png"
        grey = read_grey(path)
        if grey.shape != (entry.height, entry.width):
            raise CamrankError(f"{path} is no longer {entry.width}x{entry.height}: predict again")
        return grey / np.float32(255)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CamrankError(f"{path} is damaged ({error!r}): predict again") from error
