"""Whatever stops or disturbs a run, it costs no finished work and ends as an undisturbed one."""

import errno
import itertools
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.field import (
    ANIMAL,
    RedFinder,
    columns,
    exif,
    judged,
    photo,
    result,
    rows,
    scene,
    tag,
    video,
)

from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.results.store import STORE, Store
from camrank_d2.utils.folders import locked

CARDS, OUT = Path("cards"), Path("out")
PHOTOS, FILMED = OUT / "photos.csv", {"date": "2024-05-01T12:00:00"}


@pytest.fixture
def cards(predict):
    """Four photos and three frames."""
    for number in range(4):
        photo(CARDS / f"north/{number}.jpg", *[ANIMAL] * (number % 2), seed=number, exif=exif())
    video(CARDS / "north/2.avi", [scene(ANIMAL)] * 3, "mjpeg", rate=1, tags=FILMED)


@pytest.fixture
def is_undisturbed(predict):
    def check():
        shutil.rmtree("fresh", ignore_errors=True)
        predict(output="fresh")
        assert result(OUT) == result(Path("fresh"))

    return check


def at_look(monkeypatch, number, action):
    look = RedFinder.look

    def disturbed(self, pixels):
        if RedFinder.looks == number:
            monkeypatch.setattr(RedFinder, "look", look)
            action()
        return look(self, pixels)

    monkeypatch.setattr(RedFinder, "look", disturbed)


def snapshots(monkeypatch):
    """The folder as a kill would leave it, before each file is moved or removed."""
    taken = []
    for step in (Path.replace, Path.unlink):

        def copy_first(path, *args, step=step, **kwargs):
            if path.exists():
                taken.append(shutil.copytree(OUT, f"killed {len(taken)}"))
            return step(path, *args, **kwargs)

        monkeypatch.setattr(Path, step.__name__, copy_first)
    return taken


@pytest.mark.parametrize("during", ["a first run", "a run that renames and replaces"])
def test_a_kill_at_any_moment(predict, monkeypatch, during):
    photo(CARDS / "north/a.jpg", ANIMAL)
    video(CARDS / "north/b.avi", [scene()] * 2, "mjpeg", rate=1)
    if during != "a first run":
        photo(CARDS / "north/c.jpg", seed=1)
        predict("--maps", "none")
        photo(CARDS / "east/a.jpg", seed=2)
        photo(CARDS / "north/c.jpg", ANIMAL, seed=3)
    with monkeypatch.context() as patch:
        killed = snapshots(patch)
        predict("--resume", "--maps", "none")
    wanted, looks = result(OUT), []
    for folder in killed:
        assert predict("--resume", "--maps", "none", output=folder)[0] == 0
        assert result(Path(folder)) == wanted, folder
        looks.append(RedFinder.looks)
    assert looks == sorted(looks, reverse=True)
    assert set(looks) == ({3, 2, 1, 0} if during == "a first run" else {2, 1, 0})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_a_folder_that_opens(predict, cards, monkeypatch, is_undisturbed, stop):
    at_look(monkeypatch, 3, lambda: signal.raise_signal(stop))
    code, printed = predict()
    assert code == 130 and "2 of 5" in printed and "--resume" in printed
    assert PredictionFolder(OUT).names == ("0", "1", "2.avi@000000")
    statuses = [row["status"] for row in rows(OUT / "photos.csv")]
    assert statuses == ["empty", "found", "found", "skipped", "skipped", "skipped"]
    assert (OUT / "report.html").exists()
    assert predict("--resume")[0] == 0 and RedFinder.looks == 4
    is_undisturbed()


def test_lost_pictures_are_made_again(predict, cards, is_undisturbed):
    predict()
    (OUT / "mask/1.png").write_bytes(b"")
    (OUT / "preview/2.avi@000001.jpg").unlink()
    assert predict("--resume")[0] == 0 and RedFinder.looks == 2
    is_undisturbed()


def test_a_damaged_store_is_named_and_made_again(predict, cards, is_undisturbed):
    predict()
    (OUT / STORE).write_bytes(b"not a database" * 99)
    code, printed = predict("--resume")
    assert code == 1 and f"{STORE} is damaged" in printed and "delete it" in printed
    (OUT / STORE).unlink()
    assert predict("--resume", "--maps", "none")[0] == 1
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    is_undisturbed()


def test_only_new_files_are_read(predict, cards, is_undisturbed):
    predict()
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    photo(CARDS / "east/1.jpg")  # its name clashes
    os.utime(CARDS / "north/3.jpg", (0, 0))
    assert predict("--resume")[0] == 0 and RedFinder.looks == 1
    is_undisturbed()
    shutil.copytree(CARDS / "north", CARDS / "renamed", copy_function=shutil.copyfile)
    shutil.rmtree(CARDS / "north")
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    is_undisturbed()


