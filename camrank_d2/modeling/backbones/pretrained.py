"""Pretrained trunks, from Hugging Face by name or from a file or folder."""

import re
from pathlib import Path
from typing import Any

from ...errors import CamrankError
from ...utils.state_dicts import read_weights, tensors_in

_FILE = "model.safetensors"
# Our recipes' backbones, as they were when we trained on them.
_REVISIONS = {
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}


def is_hub_name(source: str) -> bool:
    is_file = source.endswith((".safetensors", ".pth", ".pt", ".bin", ".pkl"))
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not (
        is_file or Path(source).exists()
    )


def find_pretrained(source: str) -> Path:
    if not is_hub_name(source):
        path = Path(source).expanduser()
        return path / _FILE if path.is_dir() else path
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(source, "main")
    try:  # once it is here, ask the network nothing
        cached = try_to_load_from_cache(source, _FILE, revision=revision)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(source, _FILE, revision=revision)
        )
    except Exception as error:  # the HTTP client's errors share no base class
        cause = f"{str(error).strip().splitlines()[0][:160]}; check the name and the connection"
        if constants.HF_HUB_OFFLINE:
            cause = "HF_HUB_OFFLINE is set; unset it"
        elif isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            cause = f"{constants.HF_HUB_CACHE}: {error.strerror}; mend that, set HF_HOME"
    raise CamrankError(
        f"could not download {source}: {cause}, or save "
        f"https://huggingface.co/{source}/resolve/{revision}/{_FILE} in a folder and give that "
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
