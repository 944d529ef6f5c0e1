"""Each loss can learn a few images by heart, so no branch can stop learning unnoticed."""

from statistics import fmean

import pytest
import torch
from support.tiny import config, fresh_model, items, losses_of, with_objects

# The most that each may keep of its first value. Soft targets leave a floor above zero.
KEPT = {
    "loss_fixation": 0.8,
    "loss_camouflage": 0.3,
    "loss_uncertainty": 0.5,
    "loss_rpn_cls": 0.3,
    "loss_rpn_loc": 0.5,
    "loss_rank": 0.5,
    "loss_rank_cues": 0.3,
    "loss_rank_pairs": 0.5,  # an object of the easiest rank has no easier one to rise to
    "loss_box_reg": 0.7,
    "loss_mask": 0.7,
}


@pytest.fixture(scope="module")
def history(scenes):
    cfg = config(
        scenes,
        "INPUT.PAIR_PROB",
        1.0,
        "MODEL.ROI_MASK_HEAD.CONV_DIM",
        8,
        "MODEL.FPN.OUT_CHANNELS",
        16,
        "MODEL.ROI_BOX_HEAD.FC_DIM",
        64,
    )
    model, batch = fresh_model(cfg), with_objects(items(cfg))[:2]
    optimizer, steps = torch.optim.Adam(model.parameters(), 1e-2), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 130)
    for _ in range(130):
        losses = losses_of(model, batch)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        schedule.step()
        steps.append({name: loss.item() for name, loss in losses.items()})
    return steps


def test_no_loss_is_left_out(history):
    assert history[0].keys() == KEPT.keys()


@pytest.mark.parametrize("name", KEPT)
def test_the_loss_falls(history, name):
    # The mask gate opens, and proposals reach the objects, only after some steps.
    early = max(step[name] for step in history[:20])
    assert 0 < fmean(step[name] for step in history[-10:]) < KEPT[name] * early
