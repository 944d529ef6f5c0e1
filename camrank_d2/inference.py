"""Running a model on decoded photos, in batches that fit the device."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .conversion import to_host
from .modeling import CamRankRCNN
from .modeling.postprocessing import Output

Item = TypeVar("Item")
_PIXELS = 200_000_000  # a batch of large photos ends early, once it has so many


def batch_size(device: torch.device) -> int:
    """A photo for each 256 MB of a GPU."""
    if device.type == "cpu":
        return 16
    return min(max(torch.cuda.get_device_properties(device).total_memory // 2**28, 1), 64)


def in_batches(items: Iterable[tuple[Item, int]], size: int) -> Iterator[list[Item]]:
    """Lists of up to `size` items, which each come with their number of pixels."""
    batch: list[Item] = []
    held = 0
    for item, pixels in items:
        batch.append(item)
        held += pixels
        if len(batch) >= size or held >= _PIXELS:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def as_tensor(photo: np.ndarray) -> Tensor:
    """(H, W, 3) to (3, H, W), or a mask (H, W) as it is, without a copy."""
    photo = np.ascontiguousarray(photo) if min(photo.strides) < 0 else photo
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes
        tensor = torch.from_numpy(photo)
    return tensor.permute(2, 0, 1) if photo.ndim == 3 else tensor


@torch.inference_mode()
def run_batches(
    model: CamRankRCNN, photos: Sequence[np.ndarray], wanted: Collection[str] | None, size: int
) -> tuple[list[Output], int]:
    """Outputs on the host, and the batch `size`, which is halved whenever memory runs out."""
    outputs: list[Output] = []
    while len(outputs) < len(photos):
        batch = [{"image": as_tensor(p)} for p in photos[len(outputs) : len(outputs) + size]]
        try:
            outputs += to_host(model.inference(batch, wanted))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            size = len(batch) // 2
    return outputs, size


@torch.inference_mode()
def rank_targets(
    model: CamRankRCNN, photo: np.ndarray, masks: Iterable[np.ndarray], wanted: Collection[str] = ()
) -> Output:
    """The `wanted` outputs of one photo, and the "targets" for its (H, W) bool masks."""
    return model.inference([{"image": as_tensor(photo), "targets": map(as_tensor, masks)}], wanted)[
        0
    ]
