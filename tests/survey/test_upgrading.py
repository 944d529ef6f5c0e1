"""Surveys that 0.1.0 and 0.2.0 wrote open, resume and keep their decisions."""

import json
import shutil
from pathlib import Path

import pytest
from support.field import ANIMAL, MODEL, RedFinder, columns, exif, fill, photo, rows, tag

from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.structures.prediction import ModelInfo
from camrank_d2.survey.review import Review

STORED = Path(__file__).parents[1] / "stored"
CARDS, OUT = Path("cards"), Path("out")
PHOTOS = OUT / "photos.csv"
DECIDED = [("found", "peccary"), *[("empty", "")] * 6, ("found", "peccary")]


@pytest.fixture
def resume(predict):
    shutil.copytree(STORED / "0.2.0/survey", ".", dirs_exist_ok=True)
    return lambda *more, **how: predict("--resume", "--maps", "none", *more, **how)


@pytest.mark.parametrize("state", ["finished", "killed", "copied without hidden files"])
def test_a_survey_of_0_2_0_resumes(resume, state):
    table = PHOTOS.read_bytes()
    if state == "killed":
        (OUT / "prediction.json").unlink()
        with next(OUT.glob(".camrank-journal/*.jsonl")).open("ab") as journal:
            journal.write(b'["preview/9.jpg"]\t{"name": "9"}\t[')
    elif state != "finished":
        shutil.rmtree(OUT / ".camrank-journal")
    tag(CARDS / "north/5.jpg")  # so its hash is no longer the stored one
    (CARDS / "north/1.jpg").rename(CARDS / "north/1 may.jpg")
    assert resume()[0] == 0 and RedFinder.looks == 0
    assert columns(PHOTOS, "status", "labels") == DECIDED
    assert not (OUT / ".camrank-journal").exists()
    assert (OUT / "photos-edited-1.csv").read_bytes() == table  # nothing says that it is unedited
    for path in CARDS.glob("north/*.jpg"):
        tag(path)
    assert resume()[0] == 0 and columns(PHOTOS, "status", "labels") == DECIDED


def test_its_decisions_outlive_an_overwrite_and_then_tagging(resume, predict):
    assert predict("--overwrite")[0] == 0
    tag(CARDS / "north/5.jpg")
    assert predict("--overwrite")[0] == 0 and columns(PHOTOS, "status", "labels") == DECIDED


def test_another_card_does_not_take_its_results(resume):
    photo(CARDS / "north/5.jpg", exif=exif("2024:05:01 15:00:00"))
    assert resume()[0] == 0 and RedFinder.looks == 1
    assert columns(PHOTOS, "status", "labels")[-2:] == [("empty", ""), ("found", "peccary")]


def test_it_is_reviewed_as_it_is_and_its_dismissal_is_taken_back(resume):
    review = Review(OUT, fill)
    assert review.original(review.entries[7]).shape == (64, 96, 3)
    assert [entry.sequence for entry in review.entries] == [1, 1, 2, 3, 4, 5, 6, 7]
    review.restore({"dismissal": 3})
    review.publish()
    assert [row["status"] for row in rows(PHOTOS)][2:] == ["found"] * 6


def test_a_shipped_model_may_have_changed_and_no_other(resume):
    Path("other").write_text("other")
    assert "SHA-1" in resume(model="other")[1]
    init = RedFinder.__init__
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RedFinder, "__init__", lambda self, _, **how: init(self, "other", **how))
        code, printed = resume(model="red")
    assert code == 0 and "results of the earlier red" in printed and RedFinder.looks == 0


def test_it_keeps_its_threshold_when_the_models_own_has_changed(resume, monkeypatch):
    init = RedFinder.__init__

    def upgraded(self, _, score_threshold, **how):
        init(self, "other", score_threshold=score_threshold or 0.9, **how)

    Path("other").write_text("other")
    monkeypatch.setattr(RedFinder, "__init__", upgraded)
    photo(CARDS / "z/1.jpg", ANIMAL, seed=9)  # it scores 0.75
    assert resume(model="red")[0] == 0 and columns(PHOTOS, "status")[-1] == ("found",)
    assert PredictionFolder(OUT).about.score_threshold == 0.5


@pytest.mark.parametrize("again", ["--resume", "--overwrite"])
def test_a_folder_of_0_1_0_keeps_the_decisions_that_went_by_name(predict, monkeypatch, again):
    shutil.copytree(STORED / "0.1.0/predictions", OUT)
    shutil.copytree(MODEL.with_name("dataset") / "images", CARDS)
    about, init = PredictionFolder(OUT).about, RedFinder.__init__

    def as_then(self, *model, **how):
        init(self, *model, **how)
        self.about = ModelInfo(about.name, about.rank_names, {}, about.score_threshold)

    monkeypatch.setattr(RedFinder, "__init__", as_then)
    photos = [
        {"fingerprint": None, "file_name": f"scene_000{n}.png", "height": 64, "width": 64}
        | {"checked": True, "objects": []}
        for n in (0, 2)
    ]
    lines = (json.dumps({"camrank_format": 1, "photos": [each]}) + "\n" for each in photos)
    (OUT / "decisions.jsonl").write_text("".join(lines))
    if again == "--overwrite":
        predict(again)
    photo(CARDS / "scene_0002.png", ANIMAL, size=(64, 64))
    assert predict("--resume")[0] == 0 and RedFinder.looks == 1
    (CARDS / "scene_0000.png").rename(CARDS / "z.png")
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    assert columns(PHOTOS, "path", "checked") == [
        ("earlier card 1/scene_0002.png", "TRUE"),
        *((f"scene_000{n}.png", "FALSE") for n in (1, 2, 3)),
        ("z.png", "TRUE"),
    ]
