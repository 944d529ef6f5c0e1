import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camrank_d2.datasets.pieces import split_objects
from camrank_d2.structures import rle


def boxes(*rectangles):
    mask = np.zeros((120, 200), bool)
    for x, y, width, height in rectangles:
        mask[y : y + height, x : x + width] = True
    return mask


BODY = (10, 10, 50, 50)


@pytest.mark.parametrize(
    "others, areas",
    [
        pytest.param([(65, 20, 30, 10)], [2800], id="a tail behind a twig"),
        pytest.param([(63, 10, 40, 50)], [2500, 2000], id="two animals side by side"),
        pytest.param([(150, 20, 30, 10)], [2500, 300], id="a small animal far away"),
        pytest.param([(150, 20, 4, 5)], [2500], id="a speck far away"),
        pytest.param([(62, 20, 1, 1)], [2501], id="a speck at the edge"),
        pytest.param([(90, 10, 40, 50), (82, 20, 5, 5)], [2500, 2025], id="the nearer owner"),
    ],
)
def test_pieces(others, areas):
    assert [rle.area(found) for found in split_objects(boxes(BODY, *others))] == areas


def test_nothing_and_specks_are_no_objects():
    assert split_objects(boxes()) == split_objects(boxes((5, 5, 3, 3))) == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 90)] * 2, *[st.integers(5, 20)] * 2), max_size=5))
def test_objects_divide_the_mask(rectangles):
    mask = boxes(*rectangles)  # at least 25 of at most 2,000 pixels each, so none is a speck
    covered = sum(rle.decode(found).astype(int) for found in split_objects(mask))
    assert (covered == mask).all()
