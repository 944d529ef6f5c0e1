"""Whatever stops or disturbs a run, it costs no finished work and ends as an undisturbed one."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.field import ANIMAL, RedFinder, columns, photo, result, rows, scene, video

from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.utils.folders import JOURNAL, locked

CARDS, OUT = Path("cards"), Path("out")


@pytest.fixture
def cards(predict):
    """Four photos and three frames."""
    for number in range(4):
        photo(CARDS / f"north/{number}.jpg", *[ANIMAL] * (number % 2), seed=number)
    video(CARDS / "north/2.avi", [scene(ANIMAL)] * 3, "mjpeg", rate=1)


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
        photo(CARDS / "north/c.jpg")
        predict()
        photo(CARDS / "east/a.jpg")
        photo(CARDS / "north/c.jpg", ANIMAL)
    with monkeypatch.context() as patch:
        killed = snapshots(patch)
        predict("--resume")
    predict(output="fresh")
    wanted, looks = result(Path("fresh")), []
    for folder in killed:
        assert predict("--resume", output=folder)[0] == 0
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


def test_a_torn_journal_and_lost_files(predict, cards, is_undisturbed):
    predict()
    (journal,) = (OUT / JOURNAL).glob("*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'["mask/9.png"]\t{"name": "9"}\t[')
    (OUT / "mask/1.png").write_bytes(b"")
    (OUT / "preview/2.avi@000001.jpg").unlink()
    assert predict("--resume")[0] == 0 and RedFinder.looks == 2
    is_undisturbed()


def test_only_new_and_changed_files_are_read(predict, cards, is_undisturbed):
    predict()
    assert predict("--resume")[0] == 0 and RedFinder.looks == 0
    photo(CARDS / "east/1.jpg")  # its name clashes
    photo(CARDS / "north/0.jpg", ANIMAL)
    os.utime(CARDS / "north/3.jpg", (0, 0))
    assert predict("--resume")[0] == 0 and RedFinder.looks == 2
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


def test_a_full_disk(predict, cards, monkeypatch, is_undisturbed):
    calls, sync = itertools.count(), os.fsync

    def fill(file):
        if next(calls) >= 5:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill)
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


def test_a_stored_folder_is_not_resumed(predict, cards):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.1.0/predictions", OUT)
    before = result(OUT)
    assert "cannot be resumed" in predict("--resume")[1] and result(OUT) == before
