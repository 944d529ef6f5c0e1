"""`camrank review`: its server, and the dataset that comes of it."""

import json
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient
from support.field import fill, rows, video

from camrank_d2.io.dataset import load_dataset
from camrank_d2.io.decisions import Decisions
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Prediction
from camrank_d2.survey.review import Review
from camrank_d2.survey.server import create_app

STORED = Path(__file__).parents[1] / "stored/0.1.0"
EMPTY, FAINT, MOTH, TORN = 5, 6, 7, 8  # places in `survey`


def client(root, images=None):
    """It calls the application in this process."""
    return TestClient(create_app(Review(root, fill, images), "s"), "http://127.0.0.1:8000/s/")


def decide(web, photo, *verdicts, label="", **more):
    objects = [{"id": n, "verdict": v, "label": label} for n, v in enumerate(verdicts)]
    body = {"since": 99, "photo": photo, "checked": all(verdicts), "objects": objects}
    return web.post("decide", json=body | more)


def test_a_second_tab_is_shown_the_first_ones_decision_and_cannot_overwrite_it(survey):
    web = client(survey)
    action = decide(web, TORN, "accepted", label="owl", since=0).json()["since"]
    stale = decide(web, TORN, "rejected", since=0)
    assert stale.status_code == 409 and "another tab" in stale.json()["error"]
    ((number, row, _),) = stale.json()["changes"]
    assert (number, row["objects"][0]["label"]) == (TORN, "owl")
    assert decide(web, MOTH, "rejected", "rejected", since=0).status_code == 200
    assert decide(web, TORN, "rejected", since=action).status_code == 200
    assert web.post("undo", json={"since": 0, "action": action}).status_code == 409


def test_dismissing_spares_what_a_person_accepted_and_is_undone_in_one_go(survey):
    web, entries = client(survey), PredictionFolder(survey).entries[:5]
    decide(web, 1, "accepted", label="nightjar")
    action = web.post("dismiss", json={"since": 0, "group": 1}).json()["since"]
    verdicts = [[found.verdict for found in Decisions(survey).of(e).objects] for e in entries]
    assert verdicts == [["rejected"], ["accepted"], *[["rejected"]] * 3]
    web.post("undo", json={"since": 0, "action": action})
    assert [bool(Decisions(survey).of(e)) for e in entries] == [False, True, False, False, False]


