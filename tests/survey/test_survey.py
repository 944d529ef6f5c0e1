"""A survey's tables, and the files that go into them."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational
from support.camera_files import write_dng, write_heic
from support.drawn import contents
from support.field import ANIMAL, columns, exif, photo, result, rows, scene, tag, video

from camrank_d2.errors import CamrankError
from camrank_d2.io.decisions import ACCEPTED, REJECTED, Decisions, Judged, decide
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.results.tables import write_tables

CARDS, OUT = Path("cards"), Path("out")
PHOTOS = OUT / "photos.csv"


def by_camera(*names):
    """Columns of photos.csv, without the times that are only the files' own."""
    listed = (
        row | {"taken_at": ""} if row["time_source"] == "file" else row for row in rows(PHOTOS)
    )
    return [tuple(map(row.get, names)) for row in listed]


def megadetector():
    return json.loads((OUT / "megadetector.json").read_text())


@pytest.fixture
def cards(predict):
    photo(CARDS / "north/IMG_1.JPG", ANIMAL)
    write_dng(CARDS / "north/img_1.DNG", scene(ANIMAL))
    photo(CARDS / "south/IMG_1.JPG")
    (CARDS / "south/cut.jpg").write_bytes((CARDS / "south/IMG_1.JPG").read_bytes()[:900])
    (CARDS / "=notes.txt").write_text("rain")


def test_every_input_has_a_row(predict, cards):
    code, printed = predict()
    assert columns(PHOTOS, "file_name", "path", "folder", "status", "objects", "top_score") == [
        ("'=notes.txt", "'=notes.txt", ".", "skipped", "", ""),
        ("north/IMG_1.JPG", "north/IMG_1.JPG", "north", "found", "1", "0.75"),
        ("img_1.DNG", "north/img_1.DNG", "north", "skipped", "", ""),
        ("south/IMG_1.JPG", "south/IMG_1.JPG", "south", "empty", "0", "0.0"),
        ("cut.jpg", "south/cut.jpg", "south", "failed", "", ""),
    ]
    assert rows(PHOTOS)[2]["note"] == "the same photo as IMG_1.JPG"
    assert all(Path(row["full_path"]).is_file() for row in rows(PHOTOS))
    assert columns(OUT / "instances.csv", "file_name", "x", "area_px") == [
        ("north/IMG_1.JPG", "16.0", "1024")
    ]
    assert code == 1 and "cut.jpg" in printed and "2 of 3" in printed
    assert "south 0 1 1 0 in all 1 1 1 2" in " ".join(printed.split())


def test_megadetectors_format(predict, cards):
    (CARDS / "zero.MP4").touch()
    predict()
    batch = megadetector()
    assert batch["info"]["format_version"] == "1.6"
    assert batch["detection_categories"]["1"] == "animal"
    found, empty, failed, clip = batch["images"]
    assert found["file"] == "north/IMG_1.JPG" and found["detections"] == [
        {"category": "1", "conf": 0.75, "bbox": pytest.approx([1 / 6, 1 / 8, 1 / 3, 0.5], abs=2e-5)}
    ]
    assert empty["detections"] == [] and "failure" not in empty
    assert failed["detections"] is None and "cut.jpg" in failed["failure"]
    assert (clip["frame_rate"], clip["frames_processed"], clip["detections"]) == (-1, [], None)


