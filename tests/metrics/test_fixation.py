import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse, stats
from scipy.ndimage import gaussian_filter
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, cityblock
from sklearn.metrics import roc_auc_score

from camrank_d2.io.dataset import Dataset, Sample
from camrank_d2.metrics import fixation
from camrank_d2.metrics.scoring import Scorer
from camrank_d2.structures.prediction import Prediction


def heat(points, shape, sigma):
    counts = np.zeros(shape, np.float32)
    for x, y in points:
        counts[int(y), int(x)] += 1
    blurred = cv2.GaussianBlur(counts, (0, 0), sigma)
    return np.rint(blurred / blurred.max() * 255).astype(np.uint8)


def score_points(prediction, points, elsewhere=(), quick=False):
    samples = [
        Sample(n, str(n), Path(), *prediction.shape, fixation_points=tuple(seen))
        for n, seen in enumerate([points, *elsewhere])
    ]
    outputs = Prediction(*prediction.shape, fixation=prediction / np.float32(255))
    return Scorer(Dataset(Path(), tuple(samples)), quick=quick).score(outputs, samples[0]).values


def jittered_judd(prediction, pixels, random):
    """The benchmark's own recipe, a threshold at a time."""
    values = prediction.ravel() + random.random(prediction.size) / 2
    fixated, ordered = np.sort(values[pixels])[::-1], np.sort(values)
    above = values.size - np.searchsorted(ordered, fixated)
    found = np.arange(1, len(pixels) + 1)
    false = (above - found) / (values.size - len(pixels))
    return np.trapezoid([0, *(found / len(pixels)), 1], [0, *false, 1])


def stepped_auc(prediction, positives, negatives):
    """scikit-learn's ROC area, with the map cut into steps of 0.1."""
    steps = (prediction.astype(int) - prediction.min()) * 10 // np.ptp(prediction)
    scores = np.concatenate([steps.flat[positives], steps.flat[negatives]])
    return roc_auc_score(np.arange(len(scores)) < len(positives), scores)


