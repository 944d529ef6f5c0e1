"""The weights that a new run starts from."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from detectron2.checkpoint.c2_model_loading import convert_basic_c2_names
from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager
from torch import Tensor

from ..errors import CamrankError
from ..modeling import CamRankRCNN
from ..modeling.backbones.pretrained import copy_trunk_to_guide
from ..utils.state_dicts import (
    non_finite,
    own_tensors,
    read_weights,
    require_fit,
    summary,
    tensors_in,
)
from .model_file import Header, find_model, read_header

logger = logging.getLogger(__name__)
_TRUNK = "backbone.bottom_up."
# Their shapes follow the number of classes, so another task's are rightly left behind.
_PER_CLASS = ("box_predictor.", "mask_head.predictor.", "rank_head.")


class Start(NamedTuple):
    path: Path
    tensors: dict[str, Tensor]  # under our names
    header: Header | None  # if the file is one of ours


def starting_weights(cfg: CfgNode) -> Start | None:
    """MODEL.WEIGHTS, if it is set."""
    if not (name := cfg.MODEL.WEIGHTS):
        return None
    path = Path(PathManager.get_local_path(name)) if "://" in name else find_model(name)
    header = read_header(path) if path.suffix == ".safetensors" else None
    content = read_weights(path)
    if header is None and "header" in content:
        header = Header.from_metadata(content["header"], path)
    if header is None:
        return Start(path, _from_detectron2(cfg, content, path), None)
    return Start(path, header.tensors(content, path, cfg.MODEL.BACKBONE.PRETRAINED), header)


def initialise(cfg: CfgNode, model: CamRankRCNN, start: Start | None) -> None:
    """Load MODEL.BACKBONE.PRETRAINED, and what fits of `start`."""
    model.load_trunk(cfg.MODEL.BACKBONE.PRETRAINED, start is not None)
    if start is None:
        return
    path, tensors, header = start
    if header and header.fingerprint != model.backbone.fingerprint:
        raise CamrankError(
            f"{path} was trained on another backbone; use the config that trained it"
        )
    loaded = _load_what_fits(model, tensors, path, ours=header is not None)
    if not any(key.startswith("dense.guide.bottom_up") for key in loaded):
        copy_trunk_to_guide(model)


def _load_what_fits(
    model: CamRankRCNN, tensors: Mapping[str, Tensor], path: Path, ours: bool
) -> dict[str, Tensor]:
    """The trunk must fit whole. A head may be absent, but one of ours may not be misshapen."""
    own = {k: v for k, v in own_tensors(model).items() if not k.endswith("num_batches_tracked")}
    required = {
        key: value
        for key, value in own.items()
        if key.startswith(_TRUNK)
        or (ours and key in tensors and not any(part in key for part in _PER_CLASS))
    }
    # Without its updates, the trunk is not the one that the heads learnt to read.
    unplaced = [key for key in tensors if ".lora." in key and key not in own]
    require_fit(required, tensors, unplaced, path)
    # A layer is loaded whole or not at all.
    unfit = {k.rpartition(".")[0] for k in own if k in tensors and tensors[k].shape != own[k].shape}
    loaded = {k: tensors[k] for k in own if k in tensors and k.rpartition(".")[0] not in unfit}
    if broken := non_finite(loaded):
        raise CamrankError(f"{path} has weights that are not finite: {summary(broken)}")
    model.load_state_dict(loaded, strict=False)
    logger.info("Loaded from %s: %s", path, _parts(loaded))
    logger.info("Starting afresh: %s", _parts({k: v for k, v in own.items() if k not in loaded}))
    return loaded


def _parts(tensors: Mapping[str, Tensor]) -> str:
    counts = Counter(
        ".".join(key.split(".")[: 1 if key.startswith("unet") else 2]) for key in tensors
    )
    return ", ".join(f"{part} ({count} tensors)" for part, count in counts.items()) or "nothing"


def _from_detectron2(cfg: CfgNode, content: Mapping[str, Any], path: Path) -> dict[str, Tensor]:
    """Detectron2's ResNet or Mask R-CNN weights under our names, and for our RGB input."""
    tensors = {k: v for k, v in tensors_in(content).items() if not k.endswith("_momentum")}
    if "conv1_w" in tensors:  # Caffe2's names, as in the MSRA ImageNet files
        tensors = dict(zip(convert_basic_c2_names(list(tensors)), tensors.values(), strict=True))
    renamed = {}
    for key, value in tensors.items():
        if key.startswith(("stem.", "res")):
            key = _TRUNK + key
        elif key.startswith(("proposal_generator.", "roi_heads.")):
            key = f"ranking.{key}"
        elif not key.startswith(_TRUNK):
            key = key.replace("backbone.", "backbone.fpn." if "fpn_" in key else _TRUNK, 1)
        renamed[key] = value
        if key.endswith("norm.weight"):  # Caffe2 folded the statistics away
            renamed.setdefault(key.replace("weight", "running_mean"), torch.zeros_like(value))
            renamed.setdefault(key.replace("weight", "running_var"), torch.ones_like(value) - 1e-5)
    stem = f"{_TRUNK}stem.conv1.weight"
    if stem not in renamed:
        raise CamrankError(
            f"{path} holds neither camrank's nor Detectron2's weights; "
            "give torchvision or timm weights as MODEL.BACKBONE.PRETRAINED"
        )
    if content.get("__author__") != "torchvision":
        if not cfg.MODEL.RESNETS.STRIDE_IN_1X1:
            raise CamrankError(
                f"{path} has Detectron2's own ResNet; set MODEL.RESNETS.STRIDE_IN_1X1 True"
            )
        # It expects BGR without division by the deviation: the first layer can absorb both.
        renamed[stem] = renamed[stem].flip(1) * torch.tensor(cfg.MODEL.PIXEL_STD).view(3, 1, 1)
        logger.info("Converted the first layer of %s from Detectron2's BGR input", path)
    return renamed
