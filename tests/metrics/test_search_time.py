from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata, spearmanr

from camrank_d2.io.dataset import Annotation, Dataset, Sample
from camrank_d2.metrics.scoring import Scorer, summarise
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, Prediction

SQUARE = rle.encode(np.ones((4, 4), bool))
quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def metrics(*pairs, score=0.9):
    """Each pair is (true, timed out, predicted, interval), on an image of its own."""
    scores = []
    for number, (true, timed_out, predicted, interval) in enumerate(pairs):
        truth = Annotation(SQUARE, search_time_s=true, timed_out=timed_out)
        sample = Sample(number, str(number), Path(), 4, 4, (truth,))
        found = (Instance(SQUARE, (0, 0, 4, 4), score, None, predicted, interval),)
        sure, unsure = (found, ()) if score >= 0.5 else ((), found)
        prediction = Prediction(4, 4, instances=sure, candidates=unsure)
        scores.append(Scorer(Dataset(Path(), (sample,))).score(prediction, sample))
    return {name: value for name, value in summarise(scores).items() if name.startswith("time")}


def test_times_worked_out_by_hand():
    found = metrics((1, False, 2, (1, 3)), (2, False, 1.6, (1, 1.9)), (4, False, 6, (3, 9)))
    assert found == pytest.approx(
        {
            "timed_instances": 3,
            "timed_out_instances": 0,
            "time_spearman": 0.5,
            "time_error_factor": 1.5,
            "time_in_interval": 2 / 3,
        }
    )


def test_a_lower_bound_shows_only_a_prediction_too_short():
    exact = (2, False, 2, (1, 3))
    beyond = metrics(exact, (10, True, 40, (20, 80)))
    assert (beyond["time_error_factor"], beyond["time_in_interval"]) == (1, 1)
    short = metrics(exact, (10, True, 2.5, (2, 4)))
    assert (short["time_error_factor"], short["time_in_interval"]) == pytest.approx((2, 0.5))
    assert metrics((10, True, 40, (5, 80))) == {"timed_instances": 1, "timed_out_instances": 1}


def test_what_is_missing_gives_no_metric():
    assert metrics((None, False, 2, None), (2, False, None, None)) == {}
    assert metrics((2, False, 2, None), score=0.1) == {}
    assert "time_in_interval" not in metrics((2, False, 2, None))


@quick
@given(st.lists(st.tuples(st.integers(1, 6), st.booleans(), st.integers(1, 9)), max_size=9))
def test_the_order_counts_only_pairs_that_the_times_settle(rows):
    rows = [(1, False, 1), (7, False, 2), *rows]

    def faster(one, other):
        return not one[1] and (one[0] < other[0] or (one[0] == other[0] and other[1]))

    scores = [sum(faster(other, row) - faster(row, other) for other in rows) for row in rows]
    true, _, predicted = zip(*rows, strict=True)
    found = metrics(*((*row, None) for row in rows))["time_spearman"]
    assert found == pytest.approx(np.corrcoef(scores, rankdata(predicted))[0, 1])
    exact = metrics(*((row[0], False, row[2], None) for row in rows))["time_spearman"]
    assert exact == pytest.approx(spearmanr(true, predicted)[0])
