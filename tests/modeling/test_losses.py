"""Loss functions against values worked out by hand."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from camrank_d2.modeling import losses
from camrank_d2.structures.ranks import similarity_prior

PRIOR = torch.tensor(similarity_prior(3))
LOGITS = torch.tensor([[0.1, 0.2, 0.6, 0.1], [0.7, 0.1, 0.1, 0.1]]).log()  # predict 2, then 0


def image(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, 1, 1, -1)


def test_the_prior_holds_the_published_entry():
    assert PRIOR[2, 0] == pytest.approx(0.4)
    assert PRIOR[1].tolist() == pytest.approx([0.3, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        ([0, 3], -0.4 * math.log(0.1) - 0.5 * math.log(0.1)),
        ([2, 0], -0.2 * math.log(0.6) - 0.2 * math.log(0.7)),
        ([1, 1], -0.3 * math.log(0.2) - 0.3 * math.log(0.1)),
        ([losses.UNRANKED] * 2, -0.2 * math.log(1 - 0.1) - 0.4 * math.log(1 - 0.7)),
    ],
)
def test_rank_loss_is_weighted_by_the_prior(ranks, expected):
    assert losses.rank_loss(LOGITS, torch.tensor(ranks), PRIOR) == pytest.approx(expected / 2)


def test_a_prior_is_indexed_predicted_then_true():
    prior = torch.arange(16.0).view(4, 4)
    loss = losses.rank_loss(LOGITS[:1], torch.tensor([1]), prior)
    assert loss == pytest.approx(-9 * math.log(0.2))


def test_an_unranked_object_favours_no_rank():
    logits = torch.zeros(1, 4, requires_grad=True)
    losses.rank_loss(logits, torch.tensor([losses.UNRANKED]), PRIOR).backward()
    background, *ranks = logits.grad[0].tolist()
    assert background > 0 > ranks[0] and ranks == pytest.approx([ranks[0]] * 3)


def test_known_objects_are_scored_among_the_ranks_alone():
    logits = torch.tensor([[0.5, 0.25, 0.25]]).log()
    loss = losses.known_object_rank_loss(logits, torch.tensor([3]), PRIOR)
    assert loss == pytest.approx(-0.4 * math.log(0.25))


@pytest.mark.parametrize(("overlap", "agreement"), [("iou", 3.4 / 4.5), ("dice", 5.8 / 6.9)])
def test_structure_loss_weighs_each_pixel(overlap, agreement):
    # p = (.8, .5), y = (1, 0), w = (3, 1): shared 2.4, and total 2.9 + 3.
    loss = losses.structure_loss(image(0.8, 0.5).logit(), image(1, 0), image(3, 1), overlap)
    entropy = (-3 * math.log(0.8) - math.log(0.5)) / 4
    assert loss == pytest.approx(entropy + 1 - agreement)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 99))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_boundary_weight_is_the_pooled_difference(height, width, seed):
    mask = (torch.rand(2, 1, height, width, generator=torch.manual_seed(seed)) > 0.5).float()
    expected = (F.avg_pool2d(F.pad(mask, [15] * 4), 31, stride=1) - mask).abs()
    torch.testing.assert_close(losses.boundary_weight(mask), expected)


def test_the_unet_learns_the_error():
    loss = losses.dynamic_confidence_loss(image(0.2, 0.2).logit(), image(0.01, 0.3), image(1, 0))
    errors = (0.99, 0.3)
    expected = sum(-e * math.log(0.2) - (1 - e) * math.log(0.8) for e in errors) / 2
    assert loss == pytest.approx(expected)


def test_adversarial_loss_and_its_labels():
    fakes = [image(0.2).logit(), image(0.4).logit()]
    loss = losses.adversarial_confidence_loss(fakes, image(0.9).logit())
    assert loss == pytest.approx(-(math.log(0.8) + math.log(0.6)) / 2 - math.log(0.9))
    truth = image(*[0, 1] * 50)
    moved = (losses.perturb_labels(truth) - truth).abs()
    assert 0.003 < moved.mean() < moved.max() <= 0.01


def test_dynamic_lambda():
    assert [losses.dynamic_lambda(epoch) for epoch in (1, 5, 6, 10, 15, 20)] == [
        0,
        0,
        2,
        10,
        20,
        20,
    ]


def test_fixation_losses():
    logits, target = image(0.2, 0.6).logit(), image(0, 1)
    entropy = -(math.log(0.8) + math.log(0.6)) / 2
    assert losses.fixation_loss(logits, target, "mse") == pytest.approx((0.04 + 0.16) / 2)
    assert losses.fixation_loss(logits, target, "bce") == pytest.approx(entropy)
    assert losses.fixation_loss(logits, target, "bce+cc") == pytest.approx(entropy, abs=1e-6)
    opposed = losses.fixation_loss(logits, 1 - target, "bce+cc")
    assert opposed == pytest.approx(-(math.log(0.2) + math.log(0.4)) / 2 + 2)


def test_a_pair_is_content_once_the_twin_ranks_higher():
    hard, easy = torch.tensor([[20.0, 0, 0]]), torch.tensor([[0, 0, 20.0]])
    assert losses.pair_loss(hard, easy, 0.5) < 1e-5
    assert losses.pair_loss(easy, hard, 0.5) == pytest.approx(2.5)


def test_quality_loss_compares_each_image_s_means():
    logits = torch.cat([image(0.098, 0.298), image(0.5, 0.5)]).logit()
    probability, target = (
        torch.cat([image(0.9, 0.096), image(1, 1)]),
        image(1, 0).repeat(2, 1, 1, 1),
    )
    assert losses.quality_loss(logits, probability, target) == pytest.approx(math.log(2) / 2)


def test_hard_negatives_are_the_brightest_cells_of_empty_images_alone():
    logits, target = torch.full((2, 1, 64, 64), -30.0), torch.zeros(2, 1, 64, 64)
    logits[:, :, :8, :16], target[1, 0, 40, 40] = 0, 1  # two cells at p = 1/2
    assert losses.hard_negative_loss(logits, target) == pytest.approx(2 * math.log(2) / 32 / 2)


def test_clutter_is_the_brightest_cells_off_the_objects():
    logits, target = torch.full((1, 1, 64, 64), -30.0), torch.zeros(1, 1, 64, 64)
    target[..., 40, 40], logits[..., 32:56, 32:56] = 1, 9  # the object's cell, and those around
    logits[..., :8, :8] = 0
    loss = losses.hard_negative_loss(logits, target, only_empty=False)
    assert loss == pytest.approx(math.log(2) / 32)


def test_each_small_object_counts_alike_and_a_large_one_not_at_all():
    logits, target = torch.full((2, 1, 64, 64), -30.0), torch.zeros(2, 1, 64, 64)
    target[0, 0, :4, :4], logits[0, 0, :4, :4] = 1, 0  # p = 1/2
    target[1, 0, :8, :8], logits[1, 0, :8, :8] = 1, math.log(3)  # p = 3/4, in the next image
    target[1, 0, 30:, 30:] = 1
    expected = -(math.log(1 / 2) + math.log(3 / 4)) / 2
    assert losses.small_object_loss(logits, target) == pytest.approx(expected)
    assert losses.small_object_loss(logits, 0 * target) == 0


def test_an_empty_image_can_be_spared_the_overlap_term():
    logits, weight = image(0.8, 0.5).logit(), image(1, 1)
    spared = losses.structure_loss(logits, image(0, 0), weight, "iou", spare_empty=True)
    assert spared == pytest.approx(-(math.log(0.2) + math.log(0.5)) / 2)
    held = (logits, image(1, 0), weight, "iou")
    assert losses.structure_loss(*held, spare_empty=True) == losses.structure_loss(*held)
