"""From a labelled image to the model's inputs, of H x W."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data import transforms as T
from detectron2.structures import BitMasks, Boxes, Instances
from PIL import Image

from ..io.dataset import Sample
from ..media.images import read_photo
from ..structures import rle
from ..structures.ranks import UNRANKED
from ..structures.shapes import own_shape
from . import edits
from .augmentation import crop_to_shape, geometry, jitter_colour, salt_and_pepper
from .catalog import to_sample, without_split
from .splits import OUTPUTS, supervision_limits
from .supervision import Example, labels_of

_GROUNDS_TRIED = 4


class Draw(NamedTuple):
    """One use of one example. It fixes the augmentation, whichever process or run maps it."""

    example: int
    epoch: int
    size: int
    close_up: int = 0  # which of the example's close-ups, from 1


def scales(cfg: CfgNode) -> list[tuple[int, int]]:
    """The size of each step that a batch takes, and its `Draw.close_up`."""
    close = cfg.INPUT.CLOSE_UP_SIZE
    close_ups = [(close, step + 1) for step in range(cfg.INPUT.CLOSE_UP_STEPS * bool(close))]
    return [(size, 0) for size in cfg.INPUT.SIZES_TRAIN] + close_ups


def is_tall(sample: Sample) -> bool:
    return sample.height > sample.width


def to_tensor(photo: np.ndarray) -> torch.Tensor:
    """(H, W, 3) to (3, H, W)."""
    return torch.from_numpy(photo.copy()).permute(2, 0, 1)


class CamRankMapper:
    """Maps a Detectron2 dataset dict, or a `Draw` from `examples` by indexing, to a dict with:

    - "image": (3, H, W) uint8; "file_name"; "epoch"; "supervises": the outputs that it trains
    - "mask", "fixation": (H, W) uint8, where supervised
    - "instances", where supervised: gt_boxes, gt_masks, gt_classes, gt_ranks (1..K or UNRANKED)
    - "easier_copy", sometimes: the same again, with the objects on a ground where they stand out

    For testing, it has the whole "image", "file_name", "image_id", "height" and "width".
    """

    def __init__(
        self, cfg: CfgNode, is_train: bool = True, examples: Sequence[Example] = ()
    ) -> None:
        self.examples = examples
        self.scales = scales(cfg)
        self.own_shape = bool(cfg.INPUT.CLOSE_UP_SIZE)  # as such a model predicts
        self.is_train = is_train
        self.limits = supervision_limits(cfg)
        self.datasets = cfg.DATASETS.TRAIN
        self.geometry = T.AugmentationList(geometry(cfg))
        self.seed = abs(cfg.SEED)
        self.views, self.close_up_views = cfg.INPUT.VIEWS, cfg.INPUT.CLOSE_UP_VIEWS
        self.jitter = cfg.INPUT.COLOR_JITTER
        self.mask_noise = cfg.INPUT.MASK_NOISE
        self.empty_prob = cfg.INPUT.EMPTY_CROP_PROB
        self.overflow_prob, self.night_prob = cfg.INPUT.OVERFLOW_PROB, cfg.INPUT.NIGHT_PROB
        self.pair_prob = cfg.INPUT.PAIR_PROB
        self.grounds = [example.sample for example in examples if "instances" in example.supervises]

        if is_train and self.pair_prob and not examples:
            records = (record for name in self.datasets for record in DatasetCatalog.get(name))
            self.grounds = [
                e.sample for e in map(self._example, records) if "instances" in e.supervises
            ]

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        if not self.is_train:
            photo = read_photo(Path(record["file_name"]))
            item = {
                "image": to_tensor(photo),
                "height": len(photo),
                "width": photo.shape[1],
            }
            return item | {key: record[key] for key in ("file_name", "image_id")}
        # Detectron2's loaders count no epochs, so a random one picks the augmentation.
        draw = Draw(0, np.random.randint(2**31), *self.scales[np.random.randint(len(self.scales))])
        state = np.random.get_state()
        try:
            return self._map(self._example(record), draw) | {"epoch": None}
        finally:
            np.random.set_state(state)

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        return self._map(self.examples[draw.example], draw)

    def _example(self, record: dict[str, Any]) -> Example:
        # Datasets that are trained on together have the same classes.
        sample = to_sample(record, MetadataCatalog.get(self.datasets[0]).get("thing_classes"))
        allowed = self.limits.get(without_split(record.get("dataset", "")), frozenset(OUTPUTS))
        return Example(sample, labels_of(sample) & allowed, "")

    def _map(self, example: Example, draw: Draw) -> dict[str, Any]:
        sample, supervises, _ = example
        key, view = draw.example, draw.epoch
        views = (draw.close_up and self.close_up_views) or self.views
        if views:  # by name, so that a photo keeps its views when others are added
            key = zlib.crc32(sample.name.encode(errors="replace"))
            view = (draw.epoch + key) % views
        rng = np.random.default_rng([self.seed, key, view] + [1] * draw.close_up)
        np.random.seed(rng.integers(2**32))
        photo = read_photo(sample.image)
        mask = sample.mask() if supervises & {"mask", "uncertainty", "instances"} else None

        steps: list[T.Transform] = []
        emptied = mask is not None and rng.random() < self.empty_prob
        window = edits.empty_window(mask, rng) if emptied and mask is not None else None
        if mask is not None and self.overflow_prob and rng.random() < self.overflow_prob:
            window = window or edits.overflowing_window(mask, rng)
        if draw.close_up and mask is not None:
            window = window or edits.close_up(photo, _regions(sample, mask), sample.rejected, rng)
        if window:
            rows, columns = window
            height, width = rows.stop - rows.start, columns.stop - columns.start
            steps.append(T.CropTransform(columns.start, rows.start, width, height))
            supervises -= {"fixation", "rank"}  # nobody looked at the crop alone
        moved = T.AugInput(T.TransformList(steps).apply_image(photo))
        steps.append(self.geometry(moved))
        shape = draw.size, draw.size
        if self.own_shape and not draw.close_up:
            shape = own_shape(*((4, 3) if is_tall(sample) else (3, 4)), draw.size)
            steps.append(crop_to_shape(moved.image, shape, rng))
            moved.transform(steps[-1])
        resize = T.ResizeTransform(*moved.image.shape[:2], *shape)
        transform = T.TransformList([*steps, resize])

        if draw.close_up and rng.random() < 0.5:  # with as few pixels as a far animal has
            few = int(rng.uniform(0.3, 0.8) * draw.size)
            moved.image = np.asarray(
                Image.fromarray(moved.image).resize((few, few), Image.Resampling.BILINEAR)
            )
            resize = T.ResizeTransform(few, few, draw.size, draw.size)

        factors = rng.uniform(1 - self.jitter, 1 + self.jitter, 3)
        pixels = jitter_colour(resize.apply_image(moved.image), factors)
        if night := self.night_prob and rng.random() < self.night_prob:
            pixels = edits.at_night(pixels, rng)
            supervises -= {"fixation", "rank"}  # people saw it by day
        item: dict[str, Any] = {
            "image": to_tensor(pixels),
            "file_name": str(sample.image),
            "epoch": draw.epoch,
            "supervises": supervises,
        }
        # Labels go through `apply_image`, which is bilinear: nearest neighbour would jag them.
        if mask is not None:
            target = transform.apply_image(mask.view(np.uint8) * 255)
            item["mask"] = torch.from_numpy(salt_and_pepper(target, self.mask_noise, rng))
        if "fixation" in supervises:
            item["fixation"] = torch.from_numpy(transform.apply_image(sample.fixation()).copy())
        if supervises & {"instances", "rank"}:
            item["instances"] = _instances(sample, transform, shape, "rank" in supervises)
        if mask is None or "instances" not in supervises or not len(item["instances"]):
            return item
        paired = rng.random() < self.pair_prob and not (draw.close_up or night)
        if paired and (ground := self._unlike_ground(photo[mask].mean(0), rng)) is not None:
            moved_copy = transform.apply_image(edits.on_ground(photo, mask, ground))
            image = to_tensor(jitter_colour(moved_copy, factors))
            item["easier_copy"] = item | {"image": image, "supervises": supervises & {"mask"}}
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


def _regions(sample: Sample, mask: np.ndarray) -> list[list[int]]:
    """For each animal, the box of its region of the mask, as a close-up in prediction has it."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8, order="C"))
    if sample.annotations is None:
        return stats[1:, :4].tolist()
    inside = (labels[rle.decode(found.segmentation)] for found in sample.annotations)
    return [stats[np.bincount(own).argmax(), :4].tolist() for own in inside if own.any()]


def _instances(
    sample: Sample, transform: T.Transform, shape: tuple[int, int], ranked: bool
) -> Instances:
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
        shape,
        gt_masks=BitMasks(torch.from_numpy(np.array(masks, bool).reshape(-1, *shape))),
        gt_boxes=Boxes(torch.tensor(np.array(boxes, np.float32).reshape(-1, 4))),
        gt_ranks=gt_ranks,
        gt_classes=(gt_ranks - 1).clamp(min=0),
    )
