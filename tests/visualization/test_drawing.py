from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.color import rgb2lab

from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, Prediction
from camrank_d2.visualization.drawing import RAMPS, rank_colours, views
from camrank_d2.visualization.overlay import panel

# Viénot, Brettel and Mollon's (1999) dichromats, on linear RGB.
EYES = {
    "typical": np.eye(3),
    "protanope": [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]],
    "deuteranope": [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]],
}


def seen(colours, eye):
    linear = (np.array(colours) / 255) ** 2.2 @ np.transpose(EYES[eye])
    return rgb2lab(linear.clip(0, 1) ** (1 / 2.2))


@pytest.mark.parametrize("eye", EYES)
def test_colours_stay_apart_for_colour_blind_readers(eye):
    for count, least in ((2, 30), (3, 30), (5, 12)):
        pairs = combinations(seen(rank_colours(count), eye), 2)
        assert min(np.linalg.norm(a - b) for a, b in pairs) > least
    for ramp in RAMPS.values():
        assert (np.diff(seen(ramp.stops, eye)[:, 0]) > 5).all()


def test_outlines_have_their_ranks_colours_and_candidates_have_none(photo, outputs):
    outline = views(photo, outputs, 600)["outline"]  # ten times the size
    assert outline[50, 150].tolist() == [0, 114, 178]
    assert outline[299, 300].tolist() == [213, 94, 0]
    assert (outline[240:360, 440:560] == (90, 120, 60)).all()


def test_maps_are_shown_in_place_and_on_a_fixed_scale(photo, outputs):
    shown = views(photo, outputs, 60)
    assert np.ptp(shown["fixation"][:, :30]) == 0  # plain grey
    assert shown["fixation"][:, 30:, 0].min() > 200
    assert 60 < shown["uncertainty"].max() < 150  # 0.2 everywhere stays dim


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 1500), st.integers(1, 300), st.booleans())
def test_a_panel_takes_any_shape(long, short, upright):
    shape = (long, short) if upright else (short, long)
    ones = np.ones(shape, np.float32)
    whole = Instance(rle.encode(ones > 0), (0, 0, *shape[::-1]), 1.0)
    photo = np.full((*shape, 3), 7, np.uint8)
    picture = panel(photo, Prediction(*shape, ones, None, ones, (whole,)), 100)
    height, width = (max(1, 100 * side / max(shape)) for side in shape)
    assert picture.shape == pytest.approx((height, 3 * width + 8, 3), abs=1.5)
    assert (picture[:, 0] == 7).all() and (photo == 7).all()
