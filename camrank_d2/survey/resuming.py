"""Starting a survey, or taking one up again. No resume removes a result."""

import json
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..errors import CamrankError
from ..io.decisions import Decisions
from ..io.entries import FAILED, NOT_REACHED, Json, Omitted, in_order, names_of
from ..io.predictions import MANIFEST
from ..media import exif
from ..media.fingerprints import of_frame
from ..media.photos import fold
from ..results.previews import picture_names
from ..results.store import STORE, Store
from ..results.tables import TABLES
from ..utils import folders
from ..utils.folders import PREDICT, check_folder, common_folder, not_ours, remove
from .inputs import Input, Inputs, name_files
from .matching import Stored, match, stored_files
from .reading import failure
from .upgrading import upgrade

MODEL_HASH = "a --model whose SHA-1 starts"
THRESHOLD = "--score-threshold"


class Resumed(NamedTuple):
    inputs: Inputs  # what is left to read
    notes: list[str]  # for the user
    score_threshold: float


def can_resume(root: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((root / folders.MANIFEST).read_bytes())["command"] != PREDICT:
            return False
    is_begun = (root / STORE).is_file() or (root / folders.SETTINGS).is_file()
    return is_begun or ((root / MANIFEST).is_file() and folders.is_prediction_folder(root))


def check_output(root: Path, given: list[Path], resume: bool, overwrite: bool) -> None:
    """Refuse a folder that the run could not use. Nothing is changed."""
    with folders.locked(root) if (root / folders.LOCK).exists() else nullcontext():
        if overwrite or not can_resume(root):
            check_folder(root, overwrite, given, command=PREDICT)
        elif not resume:
            raise CamrankError(
                f"{root} holds earlier results; choose another folder, or pass --resume to "
                "continue them, or --overwrite to replace them"
            )


def begin(root: Path, settings: Json, given: list[Path], overwrite: bool) -> None:
    """`settings` are all that decides the results, by the names of their options."""
    check_folder(root, overwrite, given, command=PREDICT)
    was_survey = False
    if can_resume(root):
        with closing(Store(root)) as store:
            for name in TABLES:
                store.keep_if_edited(name)
            if was_survey := store.note("settings") is not None:
                remove(root, folders.PREDICTION_TABLES)
                store.drop([row for row, _ in store.images()])
    if not was_survey:
        folders.claim_folder(root, overwrite, given, command=PREDICT)
    with closing(Store(root)) as store:
        store.set_note("omitted", [])
        store.set_note("settings", settings)


def resume(
    root: Path, settings: Json, inputs: Inputs, is_shipped: bool, keeps_threshold: bool
) -> Resumed:
    """A shipped model may have changed with an upgrade. Any other must be the same file."""
    for partial in filter(Path.is_file, root.glob(".*.partial")):  # left by a kill
        partial.unlink()
    with closing(Store(root)) as store:
        if store.note("settings") is None:
            upgrade(store, inputs.root)
        before = store.note("settings")
        if keeps_threshold and THRESHOLD in before:  # an upgraded model's own may differ
            settings = settings | {THRESHOLD: before[THRESHOLD]}
        notes = _compare(root, before, settings, is_shipped)
        earlier = stored_files(store)
        unreadable = match(store, earlier, inputs.files)
        missed = [] if inputs.dataset else list(_missed(store, earlier))
        if gone := [was for was in earlier if was.now is None]:
            if inputs.dataset:
                raise CamrankError(
                    f"{root} holds the result of {gone[0].source}, which the dataset no longer "
                    "has as it was; choose another folder, or pass --overwrite"
                )
            notes.append(_keep(gone, earlier, inputs.files))
        _update(store, earlier)
        store.drop([row for was in earlier if was.is_there for row in was.lost])
        store.set_note("settings", settings)
    absent = {was.now.source: was for was in gone if was.now}
    for source, was in absent.items():
        if was.now and len(was.rows) != was.count:
            missed.append(was.now.omitted(FAILED, f"{source} is gone, and was not read to its end"))
    stored, left = {id(was.now): was for was in earlier}, []
    omitted = [each for each in inputs.omitted if each.source not in absent] + missed
    for file in inputs.files:
        if file.source in unreadable:
            omitted.append(failure(file, unreadable[file.source]))
        elif id(file) not in stored:
            left.append(file)
        elif (was := stored[id(file)]).lost or len(was.rows) != was.count:
            frames = (frame or 0 for row, frame in was.rows.items() if row not in was.lost)
            left.append(replace(file, done=frozenset(frames)))
    places = {Path(source).parent for source in (*absent, *(each.source for each in missed))}
    top = common_folder([inputs.root, *places])
    return Resumed(Inputs(top, left, omitted, inputs.dataset), notes, settings[THRESHOLD])


def _compare(root: Path, before: Json, settings: Json, is_shipped: bool) -> list[str]:
    """Refuse settings that differ. An older folder did not record them all."""
    changed = [key for key in settings if before.get(key, settings[key]) != settings[key]]
    if before.get(MODEL_HASH) == settings[MODEL_HASH]:
        changed = [key for key in changed if key != "--model"]  # its file was only renamed
    upgraded = is_shipped and before.get("--model") == settings["--model"] and MODEL_HASH in changed
    for option in changed:
        if not (upgraded and option == MODEL_HASH):
            raise CamrankError(
                f"{root} was made with {option} {before[option]}, not {settings[option]}; "
                "resume with the same, or choose another folder"
            )
    return [f"Earlier photos keep the results of the earlier {settings['--model']}."] * upgraded


def _keep(gone: list[Stored], earlier: list[Stored], inputs: list[Input]) -> str:
    """Give the files that are gone their share of the paths and names. Returns a note.

    Where another photo has taken one's path, those of that folder go into a subfolder.
    """
    taken = {file.source for file in inputs}
    used, aside = {Path(was.source).parent for was in earlier}, {}
    for folder in {Path(was.source).parent for was in gone if was.source in taken}:
        names = (folder / f"earlier card {number}" for number in count(1))
        aside[folder] = next(free for free in names if free not in used and not free.exists())
    files = list(inputs)
    for was in gone:
        path = Path(was.source)
        was.now = Input(str(aside.get(path.parent, path.parent) / path.name), was.name)
        files.append(was.now)
    files.sort(key=lambda file: in_order(file.source))
    for file, name in zip(files, name_files([file.source for file in files]), strict=True):
        file.name = name
    note = f"Files that are no longer among the inputs keep their results: {len(gone):,}"
    if aside:
        return f"{note}. Those whose paths were taken are listed under {min(aside.values())}"
    return f"{note}, such as {gone[0].source}"


def _missed(store: Store, earlier: list[Stored]) -> Iterator[Omitted]:
    """Files that the last run did not begin, and whose whole folder has gone since."""
    begun = {was.source for was in earlier}
    moved = {Path(was.source).parent for was in earlier if was.now and was.now.source != was.source}
    for each in (Omitted(*fields) for fields in store.note("omitted") or ()):
        if (each.status == FAILED or each.reason == NOT_REACHED) and each.source not in begun:
            folder = Path(each.source).parent
            if not (folder in moved or folder.exists()):
                yield each._replace(status=FAILED, reason=f"{each.source}: its folder is not there")


def _update(store: Store, earlier: list[Stored]) -> None:
    """Give each stored file its path, name and facts of today."""
    rows = [
        (row, frame, was, now)
        for was in earlier
        if (now := was.now)
        and (
            was.facts
            or (now.source, now.name, now.image_id) != (was.source, was.name, was.image_id)
        )
        for row, frame in was.rows.items()
    ]
    keys = {
        of_frame(was.fingerprint, frame): of_frame(was.facts["fingerprint"], frame)
        for _, frame, was, _ in rows
        if was.facts
    }
    if keys:
        Decisions(store.root).rekey(keys)
    if names := {
        r: names_of(now.name, "", f)[0] for r, f, was, now in rows if now.name != was.name
    }:
        ours = {fold(picture) for row in names for picture in picture_names(store.image(row))}
        for row, name in names.items():
            for picture in picture_names(store.image(row) | {"name": name}):
                if fold(picture) not in ours and (store.root / picture).exists():
                    raise not_ours(store.root / picture)
        remove(store.root, [MANIFEST])  # it names pictures that are about to move

    def changes() -> Iterator[tuple[int, Json]]:
        for row, frame, was, now in rows:
            fields = {"source": now.source, "image_id": now.image_id}
            fields["file_name"] = names_of(now.name, now.source, frame)[1]
            if row in names:  # two photos may have swapped names, so they go by way of free ones
                fields["name"] = names_of(f".moving/{min(was.rows)}", "", frame)[0]
            if was.facts:
                fields |= was.facts | {"fingerprint": of_frame(was.facts["fingerprint"], frame)}
                fields |= _capture(store.image(row), Path(now.source)) if frame is None else {}
            yield row, fields

    store.update(changes())
    store.update((row, {"name": name}) for row, name in names.items())


def _capture(before: Json, photo: Path) -> Json:
    """Tagging may correct a photo's time or add its place. It also changes the file's own time."""
    capture = exif.of_photo(photo)
    if capture.get("time_source") == "file" and "taken_at" in before:
        del capture["taken_at"], capture["time_source"]
    return capture
