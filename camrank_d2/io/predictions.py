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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..drawing import rank_colours
from ..errors import CamrankError
from ..prediction import MAPS, ModelInfo, Prediction, to_bytes
from .entries import FAILED, SKIPPED, Entry, Json, Omitted, from_json, names_of, to_json
from .folders import JOURNAL, atomic_write, remove
from .images import read_grey, read_photo
from .inputs import common_folder, fingerprint
from .journal import Journal
from .png import encode_png
from .previews import PREVIEWS as PREVIEWS
from .previews import pictures
from .recurring import recurring_groups, scene_of
from .survey_tables import TABLE as TABLE
from .survey_tables import Summary, write_tables
from .videos import read_pixels

MANIFEST = "prediction.json"
INSTANCES = "instances.json"
FORMAT_VERSION = 2
_LISTS = {FAILED: "failures", SKIPPED: "skipped"}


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
        self.journal = Journal(self.root)

    def add(
        self,
        name: str,
        image_id: int | str,
        photo_path: Path | None,
        outputs: Prediction,
        photo: np.ndarray | None = None,
        *,
        maps: str = "all",
        **facts: Any,
    ) -> Entry:
        """Write one photo's files. Maps are enlarged to the photo's size, if they are smaller.

        `photo`, (H, W, 3) RGB at any scale, spares decoding it. `maps` is "all", "found" or "none".
        `facts` are fields of `Entry`.
        """
        if Path(name).anchor or ".." in Path(name).parts:
            raise CamrankError(f"{name!r} would land outside {self.root}: use a relative name")
        if photo is None:
            if photo_path is None:
                raise ValueError("add() needs photo_path or photo")
            photo = read_photo(Path(photo_path))
        source = "" if photo_path is None else str(Path(photo_path).absolute())
        name, file_name = names_of(name, source, facts.get("frame"))
        if "fingerprint" not in facts:
            is_file = Path(source).is_file()
            facts["fingerprint"] = fingerprint(Path(source) if is_file else photo)
        files, shown = pictures(photo, outputs)
        mask, uncertainty = outputs.mask, outputs.uncertainty
        entry = Entry(
            name,
            image_id,
            file_name,
            int(outputs.height),
            int(outputs.width),
            () if outputs.instances is None else ("instances",),
            outputs.instances or (),
            outputs.candidates,
            doubt=None if outputs.doubt is None else float(outputs.doubt),
            mask_share=None if mask is None else np.count_nonzero(mask > 0.5) / mask.size,
            mean_uncertainty=None if uncertainty is None else float(uncertainty.mean(dtype=float)),
            shown=shown,
            scene=scene_of(photo) if outputs.instances else None,
            source=source,
            **facts,
        )
        if maps in ("all", entry.status):
            pngs = dict(_map_files(outputs))
            files |= {(kind, ".png"): png for kind, png in pngs.items()}
            entry = replace(entry, outputs=(*pngs, *entry.outputs))
        else:
            entry = replace(entry, maps_left_out=True)
        self.journal.add(
            entry, {f"{kind}/{name}{end}": data for (kind, end), data in files.items()}
        )
        return entry

    def finish(
        self, entries: Iterable[Entry], failures: Iterable[tuple[str | Path, str]] = ()
    ) -> None:
        """Write the files that cover all photos. `failures` are (file, reason) pairs."""
        entries = sorted(entries, key=lambda entry: (len(str(entry.image_id)), str(entry.image_id)))
        for key in ("name", "image_id"):
            if len({getattr(entry, key) for entry in entries}) < len(entries):
                raise ValueError(f"each entry needs its own {key}")
        folders = (Path(entry.source).parent for entry in entries if entry.source)
        omitted = [Omitted(str(file), Path(file).name, FAILED, why) for file, why in failures]
        self.publish(entries, omitted, common_folder(folders))

    def publish(self, entries: Iterable[Entry], omitted: list[Omitted], inputs: Path) -> Summary:
        """`finish` for entries that are in order, and can be gone through twice.

        `inputs` is the folder that their paths start from.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        groups = recurring_groups(entries)
        first = next(iter(entries), None)
        has_objects = first is not None and "instances" in first.outputs
        head = json.dumps(self._head(omitted, inputs))
        with ExitStack() as stack:
            add_image = stack.enter_context(
                _list_file(self.root / MANIFEST, head[:-1] + ', "images": [', "]}")
            )
            if has_objects:
                add_result = stack.enter_context(_list_file(self.root / INSTANCES, "[", "]"))
            for row, entry in enumerate(entries):
                image, results = to_json(entry)
                image["path"] = _relative(entry.source, str(inputs)) or entry.file_name
                image.pop("scene", None)
                if entry.found:
                    image["recurring"] = [groups.get((row, n)) for n in range(len(entry.found))]
                add_image(image)
                ids = {"image_id": entry.image_id, "file_name": entry.file_name}
                for result in results:
                    add_result(
                        ids | {"category_id": self._category_ids[result["rank"] or 0]} | result
                    )
            # The old manifest must never be read with the new objects.
            remove(self.root, [MANIFEST])
        return PredictionFolder(self.root).write_tables()

    def _head(self, omitted: list[Omitted], inputs: Path) -> Json:
        head: Json = {
            "camrank_format": FORMAT_VERSION,
            "model": {
                "name": self.about.name,
                "rank_names": self.about.rank_names,
                "trained_on": {kind: list(data) for kind, data in self.about.trained_on.items()},
                "score_threshold": float(self.about.score_threshold),
            },
            "inputs": str(inputs),
        }
        with suppress(ValueError):  # there is no way between two of Windows' drives
            head["inputs_from_here"] = os.path.relpath(inputs, self.root.resolve())
        for status, key in _LISTS.items():
            head[key] = [
                {"file": each.source, "file_name": each.file_name, "reason": each.reason}
                for each in sorted(omitted)
                if each.status == status
            ]
        return head


def _map_files(outputs: Prediction) -> Iterator[tuple[str, bytes]]:
    """One at a time: at 200 megapixels, each takes 200 MB."""
    for kind in MAPS:
        if (values := getattr(outputs, kind)) is not None:
            yield kind, encode_png(cv2.resize(to_bytes(values), (outputs.width, outputs.height)))
    if (ranks := outputs.rank_map) is not None:
        palette = bytes(sum(rank_colours(len(outputs.rank_names)), (0, 0, 0)))
        yield "rank", encode_png(ranks, palette)


def _relative(source: str, inputs: str) -> str:
    return source.removeprefix(inputs.rstrip(os.sep) + os.sep).replace(os.sep, "/")


@contextmanager
def _list_file(path: Path, opening: str, closing: str) -> Iterator[Any]:
    """Yield a function that adds an item to a JSON list, on a line of its own."""
    with atomic_write(path) as partial, partial.open("w") as file:
        file.write(opening)
        comma = ""

        def add(item: Json) -> None:
            nonlocal comma
            file.write(f"{comma}\n{json.dumps(item)}")
            comma = ","

        yield add
        file.write(f"\n{closing}\n")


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
            if (self.root / JOURNAL).is_dir():
                remedy = "its run is not finished; wait for it, or run it again with --resume"
            raise CamrankError(f"{self.root} has no {MANIFEST}: {remedy}")
        with _naming_damage(path):
            head = next(_read_list(path, "images"))
            if (version := head["camrank_format"]) not in (1, FORMAT_VERSION):
                raise CamrankError(f"{path} has format {version}: update camrank_d2 to open it")
            model = head["model"]
            self.about = ModelInfo(**model | {"rank_names": tuple(model["rank_names"])})
            self.omitted = tuple(
                Omitted(o["file"], o.get("file_name", Path(o["file"]).name), status, o["reason"])
                for status, key in _LISTS.items()
                for o in head.get(key, ())
            )
            self._inputs, self._from_here = head.get("inputs", "."), head.get("inputs_from_here")
        self.failures, self.skipped = (
            tuple((each.source, each.reason) for each in self.omitted if each.status == status)
            for status in _LISTS
        )

    def __iter__(self) -> Iterator[Entry]:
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
        return _relative(source, self._inputs)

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

    def write_tables(self) -> Summary:
        """Write the CSV files and megadetector.json, with the decisions made so far."""
        has_objects = (self.root / INSTANCES).is_file()
        return write_tables(self.root, self.about, self, self.omitted, self.relative, has_objects)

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
