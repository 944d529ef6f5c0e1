"""Metrics that other toolboxes have recorded for real maps."""

import json

import pytest


def scored(camrank, tmp_path, pred, gt):
    code, printed = camrank("score", "--pred", pred, "--gt", gt, "--json", tmp_path / "s.json")
    assert code == 0, printed
    return json.loads((tmp_path / "s.json").read_text())


def test_the_matlab_toolbox(shared, camrank, tmp_path):
    toolbox = shared / "reference/segmentation/toolbox"
    metrics = scored(camrank, tmp_path, toolbox / "SINet", toolbox / "GT")
    expected = {"S": 0.960, "wF": 0.956, "MAE": 0.023, "adpE": 0.983, "meanE": 0.972}
    expected |= {"maxE": 0.985, "adpF": 0.978, "meanF": 0.960, "maxF": 0.982}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=0.001)


def test_pysodmetrics_on_camo(shared, camrank, tmp_path):
    reference, gt = shared / "reference/segmentation", tmp_path / "GT"
    gt.mkdir()
    for folder in (shared / "data/CAMO/test/GT", reference / "CAMO-test-extra-GT"):
        for file in folder.glob("*.png"):
            (gt / file.name).symlink_to(file)
    metrics = scored(camrank, tmp_path, reference / "AINet-CAMO", gt)
    expected = {"images": 250, "S": 0.8380, "wF": 0.7896, "meanF": 0.8144, "meanE": 0.9080}
    expected["MAE"] = 0.0567
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=0.0001)
