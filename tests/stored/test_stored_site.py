"""A fine-tuned model of version 0.2.0, which make_site.py wrote, gives what it gave."""

from pathlib import Path

import numpy as np
import pytest
from stored.make_site import write_trunk

from camrank_d2 import Predictor

STORED = Path(__file__).with_name("site-0.2.0")


def test_it_keeps_its_site_decoder_its_objects_and_their_times(tmp_path):
    predictor = Predictor(STORED, backbone=write_trunk(tmp_path), device="cpu", precision="float32")
    now, then = predictor(STORED / "photo.png"), np.load(STORED / "expected.npz")
    assert abs(now.mask - then["mask"] / 255).mean() < 0.004
    assert len(now.instances) == len(then["outlines"]) == 4
    ratings = predictor.rate(now.photo, then["outlines"])
    for rating, (score, seconds, rank) in zip(ratings, then["figures"], strict=True):
        assert rating.iou > 0.85 and rating.rank == rank
        assert (rating.score, rating.search_time_s) == pytest.approx((score, seconds), rel=0.02)
    predictor.model.dense.site = None
    assert abs(predictor(STORED / "photo.png").mask - then["mask"] / 255).mean() > 0.004
