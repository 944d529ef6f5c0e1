"""Closer looks, with a network whose mask is exactly the red pixels that reach it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.red import iou, red_model, red_photo

from camrank_d2.conversion import to_prediction
from camrank_d2.inference import as_tensor, run_batches
from camrank_d2.modeling.box_prompt import outline_box
from camrank_d2.structures.shapes import own_shape


@pytest.fixture(scope="module")
def model():
    return red_model()


@pytest.fixture(scope="module")
def tiled():
    return red_model("MODEL.ZOOM.TILES", True)


def predict(model, shape, *boxes):
    photo = red_photo(shape, *boxes)
    model.passes.clear()
    (output,), _ = run_batches(model, [photo], None, 1)
    return to_prediction(output, *shape, model.rank_names, 0.5), photo[..., 0] > 0


def test_an_empty_photo_takes_one_pass_at_its_own_shape(model):
    result, _ = predict(model, (300, 540))
    assert model.passes == [(1, 96, 160)] and result.instances == result.candidates == ()


def test_a_speck_that_is_faint_at_first_gets_a_closer_look(model):
    result, truth = predict(model, (960, 1600), (500, 300, 511, 311))
    assert model.passes[1:] == [(1, 64, 64)] * 2 and result.mask[truth].max() > 0.5


def test_each_small_object_gets_a_close_up_and_a_sharp_outline(model):
    result, truth = predict(model, (600, 900), (101, 203, 131, 227), (850, 570, 900, 600))
    assert model.passes[1:] == [(2, 64, 64)] and len(result.instances) == 2
    assert iou(result.mask > 0.5, truth) > 0.9
    assert iou(result.rank_map > 0, result.mask > 0.5) > 0.97


def test_the_mirrored_second_look_lands_on_the_object(model):
    result, truth = predict(model, (600, 900), (50, 100, 500, 200), (50, 100, 150, 500))
    assert model.passes[1:] == [(1, 128, 128)] and iou(result.instances[0].mask, truth) > 0.98


def test_no_cap_but_the_limit_loses_animals_and_reaching_it_is_said(model):
    crowd = [(x, y, x + 40, y + 40) for x in range(30, 880, 110) for y in range(30, 560, 110)]
    result, _ = predict(model, (600, 900), *crowd)
    assert len(result.instances) == 40 and not result.at_limit
    assert model.passes[-1] == (40, 64, 64)
    result, _ = predict(red_model("TEST.DETECTIONS_PER_IMAGE", 25), (600, 900), *crowd)
    assert len(result.instances) == 25 and result.at_limit


def test_tiles_find_what_one_look_cannot(model, tiled):
    speck = (1290, 700, 1300, 710)
    assert predict(model, (1500, 2400), speck)[0].instances == ()
    result, truth = predict(tiled, (1500, 2400), speck)
    assert len(result.instances) == 1 and iou(result.instances[0].mask, truth) > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (5, 7)])
def test_no_shape_fails(model, tiled, shape):
    for each in (model, tiled):
        result, _ = predict(each, shape, (0, 0, 400, 400))
        assert result.mask.shape == shape and result.instances


def test_a_box_gives_the_outline_in_it_or_else_a_guessed_ellipse(model):
    photo = red_photo((200, 300), (100, 50, 160, 70))
    mask, guessed = outline_box(model, as_tensor(photo), (95, 45, 170, 80), model.zoom.keys)
    assert iou(mask.numpy(), photo[..., 0] > 0) > 0.85 and not guessed
    mask, guessed = outline_box(model, as_tensor(photo), (200, 100, 260, 140), model.zoom.keys)
    assert int(mask.sum()) == pytest.approx(np.pi * 600, rel=0.02) and guessed


@given(st.integers(1, 9000), st.integers(1, 9000))
@settings(max_examples=50, deadline=None, derandomize=True)
def test_a_view_never_costs_more_than_the_square(height, width):
    rows, columns = own_shape(height, width, 448)
    assert rows % 32 == columns % 32 == 0 and 0.9 * 448**2 <= rows * columns <= 448**2
    assert (rows - columns) * (height - width) >= 0
