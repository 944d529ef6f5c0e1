"""Pretrained trunks, from Hugging Face by name or from a file or folder."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CamrankError
from .state_dicts import read_weights, tensors_in

_FILE = "model.safetensors"


def is_hub_name(source: str) -> bool:
    is_file = source.endswith((".safetensors", ".pth", ".pt", ".bin", ".pkl"))
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not (
        is_file or Path(source).exists()
    )


def find_pretrained(source: str) -> Path:
    if not is_hub_name(source):
        path = Path(source).expanduser()
        return path / _FILE if path.is_dir() else path
    from huggingface_hub import hf_hub_download

    for local_files_only in (True, False):  # once it is here, ask the network nothing
        with suppress(Exception):  # the HTTP client's errors share no base class
            return Path(hf_hub_download(source, _FILE, local_files_only=local_files_only))
    raise CamrankError(
        f"could not download {source}; check the name and the connection, or save "
        f"https://huggingface.co/{source}/resolve/main/{_FILE} in a folder and give that "
        "folder as --backbone (MODEL.BACKBONE.PRETRAINED in a config)"
    )


def load_pretrained(model: Any, source: str) -> None:
    """Into a `CamRankRCNN`, which calls this itself and so cannot be imported here."""
    path = find_pretrained(source)
    weights = tensors_in(read_weights(path))
    try:
        model.backbone.load_pretrained(weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()[:120]
        raise CamrankError(f"{path} is not this model's backbone ({cause}); give another") from None
    copy_trunk_to_guide(model)


def copy_trunk_to_guide(model: Any) -> None:
    """A guide's second copies of stages start as the trunk's own."""
    for name, stage in getattr(model.dense.guide, "bottom_up", {}).items():
        stage.load_state_dict(model.backbone.bottom_up.get_submodule(name).state_dict())
