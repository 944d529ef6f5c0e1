"""Building and training the tiny model of tiny.yaml."""

from dataclasses import replace
from pathlib import Path

import torch
from detectron2.utils.events import EventStorage

from camrank_d2.checkpoint.loading import build
from camrank_d2.config import load_config
from camrank_d2.data.mapper import CamRankMapper, Draw
from camrank_d2.data.splits import open_sources
from camrank_d2.data.supervision import plan_examples
from camrank_d2.datasets.convert import write_dataset
from camrank_d2.engine.runs import run
from camrank_d2.io.dataset import load_dataset

TINY = Path(__file__).parents[1] / "tiny.yaml"
TRANSFORMER = "vit_tiny_patch16_224"


def config(dataset, *settings, file=TINY):
    return load_config(file, ["DATASETS.TRAIN", str(dataset), *settings])


def transformer_settings(trunk, cache):
    return (
        *("MODEL.BACKBONE.NAME", "TimmPyramid", "MODEL.BACKBONE.PRETRAINED", trunk),
        *("MODEL.TIMM.NAME", TRANSFORMER, "MODEL.TIMM.BLOCKS", [1, 2, 3, 4]),
        *("MODEL.TIMM.CACHE_DIR", str(cache), "INPUT.VIEWS", 1, "VIS_PERIOD", 0),
        *("MODEL.FIXATION.DECODER", "TokenDecoder"),
        *("MODEL.CAMOUFLAGE.DECODER", "AffinityDecoder", "MODEL.FPN.OUT_CHANNELS", 16),
    )


def arguments(dataset, folder, *settings):
    """For `camrank train`."""
    given = ["--config-file", TINY, "DATASETS.TRAIN", dataset, "OUTPUT_DIR", folder, *settings]
    return [str(word) for word in given]


def train(dataset, folder, *settings, **flags):
    run(config(dataset, "OUTPUT_DIR", str(folder), *settings), **flags)
    return folder


def fresh_model(cfg):
    torch.manual_seed(0)
    return build(cfg)


def items(cfg):
    """Every training image of `cfg`, mapped."""
    examples = plan_examples(cfg, open_sources(cfg, "TRAIN"))
    mapper = CamRankMapper(cfg, examples=examples)
    return [mapper[Draw(index, 0, cfg.INPUT.SIZES_TRAIN[0])] for index in range(len(examples))]


def with_objects(batch):
    return [item for item in batch if len(item["instances"])]


def losses_of(model, batch):
    with EventStorage():
        return model.train()(batch)


def reached(model, loss):
    """The names of the parameters that `loss` gives a gradient other than zero."""
    names, parameters = zip(
        *((n, p) for n, p in model.named_parameters() if p.requires_grad), strict=True
    )
    gradients = torch.autograd.grad(loss, parameters, allow_unused=True, retain_graph=True)
    return {name for name, g in zip(names, gradients, strict=True) if g is not None and g.any()}


def predict_background(model, margin):
    """Make the box head answer background by `margin` logits; negative for an object."""
    with torch.no_grad():
        model.ranking.roi_heads.box_predictor.cls_score.bias[-1] = margin


def relabelled(dataset, folder, change):
    """A copy of `dataset` in which each sample is `change(sample)`; None drops it."""
    loaded = load_dataset(dataset)
    samples = tuple(filter(None, map(change, loaded.samples)))
    folder.mkdir(parents=True)
    write_dataset(replace(loaded, samples=samples), folder)
    return folder


def final_weights(folder):
    return torch.load(folder / "model_final.pth", weights_only=True)["model"]


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert [key for key in ours if not torch.equal(ours[key], theirs[key])] == []
