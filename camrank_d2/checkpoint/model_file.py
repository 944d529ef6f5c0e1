"""The model format: one safetensors file with its config and what it was trained on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode, get_cfg
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..config import default_config
from ..config.checks import check_config
from ..config.merging import flatten, merge, plain
from ..errors import CamrankError
from ..modeling import CamRankRCNN
from ..modeling.backbones.pretrained import is_hub_name
from ..structures.prediction import ModelInfo
from ..utils.folders import atomic_write
from ..utils.state_dicts import non_finite, own_tensors, require_whole, summary, tensors_in
from .differences import add_pretrained, subtract_pretrained
from .migration import migrate_config, migrate_tensors

FORMAT_VERSION = 2
SHIPPED = Path(__file__).resolve().parents[1] / "models"
_PRETRAINED = "MODEL.BACKBONE.PRETRAINED"
_SECTIONS = ("MODEL.", "INPUT.", "TEST.DETECTIONS_PER_IMAGE")
# These describe a machine or a loader, not a model, and some would give away its paths.
_LOCAL = (
    "MODEL.DEVICE",
    "MODEL.PRECISION",
    "MODEL.WEIGHTS",
    "MODEL.EXTRA_LOSSES",
    "MODEL.REHEARSAL.STORE",
    "MODEL.REHEARSAL.WEIGHT",
    "MODEL.TIMM.CACHE_DIR",
    "MODEL.TIMM.CACHE_GB",
    "MODEL.ZOOM.TILES",
    "INPUT.MASK_FORMAT",
)


@dataclass(frozen=True)
class Header:
    """All that is stored beside the weights."""

    config: Mapping[str, Any]  # by dotted key
    trained_on: Mapping[str, Sequence[str]]
    rank_names: Sequence[str]
    fingerprint: str = ""  # of the frozen trunk, which the file then leaves out
    old_config: Mapping[str, Any] | None = None  # as a file of format 1 had it

    @classmethod
    def describe(
        cls,
        cfg: CfgNode,
        trained_on: Mapping[str, Sequence[str]],
        rank_names: Sequence[str],
        fingerprint: str = "",
    ) -> "Header":
        # Our own keys in full, since their defaults may change; Detectron2's only where they
        # differ, since its versions do not all have the same keys.
        stock = dict(flatten(get_cfg()))
        config = {
            key: plain(value)
            for key, value in flatten(cfg)
            if key.startswith(_SECTIONS) and key not in _LOCAL
            if key not in stock or plain(value) != plain(stock[key])
        }
        if not is_hub_name(cfg.MODEL.BACKBONE.PRETRAINED):
            config[_PRETRAINED] = ""
        return cls(config, dict(trained_on), list(rank_names), fingerprint)

    def to_metadata(self) -> dict[str, str]:
        fields = {key: value for key, value in vars(self).items() if key != "old_config"}
        return {"camrank_format": str(FORMAT_VERSION), "camrank": json.dumps(fields)}

    def tensors(self, content: Mapping[str, Any], path: Path, trunk: str) -> dict[str, Tensor]:
        """Those of this header's file, in today's format. `trunk` names the pretrained one."""
        if self.old_config is None:
            return add_pretrained(tensors_in(content), trunk, path)
        try:
            return migrate_tensors(tensors_in(content), self.old_config, self.trained_on)
        except (KeyError, RuntimeError):
            raise CamrankError(f"{path} has a damaged rank head; get a fresh copy") from None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str] | None, path: Path) -> "Header":
        if not metadata or "camrank_format" not in metadata:
            raise CamrankError(
                f"{path} is not a camrank model; give the model.safetensors that training wrote, "
                "or convert a paper's checkpoint with `camrank import-weights`"
            )
        if metadata["camrank_format"] not in ("1", str(FORMAT_VERSION)):
            raise CamrankError(f"{path} has a newer model format; upgrade camrank_d2")
        try:
            fields = json.loads(metadata["camrank"])
            old = dict(fields["config"]) if metadata["camrank_format"] == "1" else None
            return cls(
                dict(fields["config"]) if old is None else migrate_config(old),
                {key: [*map(str, names)] for key, names in dict(fields["trained_on"]).items()},
                [*map(str, fields["rank_names"])],
                str(fields["fingerprint"]),
                old,
            )
        except (KeyError, TypeError, ValueError, RecursionError):
            raise CamrankError(f"{path} has a damaged header; get a fresh copy") from None

    def to_config(self, path: Path) -> CfgNode:
        cfg = default_config()
        ours = dict(flatten(cfg))
        stock = {k: v for k, v in flatten(get_cfg()) if k.startswith(_SECTIONS) and v != ours[k]}
        values = {**stock, **self.config}
        merge(cfg, {key: value for key, value in values.items() if key not in _LOCAL}, str(path))
        try:
            check_config(cfg)
        except CamrankError as error:
            raise CamrankError(f"{path} has a damaged header ({error}); get a fresh copy") from None
        return cfg

    def about(self, name: str, model: CamRankRCNN) -> ModelInfo:
        return ModelInfo(name, tuple(self.rank_names), self.trained_on, model.score_threshold)

    def restrict(self, model: CamRankRCNN) -> None:
        """Keep the model from giving outputs that no data trained it."""
        model.output_names = model.output_names.intersection(self.trained_on)
        model.rank_names = tuple(self.rank_names)


def find_model(name: str | Path) -> Path:
    """A shipped model by name, a model file, or a training run's folder."""
    path = Path(name).expanduser()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.safetensors"))}
    if str(name) in shipped and not path.is_file():
        return shipped[str(name)]
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise CamrankError(f"{path}: no such model; give a file, or one of {', '.join(shipped)}")
    return path


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, "pt") as file:
            return Header.from_metadata(file.metadata(), path)
    except SafetensorError:
        require_whole(path)
        return Header.from_metadata(None, path)


def save_model(
    path: Path,
    model: CamRankRCNN,
    header: Header,
    compact: bool = False,
    changed: Mapping[str, Tensor] | None = None,
) -> None:
    """`compact` stores convolutions and matrices as float16, and a ResNet as its difference.

    `changed` tensors are stored in place of the model's own.
    """
    tensors = {**own_tensors(model), **(changed or {})}
    if compact and not header.fingerprint and header.config.get(_PRETRAINED):
        tensors = subtract_pretrained(tensors, header.config[_PRETRAINED])
    for key, value in tensors.items():
        half = compact and value.is_floating_point() and value.dim() > 1 and value.numel() > 99
        tensors[key] = value.to("cpu", torch.float16 if half else value.dtype).contiguous()
    if path.suffix != ".safetensors":
        raise CamrankError(f"{path}: a model's file name must end in .safetensors")
    if broken := non_finite(tensors):
        raise CamrankError(f"{path} was not written: {summary(broken)} are not finite")
    with atomic_write(path) as partial:
        partial.write_bytes(save(tensors, header.to_metadata()))