def test_phone_and_raw_photos(predict):
    CARDS.mkdir()
    write_heic(CARDS.absolute() / "a.HEIC", scene(ANIMAL, size=(128, 128)))
    write_dng(CARDS / "b.dng", scene())
    assert predict()[0] == 0
    assert columns(PHOTOS, "path", "status") == [("a.HEIC", "found"), ("b.dng", "empty")]


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        (
            exif(gps=("S", (33, 51, 36), "E", (151, 12, 0)), OffsetTimeOriginal="+09:30"),
            ("2024-05-01 13:02:11", "9.5", "-33.86", "151.2", "ACME T9"),
        ),
        (
            exif("2024-5-1 3:02:11", ("N", (0, 30.5, 0), "W", (0, 15, 0)), BodySerialNumber="7"),
            ("2024-05-01 03:02:11", "", "0.5083333", "-0.25", "ACME T9 #7"),
        ),
        (exif("0000:00:00 00:00:00", ("N", (0, 0, 0), "E", (0, 0, 0))), ("",) * 4 + ("ACME T9",)),
        (exif(" ", ("N", (IFDRational(0, 0),) * 3, "E", (1, 0, 0))), ("",) * 4 + ("ACME T9",)),
        (b"Exif\0\0II*\0\xff\xff\xff\x7f", ("",) * 5),
    ],
    ids=["whole", "odd", "unset", "no fix", "damaged"],
)
def test_time_place_and_camera(predict, tags, wanted):
    photo(CARDS / "a.jpg", exif=tags)
    assert predict()[0] == 0
    assert by_camera("taken_at", "utc_offset_h", "latitude", "longitude", "camera") == [wanted]


def test_a_clip_has_frames_and_a_verdict(predict):
    frames = [scene(*[ANIMAL] * (15 <= number < 25)) for number in range(35)]
    tags = {"creation_time": "2024-05-01T23:59:59Z", "location": "-33.8600+151.2000/"}
    video(CARDS / "a.mp4", frames, tags=tags)
    video(CARDS / "b.avi", frames[:10], "mjpeg")
    photo(CARDS / "a.jpg")
    assert predict()[0] == 0
    assert by_camera("file_name", "status", "frame_time_s", "taken_at", "latitude") == [
        ("a.jpg", "empty", "", "", ""),
        ("a.mp4@000000", "empty", "0.0", "2024-05-01 23:59:59", "-33.86"),
        ("a.mp4@000010", "empty", "1.0", "2024-05-02 00:00:00", "-33.86"),
        ("a.mp4@000020", "found", "2.0", "2024-05-02 00:00:01", "-33.86"),
        ("a.mp4@000030", "empty", "3.0", "2024-05-02 00:00:02", "-33.86"),
        ("b.avi@000000", "empty", "0.0", "", ""),
    ]
    assert columns(OUT / "videos.csv", "path", "status", "frames", "first_found_s") == [
        ("a.mp4", "found", "4", "2.0"),
        ("b.avi", "empty", "1", ""),
    ]
    clip = megadetector()["images"][1]
    assert (clip["file"], clip["frame_rate"]) == ("a.mp4", 10)
    assert [found["frame_number"] for found in clip["detections"]] == [20]
    assert (OUT / "mask/a.png").exists()
    folder = PredictionFolder(OUT)
    assert folder.pixels(folder.entry("a.mp4@000020"))[20, 30, 1] < 50


