"""What earlier releases wrote still opens, whole. make.py wrote each folder here."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.red import iou

from camrank_d2 import Predictor
from camrank_d2.io.dataset import load_dataset
from camrank_d2.io.predictions import PredictionFolder

pytestmark = pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("?.*.*")))


def test_a_dataset_keeps_every_label(release):
    stored = json.loads((release / "dataset" / "annotations.json").read_text())
    dataset = load_dataset(release / "dataset")
    found = [(s.id, a.rank, a.segmentation) for s in dataset.samples for a in s.annotations]
    expected = [(a["image_id"], a["category_id"], a["segmentation"]) for a in stored["annotations"]]
    assert found == expected != []
    assert dataset.info == stored["info"] and all(s.fixation() is not None for s in dataset.samples)


def test_a_prediction_folder_scores_as_it_did(release, tmp_path, camrank):
    scored = ("--pred", release / "predictions", "--gt", release / "dataset")
    assert camrank("score", *scored, "--json", tmp_path / "scores.json")[0] == 0
    now, then = (json.loads((root / "scores.json").read_text()) for root in (tmp_path, release))
    assert {name: now[name] for name in then} == pytest.approx(then, abs=1e-6)


def test_a_model_gives_what_it_gave(release):
    predictor = Predictor(release / "model.safetensors", device="cpu", precision="float32")
    folder, objects = PredictionFolder(release / "predictions"), 0
    for sample in load_dataset(release / "dataset").samples:
        now, then = predictor(sample.image), folder.read(sample.name)
        for kind in ("mask", "fixation", "uncertainty"):
            np.testing.assert_allclose(getattr(now, kind), getattr(then, kind), atol=0.6 / 255)
        # Instances no longer overlap, so of two on one object only the better is as it was.
        for new, old in zip(now.instances[:1], then.instances[:1], strict=True):
            assert new.rank_probs == pytest.approx(old.rank_probs, abs=0.1)
            assert new.score == pytest.approx(old.score, abs=0.02) and iou(new.mask, old.mask) > 0.7
            assert iou(now.rank_map > 0, then.rank_map > 0) > 0.6
            objects += 1
    assert objects
