"""Pictures of augmented training samples, with their labels."""

from itertools import chain, islice
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.structures import Instances
from PIL import Image

from ..conversion import to_prediction
from ..data.loaders import build_train_loader
from ..data.splits import training_sources
from ..data.supervision import plan_examples
from ..structures.ranks import rank_names
from ..visualization.overlay import panel

_ROWS, _SIDE = 24, 256


def draw_labels(item: dict[str, Any], num_ranks: int, longest: int | None = None) -> np.ndarray:
    """A mapped sample, drawn as a prediction is: (H, W, 3) uint8."""
    labels = {key: item[key] / 255 for key in ("mask", "fixation") if key in item}
    if (truth := item.get("instances")) is not None:
        found = Instances(
            truth.image_size, pred_boxes=truth.gt_boxes, pred_masks=truth.gt_masks.tensor
        )
        found.scores, found.pred_classes = (truth.gt_ranks != 0).float(), truth.gt_ranks - 1
        labels["instances"] = found
    photo = item["image"].permute(1, 2, 0).contiguous().numpy()
    return panel(
        photo, to_prediction(labels, len(photo), photo.shape[1], rank_names(num_ranks), 0), longest
    )


def stack(panels: list[np.ndarray]) -> np.ndarray:
    """One above another."""
    width = max(each.shape[1] for each in panels)
    margins = (((0, 4), (0, width - each.shape[1]), (0, 0)) for each in panels)
    return np.vstack(
        [np.pad(*pair, constant_values=255) for pair in zip(panels, margins, strict=True)]
    )


def first_samples(cfg: CfgNode) -> Image.Image:
    """Those that a run of this config starts with."""
    cfg = cfg.clone()
    cfg.MODEL.DEVICE, cfg.SEED = "cpu", max(cfg.SEED, 0)
    loader = build_train_loader(cfg, plan_examples(cfg, training_sources(cfg)[0]))
    items = islice(chain.from_iterable(loader), _ROWS)
    return Image.fromarray(
        stack([draw_labels(item, cfg.MODEL.ROI_HEADS.NUM_CLASSES, _SIDE) for item in items])
    )
