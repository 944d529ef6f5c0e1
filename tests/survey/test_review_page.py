"""The review, driven in headless Chromium."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from inspect import getsource
from pathlib import Path
from threading import Event, Thread

import pytest
import uvicorn
from support.field import columns, exif, fill, photo, rows

from camrank_d2.io.decisions import Decisions
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.survey.review import Review
from camrank_d2.survey.server import create_app

# The command, with a model that fills each box: loading a real one takes seconds.
COMMAND = """
import sys, numpy as np
from types import SimpleNamespace as Stub
model = Stub(outline=fill, rank=lambda *_: {})
sys.modules["camrank_d2.predictor"] = Stub(BatchPredictor=lambda *_, **__: model)
from camrank_d2.cli.main import main
main()
"""
OUT = Path("out")


@contextmanager
def command(root):
    words = [sys.executable, "-c", getsource(fill) + COMMAND, "review", str(root), "--no-open"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture
def review(page):
    """Serves a folder from a thread, and opens the page at a photo."""
    with ExitStack() as stack:

        def start(root, title=None, outliner=fill):
            session, listener = Review(root, outliner), socket.create_server(("127.0.0.1", 0))
            config = uvicorn.Config(create_app(session, "s"), log_level="warning", ws="none")
            server = uvicorn.Server(config)
            Thread(target=server.run, args=([listener],), daemon=True).start()
            stack.callback(setattr, server, "should_exit", True)
            link = f"#photo={title}" if title else ""
            page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/s/{link}")
            return session

        yield start


def settle(page):
    """Wait until every key has had its effect, and the photo has been on show."""
    page.wait_for_function("() => !held")
    page.evaluate("queue")
    page.wait_for_function("() => !document.querySelector('#viewer[open] .unseen')")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def draw(page, x0, y0, x1, y1):
    """In a photo of 60 by 40 pixels."""
    area = page.locator("#stage > svg").bounding_box()
    for x, y, button in ((x0, y0, page.mouse.down), (x1, y1, page.mouse.up)):
        page.mouse.move(area["x"] + x * area["width"] / 60, area["y"] + y * area["height"] / 40)
        button()


def decided(root):
    """By each photo's stem: whether it is checked, then each verdict with its label."""
    decisions = Decisions(root)
    return {
        Path(entry.path).stem: (
            made.checked,
            *(f"{o.verdict} {o.label}".strip() for o in made.objects),
        )
        for entry in PredictionFolder(root)
        if (made := decisions.of(entry))
    }


def said(page):
    return page.inner_text("#viewer .saved")


def is_in_view(page, selector):
    box, window = page.locator(selector).bounding_box(), page.viewport_size
    return box["height"] > 0 and 0 <= box["y"] <= window["height"] - box["height"]


def test_a_review_by_keyboard_survives_a_kill_and_reaches_the_tables(page, survey, camrank):
    own = (survey / "instances.json").read_bytes()
    with command(survey) as (process, address):
        page.goto(address)
        page.click("#start")
        assert page.inner_text("#title") == "south/faint.png"
        draw(page, 10, 30, 30, 10)
        page.keyboard.type("l=<b>axe & deer</b>\n")
        settle(page)
        assert "=<b>axe & deer</b>" in page.inner_text("#objects li.added")
        press(page, "a", "2", "x", "a", "e", "a", "u", "e", "2", "d")
        assert "another run is using" in camrank("review", survey, "--no-open")[1]
        process.kill()
        process.wait()
        press(page, "a")
        assert "Not saved" in said(page) and page.inner_text("#title") == "north/5.png"

    with command(survey) as (process, address):
        page.goto(address)
        assert page.locator("#checks option").all_inner_texts()[1:] == [
            *("Not checked (6)", "Checked (4)")
        ]
        process.send_signal(signal.SIGINT)
        assert "4 of 9 photos are checked" in process.stdout.read() and process.wait() == 0
    photos = {
        Path(row["path"]).stem: [row[key] for key in ("status", "objects", "checked", "labels")]
        for row in rows(survey / "photos.csv")
    }
    assert photos["faint"] == ["found", "1", "TRUE", "'=<b>axe & deer</b>"]
    assert photos["moth"] == ["found", "1", "TRUE", ""]
    assert photos["torn"] == photos["empty"] == ["empty", "0", "TRUE", ""]
    assert photos["1"] == ["empty", "0", "FALSE", ""] and photos["5"] == ["found", "1", "FALSE", ""]
    added = next(row for row in rows(survey / "instances.csv") if row["review"] == "added")
    assert [float(added[key]) for key in ("x", "y", "width", "height")] == [10, 10, 20, 20]
    assert (survey / "instances.json").read_bytes() == own and not list(survey.glob("*edited*"))
    page.goto((survey / "report.html").as_uri())
    assert page.locator("#cards .checked").count() == 4 and not page.locator("#accept").count()


