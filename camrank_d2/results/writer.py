"""Writing a prediction folder, which io/predictions.py describes and reads."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import CamrankError
from ..io.decisions import Decisions, key_of, name_key
from ..io.entries import FAILED, Entry, Json, Omitted, names_of, to_json
from ..io.predictions import (
    FORMAT_VERSION,
    INSTANCES,
    MANIFEST,
    OMITTED_KEYS,
    PredictionFolder,
    relative_path,
)
from ..io.sequences import SEQUENCE_GAP_S, Sequences
from ..media.fingerprints import file_hash, fingerprint, of_frame
from ..media.images import read_photo
from ..media.png import encode_png
from ..structures.prediction import MAPS, ModelInfo, Prediction, to_bytes
from ..utils.folders import atomic_write, common_folder, remove
from ..visualization.drawing import rank_colours
from .previews import pictures, write_pictures
from .recurring import inherit_dismissals, recurring_groups, scene_of
from .store import Store
from .tables import Summary, write_tables

_ROW_BYTES = 3000  # about what a photo adds to the store, the tables and the report
Keep = Callable[[Entry, Mapping[str, bytes]], None]  # an entry, and its files by their names


class PredictionWriter:
    """Writes into a folder that the caller has claimed.

    It keeps nothing in memory, so any thread or process may `add`. One of them then calls `finish`.
    """

    def __init__(
        self,
        root: Path,
        about: ModelInfo,
        category_ids: Sequence[int | str] | None = None,
        keep: Keep | None = None,
    ) -> None:
        """`category_ids` are for an unranked object, then each rank; by default a dataset's own.

        `keep` writes each photo's files, as a survey's `Store.add` does.
        """
        count = len(about.rank_names)
        self._category_ids = category_ids or [count + 1, *range(1, count + 1)]
        self.root = Path(root)
        self.about = about
        self._keep = keep or (lambda _, files: write_pictures(self.root, files))
        self.bytes_written = 0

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
            facts["file_hash"] = file_hash(Path(source)) if is_file else None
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
            unseen_risk=outputs.unseen_risk,
            at_limit=outputs.at_limit,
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
        self._keep(entry, {f"{kind}/{name}{end}": data for (kind, end), data in files.items()})
        runs = sum(len(one.segmentation["counts"]) for one in (*entry.found, *entry.candidates))
        self.bytes_written += _ROW_BYTES + 2 * runs + sum(map(len, files.values()))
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

    def publish(
        self,
        entries: Iterable[Entry],
        omitted: list[Omitted],
        inputs: Path,
        sequence_gap_s: float = SEQUENCE_GAP_S,
    ) -> Summary:
        """`finish` for entries that are in order, and can be gone through again and again.

        They may be a `Store`. `inputs` is the folder that their paths start from.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        store = entries if isinstance(entries, Store) else None
        _carry_over(Decisions(self.root), entries)
        sequences = Sequences()
        groups = recurring_groups(sequences.noting(entries))
        numbers = sequences.numbers(sequence_gap_s)
        first = next(iter(entries), None)
        has_objects = first is not None and "instances" in first.outputs
        settings = (store and store.note("settings")) or {}
        head = json.dumps(self._head(omitted, inputs) | {"settings": settings})
        with ExitStack() as stack:
            add_image = stack.enter_context(
                _list_file(self.root / MANIFEST, head[:-1] + ', "images": [', "]}")
            )
            if has_objects:
                add_result = stack.enter_context(_list_file(self.root / INSTANCES, "[", "]"))
            for row, entry in enumerate(entries):
                image, results = to_json(entry)
                image["path"] = relative_path(entry.source, str(inputs)) or entry.file_name
                image.pop("stamp", None)
                image["sequence"] = numbers[row]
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
        return write_tables(PredictionFolder(self.root), store)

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
        for status, key in OMITTED_KEYS.items():
            head[key] = [
                {"file": each.source, "file_name": each.file_name, "reason": each.reason}
                for each in sorted(omitted)
                if each.status == status
            ]
        return head


def _carry_over(decisions: Decisions, entries: Iterable[Entry]) -> None:
    """Take up the decisions from an earlier version's results, and dismissals from other photos."""
    if not (unclaimed := {key_of(decision) for decision in decisions}):
        return
    keys = {}
    for entry in entries:
        for old in (name_key(entry), of_frame(entry.file_hash or "", entry.frame)):
            if old in unclaimed:
                keys[old] = key_of(entry)
        unclaimed.discard(key_of(entry))
    decisions.rekey({old: new for old, new in keys.items() if old in unclaimed})
    inherit_dismissals(entries, decisions)


def _map_files(outputs: Prediction) -> Iterator[tuple[str, bytes]]:
    """One at a time: at 200 megapixels, each takes 200 MB."""
    for kind in MAPS:
        if (values := getattr(outputs, kind)) is not None:
            yield kind, encode_png(cv2.resize(to_bytes(values), (outputs.width, outputs.height)))
    if (ranks := outputs.rank_map) is not None:
        palette = bytes(sum(rank_colours(len(outputs.rank_names)), (0, 0, 0)))
        yield "rank", encode_png(ranks, palette)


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