def emd_by_linear_program(*maps):
    """The whole transport problem, by SciPy's solver."""
    size = [-(-side // 32) for side in maps[0].shape[::-1]]
    grids = [np.array(Image.fromarray(m).convert("F").resize(size), float).clip(0) for m in maps]
    cost = cdist(*(np.argwhere(grid > 0) for grid in grids))
    n, m = cost.shape
    sums = [sparse.kron(sparse.eye(n), np.ones(m)), sparse.kron(np.ones(n), sparse.eye(m))]
    masses = np.concatenate([1000 * grid[grid > 0] / grid.sum() for grid in grids])
    solved = linprog(
        cost.ravel(), A_eq=sparse.vstack(sums), b_eq=masses, options={"presolve": False}
    )
    return solved.fun / 1000


def check_against_others(points, other_observers, other_images, shape, sigma):
    truth, prediction = heat(points, shape, sigma), heat(other_observers, shape, 1.5 * sigma)
    prediction = np.maximum(prediction, 1)
    p, g = prediction.ravel().astype(float), truth.ravel().astype(float)
    assert fixation.cc(prediction, truth) == pytest.approx(stats.pearsonr(p, g)[0])
    assert fixation.kld(prediction, truth) == pytest.approx(stats.entropy(g, p))
    overlap = 1 - cityblock((p - 1) / (p - 1).sum(), (g - g.min()) / (g - g.min()).sum()) / 2
    assert fixation.sim(prediction, truth) == pytest.approx(overlap)
    assert fixation.emd(prediction, truth) == pytest.approx(
        emd_by_linear_program(prediction, truth)
    )

    def flat(seen):
        return sorted({int(y) * shape[1] + int(x) for x, y in seen})

    pixels, ours = flat(points), score_points(prediction, points, other_images)
    assert ours["NSS"] == pytest.approx(stats.zscore(p, ddof=1)[pixels].mean())
    random = np.random.default_rng(0)
    judd = np.mean([jittered_judd(prediction, pixels, random) for _ in range(5)])
    assert ours["AUC_J"] == pytest.approx(judd, abs=0.005)
    # Both sampled metrics are held to the limit of endless splits.
    everywhere, elsewhere = np.arange(p.size), sum(map(flat, other_images), [])
    assert ours["AUC_B"] == pytest.approx(stepped_auc(prediction, pixels, everywhere), abs=0.01)
    assert ours["sAUC"] == pytest.approx(stepped_auc(prediction, pixels, elsewhere), abs=0.01)


def test_all_eight_on_generated_fixations():
    random = np.random.default_rng(0)

    def around(x, y):
        return random.normal((x, y), 18, (80, 2)).clip(0, (199, 149)).tolist()

    elsewhere = [around(100, 75), around(70, 50)]
    check_against_others(around(60, 60), around(80, 66), elsewhere, (150, 200), 6)


def test_all_eight_on_osie(shared):
    """Half of the observers predict the other half."""
    halves = {}
    with (shared / "data/OSIE/test/gaze.csv").open() as file:
        rows = list(csv.DictReader(file))
    first_half = sorted({row["observer"] for row in rows})[::2]
    for row in rows:
        x, y = float(row["x"]), float(row["y"])
        if 0 <= x < 800 and 0 <= y < 600:
            halves.setdefault(row["image"], ([], []))[row["observer"] in first_half].append((x, y))
    images = list(halves.values())
    for points, others in images[:2]:
        check_against_others(points, others, [seen for seen, _ in images[2:]], (600, 800), 24)


def test_values_worked_out_by_hand():
    prediction, truth = np.array([[[0, 1, 1, 2]], [[0, 0, 1, 1]]], np.uint8)
    assert fixation.sim(prediction, truth) == 0.75
    assert fixation.cc(prediction, truth) == pytest.approx(0.5**0.5)
    assert fixation.kld(prediction, truth) == pytest.approx(np.log(2) / 2)
    assert fixation.nss(prediction, np.array([3])) == pytest.approx(1.5**0.5)
    assert fixation.auc_judd(prediction, np.array([3])) == 1
    # One of three other pixels is ahead and one is tied: a corner at (0.5, 1).
    assert fixation.auc_judd(prediction, np.array([1])) == 0.75


def test_emd_of_a_shift_is_its_length_in_cells():
    blob = heat([(100, 100)], (384, 384), 12)
    assert fixation.emd(np.roll(blob, (96, 128), (0, 1)), blob) == pytest.approx(5, abs=1e-4)


def test_emd_keeps_its_unit_when_a_large_image_gets_larger_cells(monkeypatch):
    monkeypatch.setattr(fixation, "EMD_MAX_CELLS", 64)
    blob = heat([(160, 160)], (512, 512), 12)
    assert fixation.emd(np.roll(blob, 128, 1), blob) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("level", [0, 200])
def test_a_flat_map_scores_chance(level):
    flat, truth = np.full((20, 30), level, np.uint8), np.zeros((20, 30), np.uint8)
    truth[:5] = 255
    assert fixation.cc(flat, truth) == 0
    assert fixation.sim(flat, truth) == pytest.approx(0.25)
    assert fixation.kld(flat, truth) == pytest.approx(np.log(4))
    values = score_points(flat, [(x, 3) for x in range(30)], [[(1, 1)]])
    assert values == pytest.approx({"NSS": 0, "AUC_J": 0.5, "AUC_B": 0.5, "sAUC": 0.5}, abs=0.02)


def test_shuffled_auc_draws_from_other_images_at_their_relative_place():
    samples = [
        Sample(0, "a", Path(), 100, 400, fixation_points=((390, 10),)),
        Sample(1, "b", Path(), 10, 20, fixation_points=((2, 2),)),
        Sample(2, "c", Path(), 50, 50, fixation_points=((0, 49),)),
    ]
    drawn = fixation.FixationPool(samples).draw(samples[1], 3, np.random.default_rng(0))
    assert set(drawn.flat) == {1 * 20 + 19, 9 * 20 + 0}


def test_metrics_without_their_labels_are_absent():
    prediction = heat([(5, 5)], (20, 20), 2)
    assert score_points(prediction, [(-0.5, 3), (20, 3)]) == {}
    assert set(score_points(prediction, [(5, 5)])) == {"NSS", "AUC_J", "AUC_B"}
    assert set(score_points(prediction, [(5, 5)], [[(1, 1)]], quick=True)) == {"NSS", "AUC_J"}


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 10**6))
def test_map_metrics_are_bounded_and_best_on_the_truth(seed):
    fields = gaussian_filter(np.random.default_rng(seed).normal(size=(2, 70, 100)), (0, 6, 6))
    first, second = (fields.clip(0) / fields.max() * 255).astype(np.uint8)
    assert 0 <= fixation.sim(first, second) < fixation.sim(first, first) == pytest.approx(1)
    assert -1 <= fixation.cc(first, second) < fixation.cc(first, first) == pytest.approx(1)
    assert fixation.kld(first, second) > fixation.kld(first, first) == pytest.approx(0, abs=1e-9)
    assert fixation.emd(first, first) == 0
    assert fixation.emd(first, second) == pytest.approx(fixation.emd(second, first))
