"""Detectron2's checkpoint files, written so that no kill or full disk can spoil one."""

from pathlib import Path
from typing import Any

import torch

from ..errors import CamrankError
from ..utils.folders import atomic_write

POINTER = "last_checkpoint"
FINAL = "model_final.pth"


def _numbered(folder: Path) -> list[Path]:
    return sorted(folder.glob("model_" + "[0-9]" * 7 + ".pth"))


def latest_checkpoint(folder: Path) -> Path | None:
    pointer = folder / POINTER
    if pointer.is_file():
        return folder / pointer.read_text(encoding="utf-8").strip()
    # Killed between the first checkpoint and its pointer.
    return next((p for p in (folder / FINAL, *_numbered(folder)[::-1]) if p.is_file()), None)


def run_files(folder: Path) -> list[Path]:
    """What a training run leaves in `folder`, with the pointer first."""
    names = (POINTER, FINAL, "model.safetensors", "metrics.json")
    files = [*(folder / name for name in names), *_numbered(folder)]
    return [file for file in (*files, *folder.glob("events.out.tfevents.*")) if file.is_file()]


def save_checkpoint(folder: Path, state: dict[str, Any], final: bool, keep: int) -> Path:
    path = folder / (FINAL if final else f"model_{state['iteration']:07d}.pth")
    try:
        with atomic_write(path) as partial, partial.open("wb") as file:
            torch.save(state, file)
        with atomic_write(folder / POINTER) as partial:
            partial.write_text(path.name, encoding="utf-8")
    except (OSError, RuntimeError) as error:  # torch reports a failed write as either
        raise CamrankError(
            f"could not write {path} ({error.__context__ or error}); earlier checkpoints are "
            "whole, so free some space and pass --resume"
        ) from None
    older = [other for other in _numbered(folder) if other != path]
    for stale in older[: max(len(older) - keep + 1, 0)]:
        stale.unlink()
    return path
