"""Every shipped config, at its own widths, on small images."""

import pytest
import torch
from detectron2.utils.events import EventStorage
from support.tiny import config, fresh_model, items, predict_background, with_objects

from camrank_d2.config.keys import SHIPPED
from camrank_d2.engine.step import Step
from camrank_d2.modeling import TimmPyramid

RECIPES = sorted(path for path in SHIPPED.rglob("*.yaml") if not path.name.startswith("Base-"))


@pytest.mark.parametrize("file", RECIPES, ids=lambda path: path.stem)
def test_trains_every_parameter_and_predicts(scenes, file):
    recipe = config(scenes, file=file)
    ranks = recipe.MODEL.ROI_HEADS.NUM_CLASSES
    settings = ["INPUT.SIZES_TRAIN", 64, "INPUT.SIZE_TEST", 64, "MODEL.TIMM.CACHE_DIR", ""]
    settings += ["DATASETS.SUPERVISES", [], "INPUT.EMPTY_CROP_PROB", 0]
    # Random weights can ask for a hundred close-ups.
    settings += ["INPUT.CLOSE_UP_SIZE", min(recipe.INPUT.CLOSE_UP_SIZE, 32)]
    cfg = config(scenes, *settings, file=file)
    batch = with_objects(items(config(scenes)))[:2]
    model = fresh_model(cfg)
    with torch.no_grad():  # stand in for pretrained weights, which keep activations in range
        for name, tensor in model.state_dict().items():
            if isinstance(model.backbone, TimmPyramid) and "bottom_up" in name:
                tensor.fill_(1) if "norm.weight" in name else tensor.uniform_(-0.02, 0.02)
            elif name.endswith(("conv3.norm.weight", "gamma")):
                tensor.fill_(0.1)
    if model.ranking is not None:
        predict_background(model, -9)

    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    before = {name: p.detach().clone() for name, p in trainable.items()}
    with EventStorage():
        Step(cfg, model)(0, iter([batch]))
    assert [n for n, p in trainable.items() if p.grad is None or not p.grad.isfinite().all()] == []
    # A few stay still: the coarse pyramid levels see no box in so small an image.
    moved = [not torch.equal(p, before[name]) for name, p in trainable.items()]
    assert sum(moved) > 0.9 * len(moved)

    with torch.no_grad():
        (result,) = model.eval()([{"image": batch[0]["image"], "height": 50, "width": 70}])
    assert set(result) - {"doubt", "doubt_cues", "unseen_risk", "at_limit"} == model.output_names
    for name in model.output_names - {"instances"}:
        assert result[name].shape == (50, 70) and 0 <= result[name].min() <= result[name].max() <= 1
    if model.ranking is not None:
        assert result["instances"].rank_probs.shape[1] == ranks
        assert result["instances"].pred_masks.shape[1:] == (50, 70)
