"""Reading weights from anyone's file without running code, and loading them strictly."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import CamrankError

_NAMED = 5


class _ArraysOnly(pickle.Unpickler):
    """Detectron2's model zoo is pickled numpy arrays; a pickle that needs more is refused."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return super().find_class(module, name)
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        if name == "_reconstruct" and module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            return np.empty(0).__reduce__()[0]
        if name == "_frombuffer" and module in ("numpy.core.numeric", "numpy._core.numeric"):
            return np.empty(1).__reduce_ex__(5)[0]
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return str.encode
        raise pickle.UnpicklingError(f"{module}.{name}")


def require_whole(path: Path) -> None:
    """For a file that could not be read: if it begins as a weights file does, it is cut off."""
    with path.open("rb") as file:
        start = file.read(10)
    if (
        len(start) < 10
        or start[8:] == b'{"'
        or (start[:2] == b"PK" and not zipfile.is_zipfile(path))
    ):
        raise CamrankError(f"{path} is cut off or damaged; copy or download it again")


def read_weights(path: Path) -> dict[str, Any]:
    """The dict in a .safetensors, .pth or .pkl file."""
    if not path.is_file():
        raise CamrankError(f"{path}: no such weights file; check the path")
    try:
        if path.suffix == ".safetensors":
            content = load_file(path)
        elif path.suffix == ".pkl":
            with path.open("rb") as file:
                content = _ArraysOnly(file, encoding="latin1").load()
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # each reader fails in many ways on a damaged file
        require_whole(path)
        content = None
    if not isinstance(content, dict):
        raise CamrankError(
            f"{path} is damaged, or holds more than tensors and so could run code; "
            "get a copy that holds tensors only"
        )
    return content


def tensors_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    """The tensors of a checkpoint or a bare state dict, without DataParallel's prefix."""
    for key in ("model", "state_dict", "blobs"):
        if isinstance(content.get(key), Mapping):
            content = content[key]
    return {
        str(key).removeprefix("module."): torch.as_tensor(value)
        for key, value in content.items()
        if isinstance(value, Tensor | np.ndarray)
    }


def misfits(expected: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> list[str]:
    """What is missing from `given`, or of the wrong shape."""
    faults = []
    for key, value in expected.items():
        if key not in given:
            faults.append(f"{key} is missing")
        elif given[key].shape != value.shape:
            faults.append(f"{key} is {tuple(given[key].shape)}, not {tuple(value.shape)}")
    return faults


def summary(items: list[str]) -> str:
    more = f", and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more


def non_finite(tensors: Mapping[str, Tensor]) -> list[str]:
    return [key for key, value in tensors.items() if not value.isfinite().all()]


def own_tensors(model: nn.Module) -> dict[str, Tensor]:
    """The state dict, less a pretrained trunk that never trains."""
    frozen = "backbone.bottom_up." if model.get_submodule("backbone").fingerprint else None
    return {k: v for k, v in model.state_dict().items() if not (frozen and k.startswith(frozen))}


def require_fit(
    expected: Mapping[str, Tensor], given: Mapping[str, Tensor], unplaced: list[str], path: Path
) -> None:
    """`unplaced` are keys of the file that the model lacks and that may not be dropped."""
    if faults := misfits(expected, given) + [f"{key} has no place" for key in unplaced]:
        raise CamrankError(
            f"{path} does not fit the config: {summary(faults)}; "
            "use the config that trained it, or give other weights"
        )


def load_strictly(model: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    known = model.state_dict()
    require_fit(own_tensors(model), tensors, [key for key in tensors if key not in known], path)
    if broken := non_finite(tensors):
        raise CamrankError(f"{path} has weights that are not finite: {summary(broken)}; retrain it")
    model.load_state_dict(tensors, strict=False)
