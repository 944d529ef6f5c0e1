import warnings

import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from camrank_d2.metrics.mask import mask_scores, mean_curves
from camrank_d2.metrics.scoring import summarise
from camrank_d2.metrics.tally import ImageScores, Tally


def tally_of(pairs):
    return Tally(ImageScores(n, str(n), *mask_scores(*pair)) for n, pair in enumerate(pairs))


def by_pysodmetrics(pairs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tools = [sod.Smeasure(), sod.WeightedFmeasure(), sod.Fmeasure(), sod.Emeasure(), sod.MAE()]
        found = {}
        for tool in tools:
            for prediction, truth in pairs:
                tool.step(prediction, truth.astype(np.uint8) * 255)
            found |= tool.get_results()
    metrics = {"S": found["sm"], "wF": found["wfm"], "MAE": found["mae"]}
    for name, result in (("F", found["fm"]), ("E", found["em"])):
        metrics[f"adp{name}"] = result["adp"]
        metrics[f"mean{name}"] = result["curve"].mean()
        metrics[f"max{name}"] = result["curve"].max()
    return metrics, found


def blobs(seed, shape=(40, 52), low=0, high=255, sharpness=4):
    random = np.random.default_rng(seed)
    field, noise = (gaussian_filter(random.normal(size=shape), 3) for _ in range(2))
    truth = field > np.quantile(field, random.uniform(0.3, 0.98))
    soft = np.clip(0.5 + sharpness * (truth - 0.5 + 6 * noise) / 4, 0, 1)
    return np.rint(low + soft * (high - low)).astype(np.uint8), truth


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(4, 60), st.integers(4, 60)),
    low=st.sampled_from([0, 0, 7, 100]),
    high=st.sampled_from([255, 255, 254, 101]),
    sharpness=st.sampled_from([1, 4, 1000]),
)
def test_every_metric_is_pysodmetrics(seed, shape, low, high, sharpness):
    pairs = [blobs(seed + n, shape, low, high, sharpness) for n in range(2)]
    expected, _ = by_pysodmetrics(pairs)
    assume(np.isfinite(expected["S"]))
    for levels in (prediction.astype(int) - prediction.min() for prediction, _ in pairs):
        if (levels * levels.size == 2 * levels.sum()).any():  # rounding decides such a tie
            expected = {key: value for key, value in expected.items() if "adp" not in key}
    metrics = summarise(tally_of(pairs))
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", ["black", "white", "perfect", "inverted", "all object", "a dot"])
def test_edge_cases_are_pysodmetrics(case):
    prediction, truth = blobs(0)
    dot = np.zeros_like(truth)
    dot[5, 9] = True
    pairs = [
        {
            "black": (prediction * 0, truth),
            "white": (prediction * 0 + 255, truth),
            "perfect": (truth * np.uint8(255), truth),
            "inverted": (~truth * np.uint8(255), truth),
            "all object": (prediction, np.ones_like(truth)),
            "a dot": (prediction, dot),
        }[case]
    ]
    expected, _ = by_pysodmetrics(pairs)
    metrics = summarise(tally_of(pairs))
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_curves_are_pysodmetrics_in_rising_threshold():
    pairs = [blobs(seed) for seed in range(3)]
    _, found = by_pysodmetrics(pairs)
    curves = mean_curves(tally_of(pairs).totals())
    assert curves["precision"] == pytest.approx(found["pr"]["p"][::-1])
    assert curves["recall"] == pytest.approx(found["pr"]["r"][::-1])
    assert curves["F"] == pytest.approx(found["fm"]["curve"][::-1])


def test_an_object_on_the_last_row_has_a_score():
    truth = np.zeros((10, 10), bool)
    truth[-1, 2:6] = True  # two of S-measure's quadrants are empty, which the toolboxes make NaN
    assert mask_scores(truth * np.uint8(255), truth)[0]["S"] == pytest.approx(1)


def test_empty_scenes_are_scored_apart_and_never_stretched():
    nothing = np.zeros((10, 10), bool)
    faint, alarmed = np.zeros((2, 10, 10), np.uint8)
    faint[0], alarmed[:2] = 127, 128
    alone = summarise(tally_of([blobs(0)]))
    mixed = summarise(tally_of([blobs(0), (faint, nothing), (alarmed, nothing)]))
    assert mixed == alone | {
        "images": 3,
        "empty_images": 2,
        "false_alarm_images": 0.5,
        "false_alarm_pixels": 0.1,
    }