def test_a_clip_that_is_cut_off_is_not_called_empty(predict):
    whole = video(CARDS / "a.avi", [scene(seed=n) for n in range(60)], "mjpeg").read_bytes()
    (CARDS / "a.avi").write_bytes(whole[: len(whole) // 2])
    code, printed = predict()
    assert code == 1 and "a.avi" in printed
    assert [row["status"] for row in rows(PHOTOS)] == ["empty"] * 3 + ["failed"]
    assert rows(OUT / "videos.csv")[0]["status"] == "failed"


def test_only_what_a_fixed_camera_sees_for_long_is_recurring(predict):
    for n in range(5):
        hourly, walker = exif(f"2024:05:01 1{n}:00:00"), (52 + 8 * n, 50, 60 + 8 * n, 60)
        photo(CARDS / f"stump/{n}.jpg", (16 + n % 2, 8, 48, 40), walker, exif=hourly)
        photo(CARDS / f"burst/{n}.jpg", ANIMAL, exif=exif(f"2024:05:01 10:00:0{n}"))
        photo(CARDS / f"hand-held/{n}.jpg", (44, 28, 52, 36), exif=hourly, seed=n)
        photo(CARDS / f"camera {n}/{n}.jpg", ANIMAL, exif=hourly)
    assert "as a stump would: 1." in predict()[1]
    marked = [row for row in rows(OUT / "instances.csv") if row["recurring"]]
    assert [(row["file_name"], row["y"], row["recurring"]) for row in marked] == [
        (f"stump/{n}.jpg", "8.0", "1") for n in range(5)
    ]
    assert columns(PHOTOS, "status", "objects", "recurring_objects")[-1] == ("found", "2", "1")


@pytest.mark.parametrize(("maps", "kept"), [("all", "a b"), ("found", "a"), ("none", "")])
def test_which_photos_get_maps(predict, maps, kept):
    photo(CARDS / "a.png", (300, 200, 700, 500), size=(1600, 1200))
    photo(CARDS / "b.png")
    predict("--maps", maps)
    for kind in ("mask", "rank"):
        assert sorted(file.stem for file in OUT.glob(f"{kind}/*")) == kept.split()
    folder = PredictionFolder(OUT)
    wanted = np.zeros((1200, 1600), bool)
    wanted[200:500, 300:700] = True
    np.testing.assert_array_equal(folder.entry("a").found[0].mask, wanted)
    if kept:
        np.testing.assert_array_equal(folder.read("a").mask > 0.5, wanted)
        np.testing.assert_array_equal(Image.open(OUT / "rank/a.png"), wanted)
    else:
        with pytest.raises(CamrankError, match="--maps all"):
            folder.read("a")


def test_a_model_without_objects_is_judged_by_its_mask(predict, cards):
    predict("--only", "mask")
    assert [row["status"] for row in rows(PHOTOS)][1::2] == ["found", "empty"]
    assert not (OUT / "megadetector.json").exists()


def test_found_photos_are_copied_and_nothing_is_replaced(predict, cards):
    (CARDS / "south/cut.jpg").unlink()
    before = contents(CARDS)
    for options in ((), ("--resume",)):
        assert predict("--copy-found", "found", *options)[0] == 0
        assert contents(Path("found")) == {k: v for k, v in before.items() if "north" in k}
    Path("found/north/IMG_1.JPG").write_text("mine")
    assert predict("--copy-found", "found", "--resume")[0] == 0
    assert Path("found/north/2/IMG_1.JPG").read_bytes() == before["north/IMG_1.JPG"]
    assert Path("found/north/IMG_1.JPG").read_text() == "mine"
    assert "inside the input" in predict("--copy-found", "cards/found", "--resume")[1]
    assert contents(CARDS) == before


def test_each_photo_that_was_judged_is_copied_once(predict):
    def copies():
        assert predict("--copy-found", "found", "--resume")[0] == 0
        return contents(Path("found"))

    first = photo(CARDS / "north/a.jpg", ANIMAL).read_bytes()
    assert copies() == {"north/a.jpg": first}
    tag((CARDS / "north").rename(CARDS / "site 1") / "a.jpg")
    shutil.copy(CARDS / "site 1/a.jpg", CARDS / "b.jpg")
    assert copies() == {"north/a.jpg": first}
    shutil.rmtree(CARDS)
    second = photo(CARDS / "north/a.jpg", ANIMAL, seed=1).read_bytes()
    assert copies() == {"north/a.jpg": first, "north/2/a.jpg": second}


def test_a_photo_that_took_an_animals_path_is_not_copied_in_its_place(predict):
    photo(CARDS / "a.jpg", ANIMAL)
    predict()
    photo(CARDS / "a.jpg", seed=1)
    photo(Path("more/b.jpg"), seed=2)
    for given, why in (("more", "has changed"), ("cards", "was not copied")):
        code, printed = predict("--copy-found", "found", "--resume", given=[given])
        assert code == 1 and why in printed and not Path("found").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_and_long_names_are_told_apart_and_copied(predict):
    names = [os.fsdecode(name) for name in (b"caf\xe8.jpg", b"caf\xe9.jpg", b"x" * 240 + b".jpg")]
    for seed, name in enumerate(names):
        photo(CARDS / name, ANIMAL, seed=seed)
    for options in ((), ("--resume",)):
        assert predict("--copy-found", "found", *options)[0] == 0
        assert columns(PHOTOS, "file_name")[:2] == [(r"caf\xe8.jpg",), (r"caf\xe9.jpg",)]
        assert contents(Path("found")) == contents(CARDS)


def test_sequences_follow_each_cameras_clock(predict):
    times = {"a/1": "10:00:50", "a/2": "10:00:00", "a/3": "10:01:50", "a/4": "10:02:51"}
    for name, time in (times | {"b/1": "10:00:01"}).items():
        photo(CARDS / f"{name}.jpg", ANIMAL, exif=exif(f"2024:05:01 {time}"))
    photo(CARDS / "b/2.jpg", exif=exif("2024:05:01 10:00:02", BodySerialNumber="7"))
    photo(CARDS / "c/1.jpg")
    photo(CARDS / "c/2.jpg")
    video(CARDS / "c/3.avi", [scene()] * 2, "mjpeg", rate=1)
    predict()
    assert "".join(row["sequence"] for row in rows(PHOTOS)) == "1112345677"
    assert columns(OUT / "videos.csv", "sequence") == [("7",)]
    predict("--resume", "--sequence-gap", 120)
    assert "".join(row["sequence"] for row in rows(OUT / "instances.csv")) == "11112"


def test_the_times_of_copied_files_make_no_burst(predict, monkeypatch):
    copied = {"taken_at": "2024-05-01 10:00:00", "time_source": "file"}
    monkeypatch.setattr("camrank_d2.media.exif.of_photo", lambda _: copied)
    for number in range(5):
        photo(CARDS / f"{number}.jpg", ANIMAL)
    predict()
    assert columns(PHOTOS, "sequence", "recurring_objects", "time_source") == [
        (str(number), "1", "file") for number in range(1, 6)
    ]


@pytest.mark.parametrize("again", ["--resume", "--overwrite"])
def test_decisions_show_in_the_tables_and_outlive_a_run(predict, again):
    for name in range(3):
        photo(CARDS / f"x/{name}.jpg", ANIMAL, seed=name)
    predict()
    owl, stump, _ = PredictionFolder(OUT)
    Decisions(OUT).add(
        [
            decide(owl, True, [Judged(owl.found[0], ACCEPTED, "=owl")]),
            decide(stump, True, [Judged(stump.found[0], REJECTED)]),
        ]
    )
    photo(CARDS / "y/0.jpg")
    assert predict(again)[0] == 0
    assert columns(PHOTOS, "status", "model_status", "objects", "checked", "labels")[:3] == [
        ("found", "found", "1", "TRUE", "'=owl"),
        ("empty", "found", "0", "TRUE", ""),
        ("found", "found", "1", "FALSE", ""),
    ]
    assert columns(OUT / "instances.csv", "review") == [("accepted",), ("rejected",), ("",)]
    batch = megadetector()
    assert batch["classification_categories"] == {"0": "=owl"}
    assert [(i["checked"], [d["conf"] for d in i["detections"]]) for i in batch["images"][:3]] == [
        (True, [1.0]),
        (True, []),
        (False, [0.75]),
    ]
    assert batch["images"][0]["detections"][0]["classifications"] == [["0", 1.0]]


def test_a_stored_folder_gets_the_tables(tmp_path):
    stored = Path(__file__).parents[1] / "stored/0.1.0/predictions"
    root = shutil.copytree(stored, tmp_path / "old")
    write_tables(PredictionFolder(root))
    assert columns(root / "photos.csv", "objects") == [("1",), ("2",), ("1",), ("0",)]
    then = rows(stored / "instances.csv")
    assert [{key: row[key] for key in then[0]} for row in rows(root / "instances.csv")] == then


def test_an_empty_card_is_named(predict, cards):
    Path("empty").mkdir()
    code, printed = predict(given=("cards", "empty"))
    assert code == 1 and "empty holds no photos" in printed and not OUT.exists()


def test_the_results_may_lie_among_the_photos(predict):
    photo(CARDS / "a.jpg", ANIMAL)
    predict("--copy-found", "cards/out/found", output="cards/out")
    before = result(CARDS / "out")
    assert predict("--resume", output="cards/out")[0] == 0
    assert result(CARDS / "out") == before