def test_tables_are_written_again_only_if_they_would_differ(predict, cards, is_undisturbed):
    first, table = predict(), OUT / "photos.csv"
    written = table.stat().st_ino, table.stat().st_mtime_ns
    assert predict("--resume") == first
    assert (table.stat().st_ino, table.stat().st_mtime_ns) == written
    for change in (table.unlink, (CARDS / "notes.txt").touch):
        change()
        predict("--resume")
        is_undisturbed()


def test_a_card_that_is_pulled_out(predict, cards, monkeypatch, is_undisturbed):
    for number in range(6):
        photo(CARDS / f"south/s{number}.jpg", seed=number)
    at_look(monkeypatch, 8, lambda: (CARDS / "south").rename("away"))
    code, printed = predict()
    assert code == 1 and "s5.jpg" in printed and rows(OUT / "photos.csv")[-1]["status"] == "failed"
    done = PredictionFolder(OUT).names
    assert "s0" in done
    code, printed = predict("--resume")
    assert code == 1 and "keep their results" in printed and "s5.jpg: its folder" in printed
    assert PredictionFolder(OUT).names == done and len(rows(OUT / "photos.csv")) == 13
    Path("away").rename(CARDS / "south")
    assert predict("--resume")[0] == 0 and RedFinder.looks == 13 - len(done)
    is_undisturbed()


@pytest.mark.parametrize("where", ["pictures", "store"])
def test_a_full_disk(predict, cards, monkeypatch, is_undisturbed, where):
    calls, add = itertools.count(), Store.add

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(store, entry, pictures):
        if next(calls) >= 3:
            if where == "pictures":
                patch.setattr(Path, "write_bytes", fail)
            else:
                store._db.execute("PRAGMA max_page_count = 1")
                entry = replace(entry, camera="x" * 99_999)
        add(store, entry, pictures)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "add", fill)
        code, printed = predict()
    assert code == 1 and "the disk is full" in printed and "--resume" in printed
    assert predict("--resume")[0] == 0 and RedFinder.looks == 4
    is_undisturbed()


