"""The ROI heads: rank order, the mask gate, and one instance for one object."""

import pytest
import torch
from detectron2.layers.mask_ops import _do_paste_mask
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tiny import (
    config,
    fresh_model,
    items,
    losses_of,
    predict_background,
    reached,
    with_objects,
)

from camrank_d2.modeling.roi_heads.gaze_cues import gaze_cues
from camrank_d2.modeling.roi_heads.instance_masks import covered, paste
from camrank_d2.modeling.roi_heads.roi_heads import mask_gate, to_rank_order, true_ranks

BOX = [10.0, 10.0, 40.0, 40.0]


@pytest.fixture(scope="module")
def heads(scenes):
    return fresh_model(config(scenes)).ranking.roi_heads


def test_background_moves_from_last_to_first():
    assert to_rank_order(torch.tensor([[1, 2, 3, 0]])).tolist() == [[0, 1, 2, 3]]


def test_background_proposals_do_not_inherit_a_rank(heads):
    target = Instances((64, 64), gt_boxes=Boxes(torch.tensor([BOX])))
    target.gt_classes, target.gt_ranks = torch.tensor([0]), torch.tensor([2])
    proposal = Instances((64, 64), proposal_boxes=Boxes(torch.tensor([[50.0, 50, 60, 60]])))
    proposal.objectness_logits = torch.zeros(1)
    with EventStorage():
        (sampled,) = heads.label_and_sample_proposals([proposal], [target])
    assert sampled.gt_ranks.tolist() == [2, 2]  # what stock sampling leaves
    assert true_ranks(sampled, 3).tolist() == [2, 0]


def test_the_gate_needs_an_object_and_a_predicted_rank():
    logits = torch.eye(4)[[0, 1, 3, 2, 0]]
    assert mask_gate(logits, torch.tensor([1, 3, 0, -1, 0])).tolist() == [0, 1, 0, 1, 0]
    split = torch.tensor([[0.4, 0.2, 0.2, 0.2]] * 2).log()
    assert mask_gate(split, torch.tensor([2, -1])).tolist() == [0, 1]


def test_the_mask_loss_follows_the_gate(scenes):
    cfg = config(scenes)
    model, batch = fresh_model(cfg), with_objects(items(cfg))[:2]
    predict_background(model, -9)
    assert any("mask_head" in name for name in reached(model, losses_of(model, batch)["loss_mask"]))
    predict_background(model, 9)
    closed = losses_of(model, batch)["loss_mask"]
    closed.backward()
    assert closed == 0
    assert all(p.grad is not None for p in model.ranking.roi_heads.mask_head.parameters())


def test_without_the_gate_every_object_trains_the_mask_head(scenes):
    cfg = config(scenes, "MODEL.RANKING.MASK_GATE", False)
    predict_background(model := fresh_model(cfg), 9)
    assert losses_of(model, with_objects(items(cfg))[:2])["loss_mask"] > 0


def select(heads, boxes, logits, monkeypatch, deltas=None):
    """What a stock R-CNN gets from the heads, if the box head says this."""
    monkeypatch.setattr(
        heads, "classify", lambda _: (logits, 0 * boxes if deltas is None else deltas)
    )
    monkeypatch.setattr(heads, "training", False)
    features = {name: torch.zeros(1, 8, 8, 8) for name in heads.box_in_features}
    return heads(None, features, [Instances((64, 64), proposal_boxes=Boxes(boxes))])[0][0]


def test_a_split_vote_gives_one_instance(heads, monkeypatch):
    # Per-class NMS at 0.5 would return nothing here, and at 0.05 the object three times.
    logits = torch.tensor([[0.1, 0.3, 0.36, 0.24], [0.2, 0.5, 0.2, 0.1]]).log()
    found = select(heads, torch.tensor([BOX, [11.0, 11, 41, 41]]), logits, monkeypatch)
    assert found.scores.tolist() == pytest.approx([0.9])
    assert found.rank_probs[0].tolist() == pytest.approx([1 / 3, 0.4, 4 / 15])


def test_fields_stay_together_after_a_row_that_is_not_finite(heads, monkeypatch):
    deltas = torch.tensor([[float("nan"), 0, 0, 0], [0, float("inf"), 0, 0], [0, 0, 0, 0]])
    logits = torch.tensor([[0.1, 0.8, 0.05, 0.05]] * 2 + [[0.2, 0.08, 0.08, 0.64]]).log()
    found = select(heads, torch.tensor([BOX] * 3), logits, monkeypatch, deltas)
    assert found.pred_boxes.tensor.tolist() == [BOX]
    assert found.rank_probs[0].tolist() == pytest.approx([0.1, 0.1, 0.8])


@given(st.floats(0, 30), st.floats(0, 30), st.floats(1, 33), st.floats(1, 33))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_pasting_agrees_with_detectron2(x, y, width, height):
    mask = torch.rand(1, 28, 28, generator=torch.manual_seed(0))
    box = torch.tensor([[x, y, x + width, y + height]])
    expected, _ = _do_paste_mask(mask[:, None], box, 64, 80, skip_empty=False)
    torch.testing.assert_close(paste(mask, box, 64, 80), expected, atol=1e-4, rtol=0)


def test_a_part_of_a_better_instance_is_dropped():
    masks = torch.zeros(4, 16, 16)
    masks[0, :8, :8] = masks[1, :4, :4] = masks[2, 6:, 6:] = 1
    assert covered(masks, torch.zeros(4), 0.7).tolist() == [0, 1, 0, 1]
    assert not covered(masks[:2], torch.arange(2), 0.7).any()  # in two photos


def test_two_better_instances_are_not_counted_again_as_one():
    masks = torch.zeros(4, 16, 16)
    masks[0, :8, :6] = masks[1, :8, 8:14] = 1
    masks[2, :8, :14] = 1  # 3/7 of it in each
    masks[3, 4:, :14] = 1  # two thirds of it new
    assert covered(masks, torch.zeros(4), 0.7).tolist() == [0, 0, 1, 0]


def test_the_first_cue_is_the_share_of_fixation_in_the_box():
    image, fixation = torch.zeros(1, 3, 128, 128), torch.zeros(1, 1, 128, 128)
    fixation[..., 40:56, 40:56], fixation[..., 104:120, 104:120] = 0.75, 0.25
    cue = gaze_cues(image, fixation, None, image, torch.tensor([[0.0, 32, 32, 64, 64]]))[0, 0]
    assert torch.exp(2 * (cue - 1.5)) == pytest.approx(0.75, abs=0.01)
