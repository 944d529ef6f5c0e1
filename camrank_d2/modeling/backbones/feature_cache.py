"""A frozen trunk's features on disk, so that training computes each only once."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from ...io.folders import atomic_write


def cached_features(
    folder: Path,
    settings: str,
    images: Tensor,
    compute: Callable[[Tensor], Tensor],
    dtype: torch.dtype,
) -> Tensor:
    """`compute` for images (N, 3, H, W), stored as float16 and given as `dtype`.

    The key is the trunk's `settings` and the very pixels it is given, so no change to a photo,
    its augmentation or its size can meet a stale entry.
    """
    folder.mkdir(parents=True, exist_ok=True)
    features = []
    for image in images:
        key = hashlib.sha256(f"{settings} {tuple(image.shape)}".encode())
        key.update(image.permute(1, 2, 0).contiguous().cpu().numpy().data)
        path = folder / f"{key.hexdigest()[:32]}.safetensors"
        if not path.exists():
            # One at a time, so that the result does not depend on the batch it came in.
            computed = compute(image[None])[0].half().contiguous()
            with atomic_write(path) as partial:
                partial.write_bytes(save({"features": computed}))
        # Cast first: under bfloat16 autocast, float16 tensors cannot be stacked.
        features.append(load_file(path)["features"].to(images.device, dtype))
    return torch.stack(features)
