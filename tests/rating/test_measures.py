import numpy as np
import pytest
from support.timed import SHAPE, disc

from camrank_d2.rating.measures import gabrat, surround_distances
from camrank_d2.rating.statistics import compare_times


def grey(values):
    return np.repeat(np.asarray(values, np.uint8)[..., None], 3, 2)


def test_gabrat_is_0_for_a_clean_edge_1_for_stripes_across_it_and_a_half_for_noise():
    rows, columns = np.indices(SHAPE)
    half = columns >= 144
    assert gabrat(grey(80 + 80 * half), half) == (pytest.approx(0, abs=1e-3), None, None)
    assert gabrat(grey(128 + 60 * np.sin(rows * 0.7)), half)[0] == pytest.approx(1, abs=1e-3)
    noise = np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8)
    assert gabrat(noise, disc(140, 96, 80)) == pytest.approx((0.5,) * 3, abs=0.06)
    assert gabrat(grey(80 + 80 * disc()), disc())[0] < 0.2


def test_distances_are_in_cielab_and_leave_out_other_targets():
    photo, red, other = grey(np.full(SHAPE, 255)), disc(), disc(135, 90, 10)
    photo[red], photo[other] = (255, 0, 0), 0
    expected = np.linalg.norm([100 - 53.24, 80.09, 67.20]), 100 - 53.24  # sRGB's red, on white
    assert surround_distances(photo, red, red | other) == pytest.approx(expected, abs=0.1)
    assert surround_distances(photo, red, np.ones(SHAPE, bool)) == (None, None)


def test_pairing_tells_apart_what_the_grounds_would_hide_but_not_a_tiny_or_fickle_difference():
    rng = np.random.default_rng(0)
    shared = 3 * np.exp(rng.normal(0, 0.5, (6, 1)) + rng.normal(0, 0.2, (6, 20)))
    fickle = np.exp([[1], [-1], [1], [-1], [1], [-0.1]])
    result = compare_times(np.stack([shared, 1.2 * shared, 1.02 * shared, fickle * shared]))
    assert result.order == [1, 3, 2, 0]
    assert result.interval[1, 0] < result.interval[0, 1]
    pairs = {pair[:2]: pair for pair in result.differences}
    assert pairs[1, 0][2:] == pytest.approx((1.2, 1.2, 1.2))
    assert pairs[3, 0].ratio == pytest.approx(np.exp(0.15))
    assert {key for key, pair in pairs.items() if pair.is_clear} == {(1, 0), (1, 2)}
    assert result.positions.tolist() == [[2, 4], [1, 2], [2, 4], [1, 4]]
