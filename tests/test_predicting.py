"""`camrank predict`, `Predictor`, Detectron2's own predictor, and ONNX."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from detectron2.engine import DefaultPredictor
from detectron2.utils.visualizer import Visualizer
from PIL import Image
from pycocotools.coco import COCO

from camrank_d2 import Prediction, Predictor, detectron2_config, export
from camrank_d2.errors import CamrankError


@pytest.fixture(scope="module")
def predictor(finder):
    return Predictor(finder, device="cpu", precision="float32")


@pytest.fixture
def photo(scenes):
    return sorted((scenes / "images").iterdir())[1]


def grey(path):
    return np.asarray(Image.open(path)).astype(int)


def test_predict_writes_what_evaluation_wrote(scenes, finder, tmp_path, camrank):
    options = ("--model", finder, "--precision", "float32", "--device", "cpu")
    assert camrank("predict", scenes / "images", "--output", tmp_path, *options)[0] == 0
    evaluated = finder / "inference" / "scenes"
    for kind in ("mask", "fixation", "uncertainty"):
        files = sorted((evaluated / kind).iterdir())
        assert len(files) == 12
        assert all(np.abs(grey(f) - grey(tmp_path / kind / f.name)).max() <= 1 for f in files)
    results = COCO(scenes / "annotations.json").loadRes(str(tmp_path / "instances.json"))
    assert {"file_name", "rank", "rank_probs", "expected_rank"} <= set(results.anns[1])
    assert (tmp_path / "report.html").exists() and len(list((tmp_path / "rank").iterdir())) == 12


def test_a_broken_photo_does_not_stop_the_rest(finder, photo, tmp_path, camrank):
    photos, output = tmp_path / "photos", tmp_path / "out"
    photos.mkdir()
    shutil.copy(photo, photos / "é.1.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(photo).resize((80, 40)).save(photos / "é.1.JPG", exif=exif)
    (photos / "broken.jpg").write_bytes(photo.read_bytes()[:200])
    command = ("predict", photos, "--output", output, "--model", finder, "--only", "mask")
    code, printed = camrank(*command)
    assert code == 1 and "broken.jpg" in printed and "2 of 3" in printed
    assert sorted(grey(file).shape for file in (output / "mask").iterdir()) == [(80, 40), (96, 96)]
    assert not (output / "fixation").exists()
    assert "--overwrite" in camrank(*command)[1]
    assert "2 of 3" in camrank(*command, "--overwrite")[1]


def test_every_kind_of_input_gives_one_answer(predictor, photo):
    array = np.asarray(Image.open(photo).convert("RGB"))
    expected = predictor(photo)
    assert isinstance(expected, Prediction) and expected.mask.shape == (96, 96)
    results = predictor([str(photo), Image.open(photo), array, array / 255])
    results += predictor(np.stack([array, array]))
    assert len(results) == 6 and all(np.allclose(r.mask, expected.mask, atol=1e-5) for r in results)
    for wrong in (array.transpose(2, 0, 1), array.astype(float)):
        with pytest.raises(CamrankError, match="height, width, 3"):
            predictor(wrong)


def test_the_threshold_parts_instances_from_candidates(finder, photo):
    none, every = (Predictor(finder, score_threshold=cut)(photo) for cut in (1.0, 0.0))
    assert none.instances == () and not none.rank_map.any()
    assert every.instances == none.candidates != () and every.rank_map.any()


def test_detectron2s_predictor_and_visualizer(predictor, finder, photo):
    cfg = detectron2_config(finder)
    cfg.merge_from_list(["MODEL.PRECISION", "float32", "MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.05])
    stock, expected = DefaultPredictor(cfg), predictor(photo)
    result = stock(expected.photo[:, :, ::-1])
    np.testing.assert_allclose(result["mask"].cpu(), expected.mask, atol=0.01)
    assert stock.metadata.thing_classes == ["hardest", "median", "easiest"]
    assert len(result["instances"])
    drawn = Visualizer(expected.photo, stock.metadata).draw_instance_predictions(
        result["instances"].to("cpu")
    )
    assert (drawn.get_image() != expected.photo).any()


def test_onnx_gives_the_predictors_answer(predictor, finder, photo, tmp_path, camrank):
    code, printed = camrank("export", "--model", finder, "--output", tmp_path / "m.onnx")
    assert code == 0 and "keeping 0, 1, 3 instances" in printed, printed
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    image = np.asarray(Image.open(photo).convert("RGB").resize((64, 64)))
    mask, scores = session.run(["mask", "scores"], {"image": image})
    expected = predictor(image)
    np.testing.assert_allclose(mask, expected.mask, atol=1e-4)
    assert len(scores) == len(expected.instances)
    assert json.loads(session.get_modelmeta().custom_metadata_map["rank_names"])[0] == "hardest"


def test_an_export_that_disagrees_is_not_written(finder, tmp_path, camrank, monkeypatch):
    run = onnxruntime.InferenceSession.run
    off = lambda *call: [value + 0.02 for value in run(*call)]  # noqa: E731
    monkeypatch.setattr(export.onnxruntime.InferenceSession, "run", off)
    code, printed = camrank("export", "--model", finder, "--output", tmp_path / "m.onnx")
    assert code == 1 and "disagree on mask" in printed and not (tmp_path / "m.onnx").exists()


def test_the_command_starts_without_heavy_imports():
    check = "import sys, camrank_d2.cli.main; sys.exit(bool({'torch', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
