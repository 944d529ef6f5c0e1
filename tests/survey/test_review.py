"""`camrank review`: its server, its page, and the dataset that comes of it."""

import csv
import json
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from inspect import getsource
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient
from support.field import video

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
# The command, with a model that fills each box: loading a real one takes seconds.
COMMAND = """
import sys, numpy as np
from types import SimpleNamespace as Stub
sys.modules["camrank_d2.predictor"] = Stub(BatchPredictor=lambda *_, **__: Stub(outline=fill))
from camrank_d2.cli.main import main
main()
"""


def fill(photo, box):
    mask, (x0, y0, x1, y1) = np.zeros(photo.shape[:2], bool), map(round, box)
    mask[y0:y1, x0:x1] = True
    return mask


@contextmanager
def reviewing(root):
    command = [sys.executable, "-c", getsource(fill) + COMMAND, "review", str(root), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def client(root, images=None):
    """It calls the application in this process."""
    return TestClient(create_app(Review(root, fill, images), "s"), "http://127.0.0.1:8000/s/")


def decide(web, photo, *verdicts, label="", **more):
    objects = [{"id": n, "verdict": v, "label": label} for n, v in enumerate(verdicts)]
    body = {"since": 99, "photo": photo, "checked": all(verdicts), "objects": objects}
    return web.post("decide", json=body | more)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def press(page, key, saved):
    page.keyboard.press(key)
    page.wait_for_selector(f"#viewer .saved:has-text('Saved: {saved}')")


def test_a_review_by_keyboard_survives_a_kill_and_reaches_the_tables(page, survey, camrank):
    own = (survey / "instances.json").read_bytes()
    with reviewing(survey) as (process, address):
        page.goto(address)
        page.click("#start")
        assert page.inner_text("#title") == "south/faint.png"
        page.click("#objects .weak >> text=Keep it")
        page.wait_for_selector("#facts .checked")
        press(page, "u", "undid")
        area = page.locator("#stage > svg").bounding_box()
        for x, y, button in ((10, 30, page.mouse.down), (30, 10, page.mouse.up)):
            page.mouse.move(area["x"] + x * area["width"] / 60, area["y"] + y * area["height"] / 40)
            button()
        page.wait_for_selector("#objects li.added.chosen")
        page.wait_for_selector("#objects:not([inert])")
        page.keyboard.press("l")
        page.keyboard.type("=<b>axe & deer</b>")
        press(page, "Enter", "labelled")
        assert "=<b>axe & deer</b>" in page.inner_text("#objects li")
        press(page, "a", "accepted south/faint")
        page.keyboard.press("2")
        press(page, "x", "rejected an object in south/moth")
        assert page.inner_text("#title") == "south/moth.png"  # one object is still to be judged
        press(page, "a", "accepted south/moth")
        press(page, "e", "nothing is in south/empty")
        press(page, "a", "accepted south/torn")
        press(page, "u", "undid")
        press(page, "x", "rejected an object in south/torn")
        page.keyboard.press("2")
        press(page, "d", "dismissed")
        assert "another run is using" in camrank("review", survey, "--no-open")[1]
        process.kill()
        process.wait()
        page.keyboard.press("a")
        page.wait_for_selector("#viewer .saved.failed:has-text('Not saved')")
        assert page.inner_text("#title") == "north/5.png" and not page.is_visible("#facts .checked")

    with reviewing(survey) as (process, address):
        page.goto(address)
        assert page.locator("#checks option").all_inner_texts()[1:] == [
            *("Not checked (6)", "Checked (4)")
        ]
        process.send_signal(signal.SIGINT)
        assert "4 of 9 photos are checked" in process.stdout.read() and process.wait() == 0
    photos = {
        Path(row["path"]).stem: [row[key] for key in ("status", "objects", "checked", "labels")]
        for row in table(survey / "photos.csv")
    }
    assert photos["faint"] == ["found", "1", "TRUE", "'=<b>axe & deer</b>"]
    assert photos["moth"] == ["found", "1", "TRUE", ""]
    assert photos["torn"] == photos["empty"] == ["empty", "0", "TRUE", ""]
    assert photos["1"] == ["empty", "0", "FALSE", ""] and photos["5"] == ["found", "1", "FALSE", ""]
    added = next(row for row in table(survey / "instances.csv") if row["review"] == "added")
    assert [float(added[key]) for key in ("x", "y", "width", "height")] == [10, 10, 20, 20]
    assert (survey / "instances.json").read_bytes() == own
    page.goto((survey / "report.html").as_uri())
    assert page.locator("#cards .checked").count() == 4 and not page.locator("#accept").count()


def test_a_second_tab_is_shown_the_first_ones_decision_and_cannot_overwrite_it(survey):
    web = client(survey)
    action = decide(web, TORN, "accepted", label="owl", since=0).json()["action"]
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
    action = web.post("dismiss", json={"since": 0, "group": 1}).json()["action"]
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
        rows = table(out / "photos.csv")
        return {row["path"]: row["labels"] for row in rows if row["checked"] == "TRUE"}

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
    reviews = [row["review"] for row in table(root / "instances.csv")]
    assert reviews == ["", "rejected", "accepted", "", "added"]
    assert json.loads((root / "prediction.json").read_bytes())["camrank_format"] == 1
    photos = STORED / "dataset/images"
    assert camrank("convert", root, "--output", tmp_path / "d", "--images", photos)[0] == 0
    first, second = load_dataset(tmp_path / "d").samples
    assert (first.name, len(first.annotations), second.mask().sum()) == ("scene_0001", 1, 256)


def test_other_folders_are_refused_untouched(tmp_path, camrank):
    code, printed = camrank("review", tmp_path / "nothing")
    assert code == 1 and "prediction.json" in printed and not list(tmp_path.iterdir())
