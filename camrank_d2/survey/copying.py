"""Copying the photos that hold an animal. No file is ever replaced."""

import filecmp
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import CamrankError
from ..io.predictions import PredictionFolder
from ..media.photos import raw_twins
from ..utils.folders import atomic_write
from ..utils.progress import track


def check_target(target: Path, inputs: Sequence[Path], output: Path) -> None:
    if target.is_file():
        raise CamrankError(f"{target} is a file; --copy-found needs a folder")
    if target.resolve().is_relative_to(output.resolve()):  # which is never searched for photos
        return
    for given in inputs:
        if target.resolve().is_relative_to(given.resolve()):
            raise CamrankError(
                f"{target} is inside the input {given}; give --copy-found a folder outside it"
            )


def copy_found(folder: PredictionFolder, found: list[str], target: Path) -> tuple[int, list[str]]:
    """Copy those files, each with its RAW. Returns how many are there, and why the rest are not."""
    twins = raw_twins([*found, *(source for source, _ in folder.skipped)])
    sources, errors = [*found, *twins], []
    for source in track(sources, "Copying"):
        path = Path(folder.relative(source))
        copy = target / path.relative_to(path.anchor)
        try:
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(copy) as partial:
                    shutil.copyfile(source, partial)
                with suppress(OSError):  # not every disk keeps times and permissions
                    shutil.copystat(source, copy)
            elif Path(source).exists() and not filecmp.cmp(source, copy):
                errors.append(f"{copy} is another file than {source}, and was left as it is")
        except OSError as error:
            errors.append(f"{source} was not copied to {target}: {error.strerror}")
    return len(sources) - len(errors), errors