def test_typing_decides_nothing(page, survey, review):
    review(survey, "south/empty.png")
    page.keyboard.type("lred deer\n")
    settle(page)
    assert "Drag a box" in said(page)
    for word in ("Red deer", "deer", "eel", "axis", "alpaca", "owl", "ursus"):  # without L
        page.keyboard.type(word)
        assert page.input_value("#label") == word
        page.keyboard.press("Escape")
    settle(page)
    assert decided(survey) == {} and page.inner_text("#title") == "south/empty.png"
    draw(page, 10, 10, 30, 30)
    press(page, "r")
    assert decided(survey) == {"empty": (True, "added red deer")}


def test_clicks_straight_after_typing_a_label_count(page, survey, review):
    review(survey, "south/moth.png")
    page.click("#objects li:nth-child(1) >> text=Label")
    page.keyboard.type("hare")
    page.click("#objects li:nth-child(2) >> text=Label", delay=200)  # it is saved meanwhile
    page.keyboard.type("red deer")
    page.click("#objects li:nth-child(1) >> text=Reject", delay=200)
    settle(page)
    assert decided(survey) == {"moth": (True, "rejected hare", "accepted red deer")}


@pytest.mark.parametrize("how", ["keys", "slower keys", "clicks"])
def test_a_double_press_does_not_decide_the_next_photo(page, survey, review, how):
    review(survey, "south/torn.png")
    if how == "clicks":
        page.dblclick("#accept")
    elif how == "keys":
        page.keyboard.type("aa")
    else:
        waiting = []  # the next photo is slow to come
        page.route("**/files/preview/4", lambda route: waiting.append(route))
        page.keyboard.press("a")
        page.wait_for_selector("#title:text('north/5.png')")
        page.keyboard.press("e")
        page.unroute_all()
    settle(page)
    assert decided(survey) == {"torn": (True, "accepted")}
    assert page.inner_text("#title") == "north/5.png"


def test_keys_wait_for_a_box_that_is_being_outlined(page, survey, review):
    go_on = Event()
    review(survey, "south/torn.png", lambda *box: go_on.wait() and fill(*box))
    draw(page, 4, 4, 28, 22)
    page.keyboard.type("xlheron\na")
    page.wait_for_function("() => !held")
    go_on.set()
    settle(page)
    assert decided(survey) == {"torn": (True, "rejected", "added heron")}
    assert page.inner_text("#title") == "north/5.png"


def test_x_neither_declares_a_photo_empty_nor_deletes_a_new_outline(page, survey, review):
    review(survey, "south/torn.png")
    press(page, "x")
    assert decided(survey) == {"torn": (False, "rejected")} and "Drag a box" in said(page)
    draw(page, 30, 10, 50, 30)
    press(page, "x")
    assert decided(survey) == {"torn": (True, "rejected", "added")}
    press(page, "2", "x")  # once it is chosen on purpose
    assert decided(survey) == {"torn": (False, "rejected")}


def test_keeping_a_candidate_leaves_the_others_and_lists_it_once(
    page, tmp_path, review, about, outputs, box, photo
):
    weak = (box(5, 25, 15, 35, 0.4), box(45, 25, 55, 35, 0.3))
    writer = PredictionWriter(tmp_path, about)
    found = {"a": (), "b": outputs.instances[:1]}
    writer.finish(
        writer.add(
            name, name, None, replace(outputs, instances=own, candidates=weak), photo + len(own)
        )
        for name, own in found.items()
    )
    session = review(tmp_path, "a")
    press(page, "a")
    assert decided(tmp_path) == {} and "K keeps it" in said(page)
    press(page, "k", "k", "ArrowRight", "k")
    assert decided(tmp_path) == {"a": (True, "accepted", "accepted"), "b": (False, "accepted")}
    assert page.locator("#objects .weak >> text=Keep it").count() == 1
    session.publish()
    images = json.loads((tmp_path / "megadetector.json").read_text())["images"]
    assert [[d["conf"] for d in image["detections"]] for image in images] == [[1, 1], [0.9, 1, 0.3]]


