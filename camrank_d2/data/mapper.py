"""From a labelled image to the model's inputs. S is the side of the square input."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import transforms as T
from detectron2.structures import BitMasks, Boxes, Instances
from PIL import Image

from .. import rle
from ..io.dataset import Sample
from ..io.images import read_photo
from ..modeling.losses import UNRANKED
from . import edits
from .augmentation import geometry, jitter_colour, salt_and_pepper
from .supervision import Lesson

_GROUNDS_TRIED = 4


class Draw(NamedTuple):
    """One use of one lesson. It fixes the augmentation, whichever process or run maps it."""

    lesson: int
    epoch: int
    size: int


def to_tensor(photo: np.ndarray) -> torch.Tensor:
    """(H, W, 3) to (3, H, W)."""
    return torch.from_numpy(photo.copy()).permute(2, 0, 1)


def fit_photo(photo: np.ndarray, size: int) -> torch.Tensor:
    """(H, W, 3) uint8 to the network's (3, S, S) uint8."""
    resized = Image.fromarray(photo).resize((size, size), Image.Resampling.BILINEAR)
    return to_tensor(np.asarray(resized))


class TestMapper:
    __test__ = False  # not a pytest class

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        image = fit_photo(read_photo(record["sample"].image), self.size)
        return {key: record[key] for key in ("file_name", "image_id", "height", "width")} | {
            "image": image
        }


class TrainMapper:
    """Indexed by a `Draw`, it gives a dict with:

    - "image": (3, S, S) uint8; "file_name"; "epoch"; "teaches": the outputs that it trains
    - "mask", "fixation": (S, S) uint8, where taught
    - "instances", where taught: gt_boxes, gt_masks, gt_classes, and gt_ranks (1..K or UNRANKED)
    - "twin", sometimes: the same again, with the objects on a ground where they stand out
    """

    def __init__(self, cfg: CfgNode, lessons: Sequence[Lesson]) -> None:
        self.lessons = lessons
        self.geometry = T.AugmentationList(geometry(cfg))
        self.seed = cfg.SEED
        self.views = cfg.INPUT.VIEWS
        self.jitter = cfg.INPUT.COLOR_JITTER
        self.mask_noise = cfg.INPUT.MASK_NOISE
        self.empty_prob = cfg.INPUT.EMPTY_CROP_PROB
        self.pair_prob = cfg.INPUT.PAIR_PROB
        self.grounds = [lesson.sample for lesson in lessons if "instances" in lesson.teaches]

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        sample, teaches, _ = self.lessons[draw.lesson]
        view = (draw.epoch + draw.lesson) % self.views if self.views else draw.epoch
        rng = np.random.default_rng([self.seed, draw.lesson, view])
        np.random.seed(rng.integers(2**32))
        photo = read_photo(sample.image)
        mask = sample.mask() if teaches & {"mask", "uncertainty", "instances"} else None

        steps: list[T.Transform] = []
        emptied = mask is not None and rng.random() < self.empty_prob
        if emptied and mask is not None and (window := edits.empty_window(mask, rng)):
            rows, columns = window
            height, width = rows.stop - rows.start, columns.stop - columns.start
            steps.append(T.CropTransform(columns.start, rows.start, width, height))
            teaches -= {"fixation", "rank"}  # nobody looked at the crop alone
        moved = T.AugInput(T.TransformList(steps).apply_image(photo))
        steps.append(self.geometry(moved))
        resize = T.ResizeTransform(*moved.image.shape[:2], draw.size, draw.size)
        transform = T.TransformList([*steps, resize])

        factors = rng.uniform(1 - self.jitter, 1 + self.jitter, 3)
        item: dict[str, Any] = {
            "image": to_tensor(jitter_colour(resize.apply_image(moved.image), factors)),
            "file_name": str(sample.image),
            "epoch": draw.epoch,
            "teaches": teaches,
        }
        # Labels go through `apply_image`, which is bilinear: nearest neighbour would jag them.
        if mask is not None:
            target = transform.apply_image(mask.view(np.uint8) * 255)
            item["mask"] = torch.from_numpy(salt_and_pepper(target, self.mask_noise, rng))
        if "fixation" in teaches:
            item["fixation"] = torch.from_numpy(transform.apply_image(sample.fixation()).copy())
        if teaches & {"instances", "rank"}:
            item["instances"] = _instances(sample, transform, draw.size, "rank" in teaches)
        if mask is None or "instances" not in teaches or not len(item["instances"]):
            return item
        paired = rng.random() < self.pair_prob
        if paired and (ground := self._unlike_ground(photo[mask].mean(0), rng)) is not None:
            twin = transform.apply_image(edits.on_ground(photo, mask, ground))
            image = to_tensor(jitter_colour(twin, factors))
            item["twin"] = item | {"image": image, "teaches": teaches & {"mask"}}
        return item

    def _unlike_ground(self, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """Of a few object-free parts of training photos, the furthest from `colour`."""
        grounds = []
        for index in rng.integers(len(self.grounds), size=_GROUNDS_TRIED):
            sample = self.grounds[index]
            mask = sample.mask()
            if mask is not None and (window := edits.empty_window(mask, rng)):
                grounds.append(np.ascontiguousarray(read_photo(sample.image)[window]))
        return max(grounds, key=lambda g: np.abs(g.mean((0, 1)) - colour).sum(), default=None)


def _instances(sample: Sample, transform: T.Transform, size: int, ranked: bool) -> Instances:
    """Boxes come from the moved masks, so they stay tight through crops and rotations."""
    masks, boxes, ranks = [], [], []
    for annotation in sample.annotations or ():
        mask = transform.apply_image(rle.decode(annotation.segmentation).view(np.uint8) * 255) > 127
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        if len(rows) and not annotation.crowd:
            masks.append(mask)
            boxes.append([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
            ranks.append(annotation.rank if ranked and annotation.rank else UNRANKED)
    gt_ranks = torch.tensor(ranks, dtype=torch.int64)
    return Instances(
        (size, size),
        gt_masks=BitMasks(torch.from_numpy(np.array(masks, bool).reshape(-1, size, size))),
        gt_boxes=Boxes(torch.tensor(np.array(boxes, np.float32).reshape(-1, 4))),
        gt_ranks=gt_ranks,
        gt_classes=torch.zeros_like(gt_ranks),  # to Detectron2's sampler, any object is class 0
    )
