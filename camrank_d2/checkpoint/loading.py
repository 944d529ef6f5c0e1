"""Building a trained model from its file."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY

from ..config.checks import check_config
from ..config.merging import get_value, merge, plain
from ..data.supervision import fit_branches
from ..errors import CamrankError
from ..modeling import CamRankRCNN, TimmPyramid
from ..modeling.backbones.pretrained import load_pretrained
from ..modeling.registry import look_up
from ..structures.prediction import ModelInfo
from ..utils.state_dicts import load_strictly, read_weights
from .model_file import Header, find_model, read_header

# Settings that change what the weights mean, yet leave their shapes alone.
_MEANING = (
    "MODEL.PIXEL_MEAN",
    "MODEL.PIXEL_STD",
    "MODEL.RESNETS.STRIDE_IN_1X1",
    "MODEL.TIMM.BLOCKS",
    "MODEL.DECODERS.MAX_KEY_SIDE",
    "MODEL.CAMOUFLAGE.GUIDE",
    "MODEL.CAMOUFLAGE.GUIDE_SOURCE",
    "MODEL.UNCERTAINTY.STRIDE",
    "MODEL.UNCERTAINTY.SUPERVISION",
    "MODEL.ANCHOR_GENERATOR.SIZES",
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS",
)


class Loaded(NamedTuple):
    model: CamRankRCNN  # in evaluation mode
    cfg: CfgNode
    header: Header
    about: ModelInfo


def check_device(name: str) -> None:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise CamrankError(f"{name!r} is not a device; use cpu, cuda or cuda:N") from None
    if device.type not in ("cpu", "cuda"):
        raise CamrankError(f"the device {name!r} is not supported; use cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise CamrankError(f"no GPU was found for {name!r}; set the device to cpu")


def build(cfg: CfgNode) -> CamRankRCNN:
    """A model with no weights loaded."""
    check_device(cfg.MODEL.DEVICE)
    kind = look_up(META_ARCH_REGISTRY, cfg.MODEL.META_ARCHITECTURE)
    return kind(cfg, pretrained=None).to(cfg.MODEL.DEVICE)


def load_model(name: str | Path, settings: dict[str, Any] | None = None) -> Loaded:
    """A model under its own stored config, changed by `settings` (dotted keys)."""
    path = find_model(name)
    header = read_header(path)
    cfg = header.to_config(path)
    merge(cfg, settings or {}, "settings")
    check_config(cfg)
    return _load(cfg, header, path, read_weights(path))


def load_here(cfg: CfgNode, name: str | Path) -> Loaded:
    """A model under its own stored config, on the device and the backbone file of `cfg`."""
    local = ("MODEL.DEVICE", "MODEL.PRECISION", "MODEL.BACKBONE.PRETRAINED")
    return load_model(name, {key: get_value(cfg, key) for key in local})


def load_for_config(cfg: CfgNode, name: str | Path) -> Loaded:
    """A model file or a training checkpoint under the user's config, which it must fit."""
    path = find_model(name)
    content = read_weights(path)
    if path.suffix == ".safetensors":
        header = read_header(path)
    else:
        header = Header.from_metadata(content.get("header"), path)
    cfg, stored = cfg.clone(), header.to_config(path)
    cfg.defrost()
    fit_branches(cfg, header.trained_on)
    cfg.MODEL.CAMOUFLAGE.SITE_DECODER = stored.MODEL.CAMOUFLAGE.SITE_DECODER
    cfg.MODEL.REHEARSAL.ANIMALS = stored.MODEL.REHEARSAL.ANIMALS
    if stored.INPUT.CLOSE_UP_SIZE != cfg.INPUT.CLOSE_UP_SIZE:  # a model looks as it learnt to
        cfg.INPUT.CLOSE_UP_SIZE, cfg.INPUT.SIZE_TEST = (
            stored.INPUT.CLOSE_UP_SIZE,
            stored.INPUT.SIZE_TEST,
        )
    for key in _MEANING:
        if plain(get_value(cfg, key)) != plain(get_value(stored, key)):
            raise CamrankError(
                f"{path} does not fit the config; it was trained with {key} "
                f"{get_value(stored, key)!r}, so set that"
            )
    return _load(cfg, header, path, content)


def _load(cfg: CfgNode, header: Header, path: Path, content: dict[str, Any]) -> Loaded:
    try:
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
            model = build(cfg)
    except (
        ArithmeticError,
        AssertionError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"{type(error).__name__}: {str(error)[:120]}"
        raise CamrankError(f"{path} describes no model ({cause}); get a fresh copy") from None
    if isinstance(model.backbone, TimmPyramid):
        source = cfg.MODEL.BACKBONE.PRETRAINED
        if not source:
            raise CamrankError(f"{path} was trained on a local backbone; give it as --backbone")
        load_pretrained(model, source)
        if model.backbone.fingerprint != header.fingerprint:
            raise CamrankError(
                f"{source} is not the backbone that {path} was trained on; give that"
            )
    load_strictly(model, header.tensors(content, path, cfg.MODEL.BACKBONE.PRETRAINED), path)
    header.restrict(model)
    name = path.resolve().parent.name if path.stem.startswith("model") else path.stem
    return Loaded(model.eval(), cfg, header, header.about(name, model))
