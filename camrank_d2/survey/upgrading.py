"""Filling the store of a folder that has none: from 0.1.0, from 0.2.0, or copied without it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2

from ..errors import CamrankError
from ..io.decisions import key_of
from ..io.entries import Entry, Json, from_json
from ..io.predictions import MANIFEST, PredictionFolder
from ..media.images import image_size, read_photo
from ..results.previews import preview_photo
from ..results.store import Store
from ..utils.folders import JOURNAL, SETTINGS, remove

_SIDE = 48  # at which a photo is compared with its preview
_MOST_CHANGE = 12  # of 255 levels; a preview's compression changes less


def upgrade(store: Store, inputs: Path) -> None:
    """`inputs` stands for the photos' folder in format 1, which did not keep it."""
    root, settings = store.root, {}
    folder = PredictionFolder(root) if (root / MANIFEST).is_file() else None
    if folder:
        about = folder.about
        settings = {"--model": about.name, "--score-threshold": about.score_threshold}
        settings |= folder.settings
        store.set_note("omitted", folder.omitted)
    if (root / SETTINGS).is_file():
        with suppress(ValueError, TypeError):
            settings |= json.loads((root / SETTINGS).read_bytes())
        store.replace(_journal(root))
    elif folder:
        store.replace(_unpublished(entry, inputs) for entry in folder)
    store.set_note("settings", settings)
    remove(root, [f"{JOURNAL}/{file.name}" for file in root.glob(f"{JOURNAL}/*")])


def _unpublished(entry: Entry, inputs: Path) -> Entry:
    entry = replace(
        entry, fingerprint=key_of(entry), source=entry.source or str(inputs / entry.path)
    )
    return replace(entry, path="", recurring=(), sequence=None)


def _journal(root: Path) -> Iterator[Entry]:
    """Version 0.2.0 kept a line for each entry, even of a run that was killed."""
    seen = set()
    for journal in sorted(root.glob(f"{JOURNAL}/*.jsonl")):
        with journal.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # cut short
                    _, image, results = map(json.loads, line.split(b"\t"))
                    if image["name"] not in seen:
                        seen.add(image["name"])
                        yield from_json(image, results)


def looks_like(root: Path, image: Json, photo: Path) -> bool:
    """Whether a photo is the one in an entry's preview, for entries without a hash of its data."""
    try:
        if image_size(photo) != (image["height"], image["width"]):
            return False
        both = read_photo(photo, 8 * _SIDE), preview_photo(root, image["name"], image.get("views"))
    except CamrankError:
        return False
    side = min(_SIDE, *(length // 6 + 1 for length in both[0].shape[:2]))
    now, then = (cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in both)
    return int(cv2.absdiff(now, then).max()) <= _MOST_CHANGE
