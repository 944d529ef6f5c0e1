"""Knowing a photo by its content."""

import hashlib
from io import BytesIO
from pathlib import Path

import numpy as np


def fingerprint(content: Path | np.ndarray, frame: int | None = None) -> str:
    """What a photo or frame is known by, whatever its file is called."""
    digest = hashlib.sha1(usedforsecurity=False)
    with content.open("rb") if isinstance(content, Path) else BytesIO(content.tobytes()) as file:
        while block := file.read(2**20):
            digest.update(block)
    return of_frame(digest.hexdigest(), frame)


def of_frame(fingerprint: str, frame: int | None) -> str:
    return fingerprint if frame is None else f"{fingerprint}@{frame}"