def test_a_batch_that_will_not_fit_says_so_early(predict, monkeypatch):
    for number in range(60):
        photo(CARDS / f"{number}.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
        code, printed = predict()
    assert code == 1 and "needs about" in printed and RedFinder.looks <= 12
    assert len(rows(OUT / "photos.csv")) == 60
    assert predict("--resume")[0] == 0


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't allocate memory")])
def test_a_photo_that_does_not_fit_in_memory_is_listed(predict, cards, monkeypatch, error):
    def fail():
        raise error

    at_look(monkeypatch, 0, fail)
    code, printed = predict()
    assert code == 1 and "0.jpg does not fit in the free memory" in printed and "4 of 5" in printed
    assert columns(OUT / "photos.csv", "path", "status")[0] == ("north/0.jpg", "failed")


def test_another_model_or_setting_is_refused(predict, cards):
    predict()
    before = result(OUT)
    Path("other.safetensors").write_text("other")
    for options in (
        ("--model", "other.safetensors"),
        ("--score-threshold", "0.9"),
        ("--only", "mask"),
        ("--maps", "found"),
        ("--precision", "float32"),
        ("--frames-per-second", "2"),
        ("--thorough",),
        ("--overwrite",),
    ):
        code, printed = predict("--resume", *options)
        assert code == 1 and options[0] in printed
    assert result(OUT) == before


def test_a_second_run_is_refused(predict, cards):
    with locked(OUT):
        for options in ((), ("--resume",), ("--overwrite",)):
            code, printed = predict(*options)
            assert code == 1 and "another run is using" in printed


def test_a_users_file_is_never_written_over(predict, cards):
    predict()
    (OUT / "mask/new.png").write_text("mine")
    photo(CARDS / "new.jpg")
    for option in ("--resume", "--overwrite"):
        code, printed = predict(option)
        assert code == 1 and "new.png was not written by camrank" in printed
        assert (OUT / "mask/new.png").read_text() == "mine"


def test_the_next_card_in_the_same_reader(predict):
    for number in range(3):
        photo(CARDS / f"DCIM/{number}.jpg", *[ANIMAL] * (number < 2), seed=number)
    predict()
    judged(OUT, "DCIM/0.jpg", "heron")
    mask = (OUT / "mask/0.png").read_bytes()
    CARDS.rename("first")
    photo(CARDS / "DCIM/0.jpg", seed=7)
    code, printed = predict("--resume")
    assert code == 0 and "earlier card 1" in printed and RedFinder.looks == 1
    assert columns(PHOTOS, "path", "status", "labels") == [
        ("DCIM/0.jpg", "empty", ""),
        ("DCIM/earlier card 1/0.jpg", "found", "heron"),
        ("DCIM/earlier card 1/1.jpg", "found", ""),
        ("DCIM/earlier card 1/2.jpg", "empty", ""),
    ]
    assert (OUT / "mask/earlier card 1/0.png").read_bytes() == mask
    assert len({row["file_name"] for row in rows(PHOTOS)}) == 4
    shutil.rmtree(CARDS)
    Path("first").rename(CARDS)
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    assert columns(PHOTOS, "path", "labels")[::3] == [
        *(("DCIM/0.jpg", "heron"), ("DCIM/earlier card 2/0.jpg", ""))
    ]


def test_tagged_and_renamed_photos_keep_their_decisions_and_count_once(predict, cards):
    predict()
    judged(OUT, "north/1.jpg", "heron")
    judged(OUT, "north/2.avi", "fox")
    north, mask = CARDS / "north", (OUT / "mask/1.png").read_bytes()
    photo(north / "1.jpg", ANIMAL, seed=1, exif=exif("2024:06:02 08:00:00"))
    tag(north / "1.jpg")
    for old, new in (("0.jpg", "x"), ("1.jpg", "0.jpg"), ("x", "1.jpg"), ("3.jpg", "may 3.jpg")):
        (north / old).rename(north / new)
    (north / "2.avi").unlink()
    video(north / "fox.avi", [scene(ANIMAL)] * 3, "mjpeg", rate=1, tags=FILMED | {"title": "fox"})
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    assert columns(PHOTOS, "file_name", "labels") == [
        *(("0.jpg", "heron"), ("1.jpg", ""), ("2.jpg", ""), ("fox.avi@000000", "fox")),
        *(("fox.avi@000001", ""), ("fox.avi@000002", ""), ("may 3.jpg", "")),
    ]
    assert rows(PHOTOS)[0]["taken_at"] == "2024-06-02 08:00:00"
    assert (OUT / "mask/0.png").read_bytes() == mask and not (OUT / "mask/3.png").exists()
    predict("--overwrite")
    assert [row["labels"] for row in rows(PHOTOS) if row["labels"]] == ["heron", "fox"]


@pytest.mark.parametrize("second", ["north/a.bmp", "south/a.bmp"])
def test_a_file_with_the_name_size_and_time_of_another_is_read(predict, second):
    first = photo(CARDS / "north/a.bmp", size=(400, 300))
    before = first.stat()
    predict()
    first.unlink()
    path = photo(CARDS / second, ANIMAL, size=(400, 300))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size and predict("--resume")[0] == 0
    assert len(rows(PHOTOS)) == 2 and (second, "found") in columns(PHOTOS, "path", "status")


def test_a_cut_clip_is_never_empty_and_goes_on_once_it_is_copied_again(predict, is_undisturbed):
    photo(CARDS / "b.jpg")
    clip = video(CARDS / "a.avi", [scene(seed=n) for n in range(60)], "mjpeg", tags=FILMED)
    whole = clip.read_bytes()
    clip.write_bytes(whole[: len(whole) // 2])
    predict()
    clip.unlink()
    assert predict("--resume")[0] == 1 and rows(OUT / "videos.csv")[0]["status"] == "failed"
    clip.write_bytes(whole)
    assert predict("--resume")[0] == 0 and RedFinder.looks == 3
    is_undisturbed()


@pytest.mark.parametrize("again", ["--resume", "--overwrite"])
def test_an_edited_table_is_kept(predict, cards, again):
    predict()
    for number in (1, 2):
        edited = PHOTOS.read_bytes().replace(b"\r\n", b",mine %d\r\n" % number)
        PHOTOS.write_bytes(edited)
        code, printed = predict(again)
        assert code == 0 and f"kept as photos-edited-{number}.csv" in printed
        assert (OUT / f"photos-edited-{number}.csv").read_bytes() == edited
        assert b"mine" not in PHOTOS.read_bytes()
    photo(CARDS / "new.jpg")
    assert "edit" not in predict(again)[1] and len(list(OUT.glob("*edited*"))) == 2


def test_overwriting_a_killed_run_leaves_only_the_users_files(predict, cards):
    predict()
    (OUT / "prediction.json").unlink()
    (OUT / "preview/mine.jpg").write_text("mine")
    shutil.rmtree(CARDS)
    photo(CARDS / "new.jpg")
    assert "--resume to continue" in predict()[1] and predict("--overwrite")[0] == 0
    assert {name for name in result(OUT) if "/" in name or "videos" in name} == {
        *("preview/mine.jpg", "preview/new.jpg", "mask/new.png", "rank/new.png")
    }