def test_undo_outlives_a_reload_and_a_restart_and_a_photo_is_unchecked(page, survey, review):
    review(survey, "south/empty.png")
    press(page, "e", "a", "e")
    page.reload()
    press(page, "u")
    review(survey, "south/moth.png")
    press(page, "u")
    assert decided(survey) == {"empty": (True,)} and page.inner_text("#title") == "south/torn.png"
    press(page, "e")
    review(survey, "south/torn.png")
    press(page, "n")
    assert decided(survey)["torn"] == (False,) and page.inner_text("#facts .chip") == "found"


def test_a_dismissal_is_inherited_and_taken_back(page, predict, review):
    def stump(name, hour, seed=0):
        path, box = Path(f"cards/{name}/{hour}.jpg"), (16, 8, 48, 40 + hour % 7)
        photo(path, box, exif=exif(f"2024:05:01 1{hour}:00:00"), seed=seed)

    for hour in range(5):
        stump("may", hour)
    predict()
    review(OUT, "may/0.jpg")
    press(page, "d")
    stump("may", 5)
    stump("june", 6)
    stump("river", 7, seed=1)
    predict("--resume")
    assert [row["path"] for row in rows(OUT / "photos.csv") if row["status"] == "found"] == [
        "river/7.jpg"
    ]
    session = review(OUT)
    page.click("text=Dismissed 7")
    page.click("#start")
    page.click("text=Bring it back")
    settle(page)
    session.publish()
    predict("--resume", "--sequence-gap", 1)
    assert columns(OUT / "photos.csv", "status") == [("found",)] * 8


def test_a_deleted_file_is_named_where_it_cannot_be_scrolled_away(page, survey, review):
    page.set_viewport_size({"width": 1000, "height": 420})
    review(survey, "south/moth.png")
    press(page, "x")
    (survey / "decisions.jsonl").unlink()
    page.eval_on_selector("aside", "aside => aside.scrollTo(0, 9999)")
    press(page, "a")
    assert "Not saved" in said(page) and "decisions.jsonl has been removed" in said(page)
    assert is_in_view(page, "#viewer .saved") and is_in_view(page, ".keys")
    press(page, "Escape")
    page.evaluate("scrollTo(0, 9999)")
    assert is_in_view(page, "#bar .saved") and "Not saved" in page.inner_text("#bar .saved")
    review(survey, "south/torn.png")
    press(page, "a")
    assert decided(survey) == {"torn": (True, "accepted")}


def test_sequences_are_decided_at_once_and_labels_are_repeated_and_renamed(page, predict, review):
    for n in range(19):  # bursts of 10, 3, 3 and 3; the last is empty, and so is frame 9
        time = f"2024:05:01 1{max(n - 7, 0) // 3}:00:{n:02}"
        boxes = [(16 + 2 * n, 8, 24 + 2 * n, 40)] * (n != 9 and n < 16)
        photo(Path(f"cards/{n:02}.jpg"), *boxes, exif=exif(time), seed=n)
    predict()
    review(OUT, "00.jpg")
    assert page.locator("#frames button").count() == 10
    page.keyboard.type("lPeccary")
    press(page, "Shift+Enter")
    assert page.inner_text("#title") == "09.jpg" and len(decided(OUT)) == 9
    press(page, "e", "Shift+R", "Shift+A", "Shift+E")
    assert "last photo" in page.inner_text("#bar .saved")
    review(OUT, "13.jpg")
    page.keyboard.type("lPECCARY\n")
    settle(page)
    wanted = (
        ["accepted Peccary"] * 9 + [""] + ["accepted Peccary"] * 4 + ["accepted"] * 2 + [""] * 3
    )
    assert list(decided(OUT).values()) == [(True, one) if one else (True,) for one in wanted]
    session = review(OUT)
    page.fill("#new-label", "Pecari tajacu")
    press(page, "Enter")
    session.publish()
    assert [row["labels"] for row in rows(OUT / "photos.csv")].count("Pecari tajacu") == 13


def test_a_guessed_outline_is_said_to_be_one(page, survey, review):
    session = review(survey, "south/empty.png")
    draw(page, 10, 33, 30, 39)
    settle(page)
    assert "only an ellipse" in said(page)
    page.reload()
    page.wait_for_selector("#objects >> text=only its ellipse")
    session.publish()
    assert ("added", "TRUE") in columns(survey / "instances.csv", "review", "guessed")
