"""A frozen trunk's features on disk, so that training computes each only once."""

import hashlib
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ...utils.folders import atomic_write

_SPARED = 2e9  # bytes of the disk, left for checkpoints
_ENTRY = "[0-9a-f]" * 32 + ".safetensors"  # no other file in the folder is ever removed


class FeatureCache:
    """Holds at most `limit` bytes. An entry that is missing, damaged or has no room is computed."""

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder = folder
        self.limit = limit
        self._started = time.time() - 1  # a file's time is coarser than the clock

    def get(self, settings: str, image: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute` for one image (3, H, W), as float16.

        The key is the trunk's `settings` and the very pixels it is given, so no change to a photo,
        its augmentation or its size can meet a stale entry.
        """
        key = hashlib.sha256(f"{settings} {tuple(image.shape)}".encode())
        key.update(image.permute(1, 2, 0).contiguous().numpy().data)
        path = self.folder / f"{key.hexdigest()[:32]}.safetensors"
        with suppress(OSError, SafetensorError, KeyError):
            features = load(path.read_bytes())["features"]
            path.touch()
            return features
        features = compute(image[None])[0].half().contiguous()
        with suppress(OSError):
            self._sizes.pop(path, None)
            if self._make_room(features.nbytes):
                with atomic_write(path) as partial:
                    partial.write_bytes(save({"features": features}))
                self._sizes[path] = features.nbytes
        return features

    @cached_property
    def _sizes(self) -> dict[Path, int]:
        """Each entry's, with the longest unused first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        found = sorted(self.folder.glob(_ENTRY), key=lambda path: path.stat().st_mtime)
        return {path: path.stat().st_size for path in found}

    def _make_room(self, size: int) -> bool:
        """Only entries that this run has not used go: an epoch would else evict the next one's."""
        over = sum(self._sizes.values()) + size - self.limit
        over = max(over, size + _SPARED - shutil.disk_usage(self.folder).free)
        for path in list(self._sizes) if over > 0 else ():
            if over > 0 and (not path.exists() or path.stat().st_mtime < self._started):
                over -= self._sizes.pop(path)
                path.unlink(missing_ok=True)
        return over <= 0