def test_the_server_answers_only_its_own_page_with_only_its_own_files(survey, tmp_path):
    web = client(survey)
    assert web.get("").status_code == web.get("files/mask/0").status_code == 200
    for headers in (
        {"Host": "other.example:8000"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:8001"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert web.get("", headers=headers).status_code == 403
        body = {"since": 0, "photo": 0, "checked": True, "objects": []}
        assert web.post("decide", json=body, headers=headers).status_code == 403
    (survey / "mask/north/1.png").unlink()
    (survey / "mask/north/1.png").symlink_to(tmp_path / "photos/north/1.png")
    for path in ("../", "../t/", "files/mask/0", "files/%2e%2e/1", "files/preview/99"):
        assert web.get(path).status_code == 404
    for bad in ({"photo": -1}, {"photo": "0"}, {"objects": [{}]}, {"box": [1]}, {"box": [5] * 4}):
        body = {"since": 0, "photo": 0, "checked": True, "objects": []} | bad
        assert "error" in web.post("decide", json=body).json()
    assert "error" in decide(web, 0, "accepted", label="x" * 201).json()
    assert not (survey / "decisions.jsonl").exists()


def test_another_photo_under_the_same_name_is_never_taken_for_the_original(survey, tmp_path):
    moved = shutil.copytree(tmp_path / "photos", tmp_path / "moved")
    shutil.copy(moved / "south/torn.png", tmp_path / "photos/south/empty.png")
    web = client(survey)
    assert web.get(f"files/original/{EMPTY}").status_code == 404
    assert decide(web, EMPTY, box=[0, 0, 9, 9]).status_code == 200  # on the preview
    sent = client(survey, moved).get(f"files/original/{EMPTY}").content
    assert Image.open(BytesIO(sent)).getpixel((30, 0)) == pytest.approx((36,) * 3, abs=1)


def test_convert_takes_the_checked_photos_and_no_others(survey, tmp_path, camrank):
    assert "has been checked" in camrank("convert", survey, "--output", tmp_path / "d")[1]
    web = client(survey)
    decide(web, MOTH, "accepted", "rejected", label=" peppered\tmoth ")
    decide(web, TORN, "rejected")
    decide(web, FAINT, "accepted", box=[50, 30, 70, 50])  # a candidate, and a box over the edge
    decide(web, 4, "accepted", "")
    web.post("dismiss", json={"since": 0, "group": 1})
    assert camrank("convert", survey, "--output", tmp_path / "d")[0] == 0
    objects = {
        sample.name: [
            (rle.bbox(a.segmentation), a.rank, a.extra.get("label")) for a in sample.annotations
        ]
        for sample in load_dataset(tmp_path / "d").samples
    }
    assert objects == {
        "south/faint": [([5, 5, 20, 15], None, None), ([50, 30, 10, 10], None, None)],
        "south/moth": [([5, 5, 20, 15], None, "peppered moth")],
        "south/torn": [],
    }
    entries = PredictionFolder(survey).entries
    wrong = (entries[MOTH].found[1], entries[TORN].found[0])
    assert [sample.rejected for sample in load_dataset(tmp_path / "d").samples] == [
        (),
        *((tuple(rle.bbox(one.segmentation)),) for one in wrong),
    ]
    (tmp_path / "photos").rename(tmp_path / "card")
    code, printed = camrank("convert", survey, "--output", tmp_path / "e")
    assert code and "--images" in printed
    assert not camrank(
        "convert", survey, "--output", tmp_path / "e", "--images", tmp_path / "card"
    )[0]


def test_decisions_survive_resume_and_overwrite_but_not_a_new_photo(tmp_path, camrank):
    photos, out = shutil.copytree(STORED / "dataset/images", tmp_path / "card"), tmp_path / "out"

    def predict(*more):
        model = STORED / "model.safetensors"
        assert camrank("predict", photos, "--output", out, "--model", model, *more)[0] == 0
        listed = rows(out / "photos.csv")
        return {row["path"]: row["labels"] for row in listed if row["checked"] == "TRUE"}

    predict()
    web = client(out)
    decide(web, 0, "accepted", label="moth")
    decide(web, 2, "accepted", label="owl")
    (photos / "more").mkdir()
    shutil.copy(photos / "scene_0003.png", photos / "more/scene_0000.png")
    assert predict("--resume") == {"scene_0000.png": "moth", "scene_0002.png": "owl"}
    (photos / "scene_0000.png").rename(photos / "z.png")
    shutil.copy(photos / "scene_0001.png", photos / "scene_0002.png")
    assert predict("--overwrite", "--score-threshold", 0.99) == {"z.png": "moth"}


def test_a_checked_frame_of_a_video_becomes_a_picture(tmp_path, camrank):
    frames = [np.full((48, 64, 3), 8 * n, np.uint8) for n in range(25)]
    clip, out = video(tmp_path / "clip.mp4", frames), tmp_path / "out"
    assert (
        camrank("predict", clip, "--output", out, "--model", STORED / "model.safetensors")[0] == 0
    )
    entry = PredictionFolder(out).entries[1]
    decide(client(out), 1, box=[0, 0, 8, 8])
    assert camrank("convert", out, "--output", tmp_path / "d")[0] == 0
    (sample,) = load_dataset(tmp_path / "d").samples
    assert np.mean(Image.open(sample.image)) == pytest.approx(8 * entry.frame, abs=3)
    assert entry.frame and sample.mask().sum() == 64


def test_accepting_a_mask_without_objects_never_says_that_nothing_is_there(
    tmp_path, about, outputs, photo
):
    writer = PredictionWriter(tmp_path, about)
    writer.finish([writer.add("a", 1, None, Prediction(40, 60, outputs.mask), photo)])
    web = client(tmp_path)
    assert "Drag a box" in decide(web, 0).json()["error"]
    assert decide(web, 0, empty=True).status_code == 200


def test_a_folder_of_format_1_is_reviewed_and_converted(tmp_path, camrank):
    root = shutil.copytree(STORED / "predictions", tmp_path / "old")
    review = Review(root, fill)
    web = TestClient(create_app(review, "s"), "http://localhost/s/")
    assert decide(web, 3, box=[8, 8, 24, 24]).status_code == 200
    decide(web, 1, "rejected", "accepted")
    review.publish()
    reviews = [row["review"] for row in rows(root / "instances.csv")]
    assert reviews == ["", "rejected", "accepted", "", "added"]
    assert json.loads((root / "prediction.json").read_bytes())["camrank_format"] == 1
    photos = STORED / "dataset/images"
    assert camrank("convert", root, "--output", tmp_path / "d", "--images", photos)[0] == 0
    first, second = load_dataset(tmp_path / "d").samples
    assert (first.name, len(first.annotations), second.mask().sum()) == ("scene_0001", 1, 256)


def test_other_folders_are_refused_untouched(tmp_path, camrank):
    code, printed = camrank("review", tmp_path / "nothing")
    assert code == 1 and "prediction.json" in printed and not list(tmp_path.iterdir())
