import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from camrank_d2.metrics.scoring import summarise
from camrank_d2.metrics.tally import ImageScores
from camrank_d2.metrics.uncertainty import uncertainty_scores


def metrics_for(images):
    return summarise(ImageScores(n, str(n), *uncertainty_scores(*i)) for n, i in enumerate(images))


def ause_by_sorting(uncertainty, error):
    def curve(key):
        shared = np.array([error[key == value].mean() for value in np.sort(key)])
        return [shared[: len(key) * percent // 100].mean() for percent in range(1, 101)]

    return np.mean(np.subtract(curve(uncertainty), curve(error))) / error.mean()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 10**6))
@example(300)  # two images have the same mean
def test_histograms_give_what_the_pixels_give(seed):
    random = np.random.default_rng(seed)
    images = []
    for rows in (2, 5, 3, 10):
        probability = random.integers(256, size=(rows, 20), dtype=np.uint8)
        truth = random.random(probability.shape) < probability / 255
        noisy = abs(truth - probability / 255) * 150 + random.random(truth.shape) * 100
        images.append((noisy.astype(np.uint8), probability, truth))
    metrics = metrics_for(images)

    levels = [probability.astype(int) for _, probability, _ in images]
    errors = [abs(255 * truth - p) for p, (_, _, truth) in zip(levels, images, strict=True)]
    wrong = np.vstack([(p / 255 > 0.5) != truth for _, p, truth in images]).ravel()
    own, baseline = [image[0] for image in images], [2 * p * (255 - p) for p in levels]
    for suffix, maps in (("", own), ("_baseline", baseline)):
        pixels = np.vstack(maps).ravel()
        expected = {
            "error_AUROC": roc_auc_score(wrong, pixels),
            "AUSE": ause_by_sorting(pixels, np.vstack(errors).ravel()),
            "quality_spearman": spearmanr([m.mean() for m in maps], [e.mean() for e in errors])[0],
        }
        assert {key: metrics[key + suffix] for key in expected} == pytest.approx(expected)


def test_the_true_error_is_the_perfect_uncertainty():
    probability, nothing = np.arange(256, dtype=np.uint8)[None], np.zeros((1, 256), bool)
    metrics = metrics_for([(probability, probability, nothing)])
    assert (metrics["error_AUROC"], metrics["AUSE"]) == (1, 0)
    assert metrics["error_AUROC_baseline"] == 0.5  # sure and wrong mirrors sure and right


def test_undefined_metrics_are_absent():
    truth = np.eye(4, dtype=bool)
    metrics = metrics_for([(np.zeros((4, 4), np.uint8), truth * np.uint8(255), truth)] * 2)
    assert metrics["raw_MAE"] == 0
    assert not {"error_AUROC", "AUSE", "quality_spearman"} & set(metrics)
