"""The demo's whole pipeline, cut to a few scenes and steps."""

import json

from camrank_d2 import demo


def test_the_demo_labels_trains_scores_and_predicts(tmp_path, camrank, monkeypatch):
    monkeypatch.setattr(demo, "SCENES", {"train": 12, "test": 6})
    offline = ("MODEL.BACKBONE.PRETRAINED", "", "MODEL.BACKBONE.FREEZE_AT", 0)
    short = ("MODEL.RESNETS.NORM", "BN", "SOLVER.MAX_ITER", 2, "SOLVER.IMS_PER_BATCH", 2)
    code, printed = camrank("demo", "--output", tmp_path, *offline, *short)
    assert code == 0, printed
    assert "not photographs" in printed and "predict photos/ --output out" in printed
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["images"] == 6 and {"S", "r_MAE", "r_MAE_background", "CC"} <= set(scores)
    assert "generated scenes" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(list((tmp_path / "predicted" / "rank").iterdir())) == 6
    assert "--overwrite" in camrank("demo", "--output", tmp_path)[1]
