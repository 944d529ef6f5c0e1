"""Storing a model's `Rehearsal`, and counting how many of its animals a model still finds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, product, zip_longest
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from ..checkpoint.loading import load_here
from ..checkpoint.model_file import save_model
from ..data.mapper import CamRankMapper, Draw, scales
from ..data.supervision import Example
from ..inference import as_tensor
from ..io.dataset import Sample
from ..media.images import read_photo
from ..modeling import CamRankRCNN
from ..modeling.backbones.transformer import STRIDE
from ..modeling.inputs import resize_pixels
from ..modeling.rehearsal import WINDOW, Rehearsal
from ..structures.shapes import own_shape
from ..utils.progress import track
from .site import shifted_scores

_PHOTOS, _ANIMALS = 300, 48
_SIDES = (1.5, WINDOW - 1.5)  # of a stored animal, in tokens


@torch.no_grad()
def store_rehearsal(cfg: CfgNode, file: Path, examples: Sequence[Example]) -> None:
    """Add it to the model `file`, from views of the photos that it was trained on."""
    model, _, header, _ = load_here(cfg, file)
    examples = [example for example in examples if "instances" in example.supervises]
    mapper, width = CamRankMapper(cfg, examples=examples), model.backbone.stage_channels[-1]
    chosen = np.random.default_rng(0).permutation(len(examples))[:_PHOTOS].tolist()
    views, moments = [*product(chosen, scales(cfg))], torch.zeros(4, width, width)
    animals: dict[str, list[Tensor]] = defaultdict(list)
    for number, scale in track(views, "Storing animals"):
        item = mapper[Draw(number, 0, *scale)]
        stages = model.encode(item["image"][None], fixation=False, mask=False).stages
        tokens = torch.cat(stages).float().cpu()
        on = F.avg_pool2d(item["mask"][None] / 255, STRIDE).flatten()
        # An animal counts as much as its ground, however small it is.
        weighted = tokens.flatten(2) * sum(part / (part.sum() + 1) / 2 for part in (on, 1 - on))
        moments += weighted @ tokens.flatten(2).transpose(1, 2) / len(views)
        windows = _windows(tokens.flatten(0, 1), item["instances"].gt_boxes.tensor / STRIDE)
        animals[examples[number].source] += islice(windows, 1)
    varied = [one for row in zip_longest(*animals.values()) for one in row if one is not None]
    model.rehearsal = Rehearsal(model.token_layers, width, count := min(len(varied), _ANIMALS))
    model.rehearsal.store(moments, varied[:count])
    config = {**header.config, "MODEL.REHEARSAL.ANIMALS": count}
    save_model(file, model, replace(header, config=config))


def _windows(tokens: Tensor, boxes: Tensor) -> Iterator[Tensor]:
    """Of (4C, h, w), round each of the boxes (R, 4) that is small."""
    padded = F.pad(tokens, [WINDOW // 2] * 4, mode="replicate")
    for box in boxes:
        x, y = ((box[:2] + box[2:]) / 2).round().int().tolist()
        if _SIDES[0] < (box[2:] - box[:2]).max() < _SIDES[1]:
            yield padded[:, y : y + WINDOW, x : x + WINDOW].clone()


@torch.no_grad()
def check_forgetting(cfg: CfgNode, file: Path, samples: Sequence[Sample], shift: float) -> str:
    """Set the stored animals into the emptiest photos, and count them before and after tuning.

    `shift` is what tuning added to the scores' log odds.
    """
    model = load_here(cfg, file).model
    rehearsal = model.rehearsal
    assert rehearsal is not None
    waiting, scenes = [*(rehearsal.animals * rehearsal.steps[:, None, None])], []
    grounds = cycle(sorted(samples, key=lambda sample: len(sample.annotations or ())))
    for sample in islice(grounds, len(waiting)):
        shape = own_shape(sample.height, sample.width, model.size)
        rows, columns = (range(0, side // STRIDE - WINDOW + 1, WINDOW + 2) for side in shape)
        if places := [*product(columns, rows)][: len(waiting)]:
            pixels = resize_pixels(as_tensor(read_photo(sample.image)), shape)[None]
            tokens = torch.cat(model.encode(pixels, fixation=False, mask=False).stages, 1)
            for x, y in places:
                tokens[0, :, y : y + WINDOW, x : x + WINDOW] = waiting.pop()
            scenes.append((pixels, tokens, STRIDE * (torch.tensor(places) + WINDOW / 2)))
    after = sum(_found(model, *scene) for scene in scenes)
    torch.nn.utils.vector_to_parameters(rehearsal.anchors, rehearsal.weights)
    with shifted_scores(model, -shift):
        before = sum(_found(model, *scene) for scene in scenes)
    if not before:
        return "not checked, since the model finds none of its stored animals on this ground."
    counts = f"with stored animals set into your photos, it found {before} and now finds {after}."
    if after >= before:  # any loss counts, as pasted animals fare worse than these tokens do
        return counts
    return f"{counts} It may miss other species: train again with a higher MODEL.REHEARSAL.WEIGHT."


def _found(model: CamRankRCNN, pixels: Tensor, tokens: Tensor, points: Tensor) -> int:
    """How many of the points (P, 2) lie in the box of a reported object."""
    (output,) = model.predict(pixels, ["instances"], stages=[*tokens.chunk(4, 1)])
    objects = output["instances"]
    boxes = objects.pred_boxes.tensor[objects.scores >= model.score_threshold, None].cpu()
    return int(((boxes[..., :2] <= points) & (points <= boxes[..., 2:])).all(2).any(0).sum())
