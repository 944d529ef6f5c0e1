"""A trained ResNet trunk, stored as its difference from the pretrained one.

Training moves a weight little, so a byte holds the change as exactly as float16 holds the weight.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from ..errors import CamrankError
from ..modeling.backbones.pretrained import find_pretrained
from ..modeling.backbones.resnet import detectron2_names
from ..utils.state_dicts import read_weights, tensors_in

_TRUNK, _CHECKSUM = "backbone.bottom_up.", "pretrained_checksum"
_CHANGE, _STEP = ".change", ".step"


def _pretrained(source: str) -> tuple[dict[str, Tensor], Tensor]:
    """Its tensors under the model's names, and their checksum."""
    weights, checksum = detectron2_names(tensors_in(read_weights(find_pretrained(source)))), 0
    for key in sorted(weights):
        checksum = zlib.crc32(weights[key].half().contiguous().numpy().data, checksum)
    return {_TRUNK + key: value.float() for key, value in weights.items()}, torch.tensor(checksum)


def subtract_pretrained(tensors: Mapping[str, Tensor], source: str) -> dict[str, Tensor]:
    pretrained, checksum = _pretrained(source)
    stored = {key: value for key, value in tensors.items() if key not in pretrained}
    for key, before in pretrained.items():
        change = tensors[key].cpu() - before
        if change.any():
            step = change.reshape(len(change), -1).abs().amax(1).clamp(min=1e-12) / 127
            stored[key + _CHANGE] = (change.movedim(0, -1) / step).round().char()
            stored[key + _STEP] = step
    return stored | {_CHECKSUM: checksum}


def add_pretrained(stored: Mapping[str, Tensor], source: str, path: Path) -> dict[str, Tensor]:
    """The whole model's tensors. A file that holds its own trunk needs no `source`."""
    tensors = dict(stored)
    if (expected := tensors.pop(_CHECKSUM, None)) is None:
        return tensors
    if not source:
        raise CamrankError(f"{path} holds only what training changed; give its --backbone")
    pretrained, checksum = _pretrained(source)
    if checksum != expected:
        raise CamrankError(f"{source} is not the backbone that {path} was trained on; give that")
    for key, before in pretrained.items():
        if key + _CHANGE in tensors:
            before += (tensors.pop(key + _CHANGE) * tensors.pop(key + _STEP)).movedim(-1, 0)
    return tensors | pretrained
