import numpy as np
import pytest
from scipy import stats
from support.scored_data import make_dataset, predict

from camrank_d2.metrics.bootstrap import interval, paired, resample
from camrank_d2.metrics.scoring import Scorer, summarise
from camrank_d2.metrics.tally import ImageScores


def draws_of(values):
    return resample([ImageScores(n, str(n), {"MAE": v}) for n, v in enumerate(values)])["MAE"]


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.random.default_rng(0).normal(5, 1, 200)
    expected = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert interval(draws_of(values)) == pytest.approx(expected, abs=0.015)


def test_pairing_finds_a_difference_far_smaller_than_the_spread():
    random = np.random.default_rng(0)
    first = random.normal(5, 1, 200)
    gain = random.normal(0, 0.01, 200)
    gain += 1.5 * stats.sem(gain) - gain.mean()
    low, high, p = paired(draws_of(first + gain), draws_of(first))
    expected = stats.ttest_rel(first + gain, first)
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval()), abs=2e-4)
    assert p == pytest.approx(expected.pvalue, abs=0.04)
    assert paired(draws_of(first), draws_of(first)) == (0, 0, 1)


def test_a_resample_is_the_metrics_of_the_images_drawn(tmp_path):
    dataset = make_dataset(tmp_path)
    scorer = Scorer(dataset, quick=True)
    images = [scorer.score(predict(sample), sample) for sample in dataset.samples]
    expected = summarise(images[n] for n in np.random.default_rng(0).integers(9, size=9))
    drawn = {key: values[0] for key, values in resample(images[::-1], 1).items()}
    assert {"maxF", "AP", "error_AUROC", "rank_spearman"} <= set(drawn)
    assert drawn == pytest.approx({key: expected[key] for key in drawn})
