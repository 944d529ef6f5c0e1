"""Turning the checkpoints of LSR's and CANet's released code into models."""

import re
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ..config import load_config
from ..config.keys import SHIPPED
from ..errors import CamrankError
from ..modeling import CamRankRCNN
from ..utils.state_dicts import misfits, read_weights, summary, tensors_in
from .loading import build
from .model_file import Header

_TEST_SIZE = 480
Rules = Sequence[tuple[str, str]]

# Each rule rewrites a part of one of our names; in order, they give the released name.
_TRUNK: Rules = [
    (r"^backbone\.bottom_up\.stem\.", "resnet."),
    *((rf"^backbone\.bottom_up\.res{n + 1}\.", f"resnet.layer{n}.") for n in (1, 2)),
    *((rf"^backbone\.bottom_up\.res{n + 1}\.", f"resnet.layer{n}_1.") for n in (3, 4)),
    *((rf"^dense\.guide\.bottom_up\.res{n + 1}\.", f"resnet.layer{n}_2.") for n in (3, 4)),
    (r"^(resnet.*)conv(\d)\.norm", r"\1bn\2"),
    (r"shortcut\.norm", "downsample.1"),
    (r"shortcut", "downsample.0"),
    (r"^dense\.guide\.kernel", "HA.gaussian_kernel"),
]
_BLOCKS: Rules = [
    (r"\.convs\.", ".conv2d_list."),
    (r"(racb\w+)\.conv1\.", r"\1.body.0."),
    (r"(racb\w+)\.conv2\.", r"\1.body.2."),
    (r"\.squeeze\.", ".body.3.conv_du.0."),
    (r"\.excite\.", ".body.3.conv_du.2."),
    (r"\.(query|key|value)\.", r".\1_conv."),
    (r"^(conv432?(?:_2)?)\.(\d)\.norm\.", r"\1.reduce.\2.conv_bn.1."),
    (r"^(conv432?(?:_2)?)\.(\d)\.", r"\1.reduce.\2.conv_bn.0."),
    (r"^", "sal_encoder."),
]


def _cascade(ours: str, prefix: str, suffix: str, head: str) -> Rules:
    parts = {"head": head, "reducers.3": f"{prefix}conv1"}
    for step, (stage, joined) in enumerate(zip("432", ("43", "432", "4321"), strict=True)):
        parts[f"reducers.{step}"] = f"{prefix}conv{stage}{suffix}"
        parts[f"attention.{step}.position"] = f"pam_attention{stage}{suffix}"
        parts[f"attention.{step}.channel"] = f"cam_attention{stage}{suffix}"
        parts[f"fuse.{step}"] = f"{prefix}racb_{joined}{suffix}"
        parts[f"inner.{step}"] = f"{prefix}conv{joined}{suffix}"
    return [(rf"^dense\.{ours}\.{part}\.", f"{name}.") for part, name in parts.items()]


_LSR: Rules = [
    *_TRUNK,
    *((rf"^dense\.fixation_decoder\.reducers\.{n}", f"cod_dec.conv{n + 1}") for n in range(4)),
    (r"^dense\.fixation_decoder\.fuse", "cod_dec.racb4"),
    (r"^dense\.fixation_decoder\.head", "cod_dec.cls_layer"),
    *_cascade("mask_decoder", "sal_dec.", "", "sal_dec.cls_layer"),
    *_BLOCKS,
]
_CANET: Rules = [
    *_TRUNK,
    *_cascade("first_decoder", "", "", "layer6"),
    *_cascade("mask_decoder", "", "_2", "layer7"),
    *_BLOCKS,
]
_UNET: Rules = [
    (r"^unet\.", ""),
    *((rf"^down\.{n}", f"down_block_{n + 1}") for n in range(5)),
    *((rf"^up\.{n}", f"up_block_{n + 1}") for n in range(4)),
    *((rf"^shrink\.{n}", f"conv{n + 1}") for n in range(4)),
    (r"^head", "final_layer"),
    (r"^(down_block_\d)\.conv1\.", r"\1.conv."),
    (r"^(down_block_\d)\.conv(2?)\.norm", r"\1.bn\2"),
    (r"^(up_block_\d)\.conv(\d)\.norm", r"\1.bn2_\2"),
    (r"^(up_block_\d)\.conv(\d)\.", r"\1.conv2_\2."),
    (r"\.enlarge\.", ".conv1."),
    (r"\.norm\.", ".bn1."),
]
_MARKS = {"UNet": "down_block_", "LSR": "sal_encoder.sal_dec.", "CANet": "sal_encoder.racb_43"}


def import_released(files: Sequence[Path]) -> tuple[CamRankRCNN, Header]:
    """From LSR's checkpoint, or from CANet's mask network and, if given, its UNet."""
    found: dict[str, tuple[Path, dict[str, Tensor]]] = {}
    for path in files:
        tensors = tensors_in(read_weights(path))
        kinds = [k for k, mark in _MARKS.items() if any(key.startswith(mark) for key in tensors)]
        if not kinds:
            raise CamrankError(f"{path} has the keys of neither LSR's joint network nor CANet's")
        found[kinds[0]] = (path, tensors)
    if len(found) < len(files) or set(found) not in ({"LSR"}, {"CANet"}, {"CANet", "UNet"}):
        raise CamrankError(
            f"{', '.join(map(str, files))}: give LSR's one checkpoint, or CANet's mask network "
            "and its confidence network"
        )
    paper = "LSR" if "LSR" in found else "CANet"
    config = SHIPPED / ("lsr_released.yaml" if paper == "LSR" else "canet.yaml")
    settings = ["MODEL.UNCERTAINTY.ENABLED", "UNet" in found, "INPUT.SIZE_TEST", _TEST_SIZE]
    cfg = load_config(config, [*settings, "MODEL.DEVICE", "cpu"])
    model = build(cfg)
    own = {k: v for k, v in model.state_dict().items() if not k.endswith("num_batches_tracked")}
    for kind, (path, tensors) in found.items():
        rules = {"LSR": _LSR, "CANet": _CANET, "UNet": _UNET}[kind]
        names = {k: _rename(k, rules) for k in own if k.startswith("unet.") == (kind == "UNet")}
        if faults := misfits({theirs: own[ours] for ours, theirs in names.items()}, tensors):
            raise CamrankError(f"{path} is not a whole {kind} checkpoint: {summary(faults)}")
        model.load_state_dict({ours: tensors[theirs] for ours, theirs in names.items()}, False)
    trained = {output: [f"an imported {paper} checkpoint"] for output in sorted(model.output_names)}
    return model.eval(), Header.describe(cfg, trained, ())


def _rename(key: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key
