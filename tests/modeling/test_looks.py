"""Closer looks, with a network that sees exactly the red pixels that reach it."""

import numpy as np
import pytest
import torch
from detectron2.structures import Instances
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tiny import config, fresh_model

from camrank_d2.conversion import to_prediction
from camrank_d2.data.mapper import own_shape
from camrank_d2.modeling.instances import divide_mask, faint_spots
from camrank_d2.modeling.looks import look, outline


@pytest.fixture(scope="module")
def model():
    model = fresh_model(config("unused", "INPUT.SIZE_TEST", 128, "INPUT.CLOSE_UP_SIZE", 64)).eval()
    model.views = []

    def redness(stages, image):
        model.views.append(tuple(image.shape[-2:]))
        return [(image[:, :1] * model.pixel_std[0] + model.pixel_mean[0] - 127.5) / 16]

    model.dense.mask_decoder.passes = redness
    model.detect = lambda seen: [None]
    return model


def predict(model, shape, *boxes, thorough=False):
    photo, truth = np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool)
    for x0, y0, x1, y1 in boxes:
        photo[y0:y1, x0:x1, 0], truth[y0:y1, x0:x1] = 255, True
    model.views.clear()
    output = look(model, photo, model.output_names, thorough)
    return to_prediction(output, *shape, model.rank_names, 0.5), truth


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_an_empty_photo_takes_one_look_at_its_own_shape(model):
    result, _ = predict(model, (300, 540))
    assert model.views == [(96, 160)] and result.instances == ()
    floor = 1 / (1 + np.exp(127.5 / 16))  # at its peak, and at 2,000 hiding places
    assert result.doubt == pytest.approx(1 - (1 - floor) ** 2001, rel=0.01)


def test_a_speck_that_is_faint_at_first_gets_a_closer_look(model):
    result, truth = predict(model, (960, 1600), (500, 300, 509, 309))
    assert model.views[1] == (64, 64) and result.mask[truth].max() > 0.5


def test_faint_spots_are_separate_peaks_between_two_levels():
    logits = np.full((40, 60), -9, np.float32)
    logits[5, 5], logits[5, 8], logits[30, 10], logits[20, 50], logits[22, 52] = -3, -3.2, -2, 4, -2
    assert np.array(faint_spots(logits, -3.5, -1, 6)).tolist() == [[30.5, 10.5], [5.5, 5.5]]


def test_each_small_object_gets_a_close_up_and_a_sharp_outline(model):
    result, truth = predict(model, (600, 900), (101, 203, 131, 227), (850, 570, 900, 600))
    assert model.views[1:] == [(64, 64)] * 2 and len(result.instances) == 2
    assert iou(result.mask > 0.5, truth) > 0.93
    assert np.array_equal(result.rank_map > 0, result.mask > 0.5)


def test_the_mirrored_second_look_lands_on_the_object(model):
    result, truth = predict(model, (600, 900), (50, 100, 500, 200), (50, 100, 150, 500))
    assert len(model.views) == 2 and iou(result.instances[0].mask, truth) > 0.98


def test_tiles_find_what_one_look_cannot(model):
    speck = (1290, 700, 1300, 710)
    assert predict(model, (1500, 2400), speck)[0].instances == ()
    result, truth = predict(model, (1500, 2400), speck, thorough=True)
    assert len(result.instances) == 1 and iou(result.instances[0].mask, truth) > 0.7


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (5, 7)])
def test_no_shape_fails(model, shape, thorough):
    result, _ = predict(model, shape, (0, 0, 400, 400), thorough=thorough)
    assert result.mask.shape == shape and result.instances


def test_a_box_gives_the_outline_in_it_or_else_its_ellipse(model):
    photo = np.zeros((200, 300, 3), np.uint8)
    photo[50:70, 100:160, 0] = 255
    assert iou(outline(model, photo, (95, 45, 170, 80)), photo[..., 0] > 0) > 0.85
    assert outline(model, photo, (200, 100, 260, 140)).sum() == pytest.approx(np.pi * 600, rel=0.02)


@given(st.integers(1, 9000), st.integers(1, 9000))
@settings(max_examples=50, deadline=None, derandomize=True)
def test_a_look_never_costs_more_than_the_square(height, width):
    rows, columns = own_shape(np.broadcast_to(0, (height, width)), 448)
    assert rows % 32 == columns % 32 == 0 and 0.9 * 448**2 <= rows * columns <= 448**2
    assert (rows - columns) * (height - width) >= 0


def seeds(*boxes):
    masks = torch.zeros(len(boxes), 20, 40)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes, strict=True):
        mask[y0:y1, x0:x1] = 1
    return Instances((20, 40), pred_masks=masks, scores=torch.ones(len(boxes)))


def test_seeds_split_touching_animals_join_pieces_and_cut_nothing_off():
    logits = np.full((20, 40), -9, np.float32)
    logits[2:8, 0:20] = np.linspace(9, 5, 20)
    logits[12:18, 0:8] = logits[12:18, 10:18] = 3
    logits[12:18, 30:36] = np.log(3)
    _, boxes, scores = divide_mask(logits, seeds((2, 2, 8, 8), (12, 2, 16, 8), (0, 12, 18, 18)))
    assert boxes.tolist() == [[0, 2, 10, 8], [10, 2, 20, 8], [0, 12, 18, 18], [30, 12, 36, 18]]
    assert scores[-1] == pytest.approx(0.5)  # p is 3/4, halfway from chance to certainty


@given(st.integers(0, 999))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_every_pixel_of_the_mask_has_one_owner(seed):
    rng = np.random.default_rng(seed)
    logits = np.kron(rng.normal(size=(5, 10)), np.ones((4, 4))).astype(np.float32)
    corners = np.sort(rng.integers(20, size=(3, 2, 2)), 1).reshape(3, 4)
    owners, _, scores = divide_mask(logits, seeds(*corners))
    assert set(owners[logits > 0]) == set(range(1, len(scores) + 1))
