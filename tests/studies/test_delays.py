import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from camrank_d2.structures import rle
from camrank_d2.studies.experiment import Display
from camrank_d2.studies.experiment.agreement import split_half
from camrank_d2.studies.experiment.display import to_image
from camrank_d2.studies.experiment.geometry import on_instance
from camrank_d2.studies.experiment.scale import RankScale, settle_scale
from camrank_d2.studies.experiment.study import Viewing
from camrank_d2.studies.gaze.delays import ObserverTimes, observer_times
from camrank_d2.studies.gaze.maps import fixation_map

NAN = math.nan
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def detections(times):
    times = np.array(times, float)
    return ObserverTimes.gather([(np.arange(times.shape[1]), times)])


def test_a_hard_sample_is_missed_by_more_than_half():
    times = [[100, 300, 200, 900], [100, NAN, 300, NAN], [NAN, 100, NAN, NAN], [NAN] * 4]
    np.testing.assert_array_equal(detections(times).delays(), [250, 200, NAN, NAN])


@quick
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.floats(0, 7.99), st.floats(0, 5.99), st.integers(0, 3000)),
        max_size=40,
    ),
    st.sets(st.tuples(st.integers(0, 7), st.integers(0, 5)), min_size=1),
    st.sampled_from([0, 0.5, 1, 1.5, 2, 3]),
    st.booleans(),
)
def test_delays_match_the_rule_written_as_loops(looks, pixels, tolerance, first):
    times = []
    for observer in range(4):
        onsets = [
            onset
            for who, x, y, onset in looks
            if who == observer and any(math.dist((x // 1, y // 1), p) <= tolerance for p in pixels)
        ]
        times += [min(onsets) if first else statistics.median(onsets)] if onsets else []
    expected = statistics.median(times) if 4 - len(times) <= 2 else NAN

    mask = np.zeros((6, 8), bool)
    for x, y in pixels:
        mask[y, x] = True
    table = np.array(looks, float).reshape(-1, 4)
    viewing = Viewing(np.arange(4), table[:, 0].astype(int), table[:, 1:3], table[:, 3], table[:0])
    found = observer_times([rle.encode(mask)], viewing, tolerance=tolerance, first_fixation=first)
    np.testing.assert_array_equal(detections(found).delays(), [expected])


def test_a_fixation_is_on_the_pixel_below_it():
    mask = np.zeros((4, 4), bool)
    mask[1, 2] = True
    points = np.array([[2, 1], [2.99, 1.99], [1.99, 1], [3, 1], [1, 2]])
    assert on_instance(mask, points, 0).tolist() == [True, True, False, False, False]


def test_cut_points_count_hard_samples_as_the_largest_delay():
    delays = np.array([100, 200, 300, 400, 500, NAN, NAN])
    scale = settle_scale(RankScale((), None), delays, 3, None)
    assert (scale.cuts_ms, scale.normaliser_ms) == ((300, 500), 500)
    assert scale.ranks(delays).tolist() == [3, 3, 3, 2, 2, 1, 1]
    assert scale.ranks(np.array([500.5])).tolist() == [1]


@quick
@given(st.sets(st.integers(0, 10_000), min_size=12, max_size=50), st.integers(2, 5))
def test_ranks_fall_with_delay_and_are_evenly_filled(values, num_ranks):
    delays = np.array(sorted(values), float)
    ranks = settle_scale(RankScale((), None), delays, num_ranks, None).ranks(delays)
    assert (np.diff(ranks) <= 0).all()
    assert np.abs(np.bincount(ranks)[1:] - len(delays) / num_ranks).max() <= 1


def test_split_half_agreement_of_two_observers():
    scale = RankScale((150, 250), 300)
    found = split_half(detections([[100, 100], [200, 300], [NAN, 200]]), 2, scale)
    assert (found.same_rank, found.by_chance) == pytest.approx((1 / 3, 1 / 3))
    assert found.spearman == pytest.approx(1 - 6 * 2 / (3 * 8))
    assert split_half(detections([[100], [200]]), 1, scale) is None


@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize(("sigma", "meant"), [(None, 0.03 * 90), (5, 5), (24, 24), (41, 41)])
def test_the_fixation_map_is_blurred_points(sigma, meant, count):
    points = np.random.default_rng(0).uniform(0, 1, (count, 2)) ** 3 * (90, 40)
    counts = np.histogram2d(points[:, 1], points[:, 0], (range(41), range(91)))[0]
    blurred = gaussian_filter(counts, meant, mode="constant", truncate=8)
    expected = 255 * blurred / blurred.max()
    assert np.abs(fixation_map(points, 40, 90, sigma) - expected).max() < (
        0.51 if meant < 24 else 1.5
    )


@pytest.mark.parametrize(
    ("placement", "size", "expected"),
    [
        ("centered", (800, 600), (560, 240, 800, 600)),
        ("centred", (801, 1200), (559, -60, 801, 1200)),
        ("fit", (800, 600), (240, 0, 1440, 1080)),
        ("fit", (4000, 1000), (0, 300, 1920, 480)),
        ("shrink", (800, 600), (560, 240, 800, 600)),
        ("shrink", (4000, 1000), (0, 300, 1920, 480)),
        ("stretch", (800, 600), (0, 0, 1920, 1080)),
        ("1000 X 500", (800, 600), (460, 290, 1000, 500)),
        ("400x300+10-20", (800, 600), (10, -20, 400, 300)),
    ],
)
def test_placements(placement, size, expected):
    assert Display.parse(placement, "1920×1080").rectangle(*size) == expected


@quick
@given(st.integers(0, 799), st.integers(0, 599), st.integers(100, 4000), st.integers(-500, 500))
def test_a_pixel_corner_comes_back_from_the_screen_exactly(x, y, shown, offset):
    screen = np.array([[offset + x * shown / 800, y * 0.7 * shown / 600 - offset]])
    rectangle = np.array([offset, -offset, shown, 0.7 * shown])
    assert to_image(screen, rectangle, (800, 600)).tolist() == [[x, y]]
