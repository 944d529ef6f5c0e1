"""The ROI heads decide the instances that share out the dense mask."""

import pytest
import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling.roi_heads import MaskRCNNConvUpsampleHead
from detectron2.structures import ImageList
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tiny import config, fresh_model, predict_background

from camrank_d2.modeling import AffinityMaskHead
from camrank_d2.modeling.proposals import propose
from camrank_d2.modeling.roi_heads.roi_heads import Proposals
from camrank_d2.modeling.roi_heads.splitting import outvoted
from camrank_d2.modeling.roi_heads.views import Views


@pytest.fixture(scope="module")
def ranking():
    return fresh_model(config("unused")).eval().ranking


def pyramid(count, side=64):
    noise = torch.manual_seed(0)
    return {
        f"p{n}": torch.randn(count, 8, side >> n, side >> n, generator=noise) for n in range(3, 7)
    }


@torch.no_grad()
def detect(logits, boxes, margin=-4.0, mask_bias=9.0):
    """With heads that leave each box as it is, and fill it."""
    model = fresh_model(config("unused")).eval()
    heads = model.ranking.roi_heads
    for layer in (*heads.box_predictor.children(), heads.mask_head.predictor):
        layer.weight.zero_()
    predict_background(model, margin)
    heads.mask_head.predictor.bias.fill_(mask_bias)
    boxes = torch.tensor(boxes).float().reshape(-1, 4)
    proposals = Proposals(boxes, torch.zeros(len(boxes)).long(), torch.ones(len(boxes)).bool())
    return heads.detect(Views.whole(pyramid(1), [(64, 64)]), proposals, (64, 64), logits[None])


@pytest.fixture
def logits():
    """A touching pair, an animal in two pieces, and a faint one."""
    logits = torch.full((64, 64), -9.0)
    logits[2:8, 0:20] = torch.linspace(9, 5, 20)
    logits[12:18, 0:8] = logits[12:18, 10:18] = 3
    logits[12:18, 30:36] = torch.tensor(3.0).log()
    return logits


DETECTIONS = [(2, 2, 8, 8), (12, 2, 18, 8), (0, 12, 18, 18)]


def test_detections_part_touching_animals_join_pieces_and_cut_nothing_off(logits):
    found, counts, numbers = detect(logits, DETECTIONS)
    expected = [[0, 2, 10, 8], [10, 2, 20, 8], [0, 12, 18, 18], [30, 12, 36, 18]]
    assert found.boxes.tolist() == expected and counts == [4]
    assert torch.equal(numbers[0] > 0, logits > 0)
    # Three ranks at logit 0 against the background's -4, and a mask of 3/4.
    assert found.scores[-1] == pytest.approx(0.75 * 3 / (3 + torch.e**-4), abs=1e-5)


def test_two_detections_outvote_the_pair_only_if_their_odds_add_up_to_more():
    masks = torch.zeros(4, 8, 16, dtype=torch.bool)
    masks[0], masks[1, :, :8], masks[2, :, 8:], masks[3, :, :7] = True, True, True, True
    for odds, image, expected in (
        ([2.0, 1.5, 1.0, 1.4], [0, 0, 0, 0], True),
        ([2.0, 1.5, 0.4, 1.4], [0, 0, 0, 0], False),  # two on one animal are not a pair
        ([2.0, 1.5, 1.0, 1.4], [0, 0, 1, 0], False),
    ):
        found = outvoted(masks, torch.tensor(image), torch.tensor(odds), 0.7)
        assert found.tolist() == [expected, False, False, False]


def test_the_affinity_head_starts_as_the_stock_one_and_then_tells_like_cells_from_unlike():
    cfg = config("unused", "MODEL.ROI_MASK_HEAD.NUM_CONV", 0)
    ours, stock = (
        kind(cfg, ShapeSpec(16, None, 14, 14))
        for kind in (AffinityMaskHead, MaskRCNNConvUpsampleHead)
    )
    ours.load_state_dict(stock.state_dict(), strict=False)
    pooled = torch.ones(1, 16, 14, 14)
    pooled[:, ::2, :, 12:] = -1  # another animal, at right angles in every group of channels
    assert torch.equal(ours.layers(pooled), stock.layers(pooled))
    ours.affinity.weight.data[0, 0] = 1
    told = (ours.affinity(pooled) - pooled)[0, 0, 7]
    assert told[[0, 13]].tolist() == pytest.approx([1, -3], abs=0.15)


def test_the_box_head_can_reject_every_region_and_the_mask_head_splits_them(logits):
    assert detect(logits, DETECTIONS, margin=9).counts == [0]
    regions = [[0, 2, 20, 8], [0, 12, 8, 18], [10, 12, 18, 18], [30, 12, 36, 18]]
    assert sorted(detect(logits, DETECTIONS, mask_bias=-9).found.boxes.tolist()) == regions


@given(st.integers(0, 999))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_every_pixel_of_the_mask_is_in_one_instance_and_its_box(seed):
    noise = torch.manual_seed(seed)
    logits = torch.randn(8, 8, generator=noise).kron(torch.ones(8, 8))
    corners = torch.randint(64, (4, 2, 2), generator=noise).sort(1).values
    found, (count,), (numbers,) = detect(logits, corners.tolist())
    assert set(numbers[logits > 0].tolist()) == set(range(1, count + 1))
    for number, box in enumerate(found.boxes.tolist(), 1):
        y, x = (numbers == number).nonzero().T
        assert box == [x.min(), y.min(), x.max() + 1, y.max() + 1]


@torch.no_grad()
def test_proposals_and_pooling_are_detectron2s(ranking):
    features, heads = pyramid(3, 256), ranking.roi_heads
    views = Views.whole(features, [(256, 256)] * 3)
    stock, _ = ranking.proposal_generator(
        ImageList(torch.zeros(3, 3, 256, 256), [(256, 256)] * 3), features
    )
    boxes, view, usable = propose(ranking.proposal_generator, views)
    for row, own in enumerate(stock):
        torch.testing.assert_close(boxes[usable & (view == row)], own.proposal_boxes.tensor)

    grown = [each.proposal_boxes for each in stock]
    for each in grown:
        each.tensor[::2, 2:] += 200  # so that several levels are read
    expected = heads.box_pooler([features[name] for name in heads.box_in_features], grown)
    view = torch.cat([torch.full((len(each),), row) for row, each in enumerate(grown)])
    pooled = views.pool(
        heads.box_pooler, heads.box_in_features, torch.cat([e.tensor for e in grown]), view
    )
    torch.testing.assert_close(pooled, expected)


def test_a_box_is_read_from_the_smallest_view_that_shows_it_whole():
    windows = torch.tensor([[0.0, 0, 40, 40], [10, 10, 30, 30], [0, 0, 16, 16]])
    close = Views(
        [pyramid(3)], torch.tensor([0, 0, 1]), windows, windows, torch.full((3, 2), 64.0), 2
    )
    views = Views.whole(pyramid(2), [(64, 64)] * 2).joined(close)
    boxes = torch.tensor([[12.0, 12, 15, 15], [5, 12, 15, 15], [30, 30, 50, 35], [12, 12, 15, 15]])
    view = views.closest(boxes, torch.tensor([0, 0, 0, 1]))
    assert view.tolist() == [3, 2, 0, 4]
    assert views.to_view(boxes, view)[0].tolist() == pytest.approx([6.4, 6.4, 16, 16])
