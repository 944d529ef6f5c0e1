"""Models of format 1, from versions 0.1.0 and 0.2.0, as format 2."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..modeling.doubt import DoubtHead
from ..modeling.roi_heads import gaze_cues
from ..modeling.roi_heads.mask_evidence import EVIDENCE, MaskEvidence
from ..modeling.roi_heads.rank_head import NO_LIMIT

_HEADS = "ranking.roi_heads."
_RANK = f"{_HEADS}rank_head."
_REMOVED = tuple(f"MODEL.RANKING.{key}" for key in ("TOKEN_CUES", "RESCORE", "RESCORE_FIRST"))
# For models that look closer: `measure_field.py --split val --fit-doubt` on 0.2.0's `small`.
_DOUBT = {
    "candidates.weight": [[-1.713, 0.327, 0.118], [1.292, -0.313, 0.984]],
    "candidates.bias": [-0.352, 0.034],
    "elsewhere.weight": [[0.197, 0.247, 0.437]],
    "elsewhere.bias": [-2.345],
}


def migrate_config(old: Mapping[str, Any]) -> dict[str, Any]:
    config = {key: value for key, value in old.items() if key not in _REMOVED}
    # Their heads learnt neither from close-ups nor to tell a pair from an animal.
    config |= {"MODEL.ZOOM.DETECT": False}
    config |= {"MODEL.RANKING.SPLIT_REACH": 0.2, "MODEL.RANKING.SPLIT_PAIRS": False}
    if old.get("INPUT.CLOSE_UP_SIZE"):  # these shared out the mask, into up to 100 objects
        config |= {"TEST.DETECTIONS_PER_IMAGE": 100}
    return config


def migrate_tensors(
    old: Mapping[str, Tensor], config: Mapping[str, Any], trained_on: Mapping[str, Any]
) -> dict[str, Tensor]:
    """`config` is the stored one."""
    tensors = {key: value for key, value in old.items() if not key.startswith(_RANK)}
    tensors.pop("dense.site.offered", None)  # only training read it
    head = {k.removeprefix(_RANK): v.float() for k, v in old.items() if k.startswith(_RANK)}
    if head:
        head = _timed_head(head, trained_on) if "timer.cuts" in head else _gaze_head(head)
        tensors |= {_RANK + key: value for key, value in head.items()}
    if not (config.get("MODEL.RANKING.ENABLED") and config.get("MODEL.CAMOUFLAGE.ENABLED")):
        return tensors
    zoomed, doubt = bool(config.get("INPUT.CLOSE_UP_SIZE")), DoubtHead().state_dict()
    doubt |= {key: torch.tensor(value) for key, value in _DOUBT.items()} if zoomed else {}
    tensors |= {f"doubt.{key}": value for key, value in doubt.items()}
    if zoomed or config.get("MODEL.RANKING.USE_DENSE_MASK"):
        # Each kind of model keeps the score that its threshold was chosen for.
        score = "mask" if zoomed else "box_and_mask" if config.get(_REMOVED[1]) else "box"
        layer = MaskEvidence(score)
        if not zoomed:  # only its detector gave objects
            layer.weight[0, EVIDENCE.index("undetected")] = -20
        tensors |= layer.state_dict(prefix=f"{_HEADS}evidence.")
        width = config.get("MODEL.FPN.OUT_CHANNELS", 256)
        tensors.setdefault("ranking.mask_hint.weight", torch.zeros(width, 1, 3, 3))
    return tensors


def _timed_head(old: Mapping[str, Tensor], trained_on: Mapping[str, Any]) -> dict[str, Tensor]:
    limit = 10.0 if trained_on.get("search_time") == ["Butterflies"] else NO_LIMIT
    return {name: old[f"timer.{name}"] for name in ("floor", "factors", "steepness")} | {
        "cuts": old["timer.cuts"].flip(0).log(),
        "limit": torch.tensor([limit]),
        "ease.weight": old["timer.weights"][None],
        "ease.bias": -old["timer.offset"],
    }


def _gaze_head(old: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A logit for each rank becomes the steps between them."""
    first, last, bias = (old[f"from_cues.{name}"] for name in ("0.weight", "2.weight", "2.bias"))
    features = old["from_semantics.weight"]
    if len(features) < len(last):  # one number, spread over the ranks
        features = torch.linspace(-1, 1, len(last))[:, None] * features
    return {
        "cuts": bias.diff(),
        "steepness": torch.ones(1),
        "ease.from_cues.0.weight": F.pad(first, (0, gaze_cues.COUNT - first.shape[1])),
        "ease.from_cues.0.bias": old["from_cues.0.bias"],
        "ease.from_cues.2.weight": last.diff(dim=0),
        "ease.from_features.weight": features.diff(dim=0),
    }
