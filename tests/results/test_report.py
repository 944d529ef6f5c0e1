"""The report, driven in headless Chromium."""

import csv
import re
import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from camrank_d2.io.entries import Omitted
from camrank_d2.results.report import write_report
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures.prediction import ModelInfo, Prediction

MARKUP = '=<b id=bold>&amp; "#1?" 50%41 é<!--<script>'
STORED = Path(__file__).parents[1] / "stored/0.1.0/predictions"


def texts(page, selector):
    return page.locator(f"{selector} >> visible=true").all_inner_texts()


def stems(page):
    return [Path(name).stem for name in texts(page, "#cards h3")]


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def colour_at(page, x, y):
    """On the screen, at a share of the large photo's width and height."""
    page.eval_on_selector_all("#stage image", "all => Promise.all(all.map(each => each.decode()))")
    shot = Image.open(BytesIO(page.locator("#stage > svg").screenshot())).convert("RGB")
    return np.array(shot.getpixel((int(x * shot.width), int(y * shot.height))))


def test_filters_count_and_follow_the_slider(page, survey):
    page.goto(write_report(survey).as_uri())
    assert texts(page, "#statuses button") == [
        *("All 10", "Found 7", "Empty 2", "Recurring 5", "Failed 1")
    ]
    assert [row.split() for row in texts(page, "#folders tr")[1:]] == [
        ["north", "5", "5", "0", "0"],
        ["south", "5", "2", "2", "1"],
        ["All", "folders", "10", "7", "2", "1"],
    ]
    page.click("#statuses [value=failed]")
    assert texts(page, "#cards .failed") == ["failed: south/cut.jpg is cut"]
    page.click("#statuses [value=empty]")
    assert stems(page) == ["faint", "empty"]
    page.fill("#threshold", "0.3")
    assert stems(page) == ["empty"]
    page.fill("#threshold", "0.75")
    page.click("#folders >> text=south")
    page.click("#statuses [value=found]")
    assert texts(page, "#statuses button")[:3] == ["All 5", "Found 2", "Empty 2"]
    wanted = ("path", "objects", "top_score", "longest_search_time_s", "taken_at")
    assert [[row[key] for key in wanted] for row in downloaded(page)] == [
        ["south/moth.png", "1", "0.9", "4.2", "2024-05-08 12:00:00"],
        ["south/torn.png", "1", "0.8", "6", "2024-05-09 12:00:00"],
    ]


def test_a_files_own_time_is_not_shown_as_when_it_was_taken(page, survey):
    page.goto(write_report(survey).as_uri())
    cards = " ".join(page.inner_text("#cards").split())
    assert "taken 2024-05-08" in cards and "file saved 2024-05-09" in cards


def test_the_download_agrees_with_the_folders_table(page, survey):
    page.goto(write_report(survey).as_uri())
    with (survey / "photos.csv").open(encoding="utf-8-sig") as file:
        theirs = {row["path"]: row for row in csv.DictReader(file)}
    for row in downloaded(page):
        other = theirs.pop(row["path"])
        for key in ("file_name", "status", "objects", "taken_at"):
            assert row[key] == other[key]
        for key in ("top_score", "doubt"):
            assert float(row[key] or -1) == float(other[key] or -1)
    assert not theirs


def test_orders_and_scores(page, survey):
    scores = {"south/moth": {"S": 0.9}, "south/torn": {"S": np.float32(0.5)}}
    scores["north/1"] = {"S": float("nan")}
    summary = {"images": 3, "r_MAE": 0.1667, "r_MAE_background": 0.47}
    page.goto(write_report(survey, scores, summary).as_uri())
    assert texts(page, "#summary strong") == ["0.167"]
    assert "Predicting nothing: 0.470" in page.inner_text("#summary")
    assert stems(page)[:2] == ["torn", "moth"]
    for label, first in {
        "Most doubtful first": ["faint", "moth", "empty", "torn"],
        "Highest score first": ["moth", "torn", "5"],
        "Longest search time first": ["torn", "moth"],
        "Hardest to spot first": ["moth", "5", "torn", "1"],
        "Newest first": ["torn", "moth", "faint"],
        "By file name": ["1", "2", "3", "4", "5", "cut"],
    }.items():
        page.select_option("#order", label=label)
        assert stems(page)[: len(first)] == first, label


def test_a_moved_folder_is_seen_closely_by_keyboard_on_a_narrow_screen(page, survey, tmp_path):
    assert not re.search(r'(src|href)="http', write_report(survey).read_text(encoding="utf-8"))
    shutil.rmtree(tmp_path / "photos")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((survey.rename(tmp_path / "moved #2") / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("#cards a").first.press("Enter")
    page.wait_for_selector("#viewer[open]")
    page.keyboard.press("ArrowRight")
    page.reload()  # the address is a link to the photo
    assert page.inner_text("#title") == "south/moth.png"
    assert "search time 4.2 s (2.0 to 8.0)" in texts(page, "#objects li")[0]
    edge = (0.25, 5 / 40)  # of the hardest object
    assert np.ptp(colour_at(page, *edge)) > 60
    page.keyboard.press("o")
    assert np.abs(colour_at(page, *edge) - (8 + 15)).max() <= 3
    page.check("#viewer [value=fixation]")
    assert colour_at(page, 0.75, 0.5)[0] > 200 and np.ptp(colour_at(page, 0.25, 0.5)) == 0
    page.click("#objects .crop")
    assert page.locator("#stage > svg").bounding_box()["width"] > 600
    page.keyboard.press("Escape")
    page.wait_for_selector("#cards a:focus >> text=moth")


def test_names_stay_text_in_the_page_and_the_download(page, tmp_path, outputs, photo):
    writer = PredictionWriter(tmp_path, ModelInfo(MARKUP, (), {"mask": [MARKUP]}, 0.5))
    entry = writer.add(
        MARKUP, 1, tmp_path / f"{MARKUP}.jpg", Prediction(40, 60, outputs.mask), photo
    )
    writer.finish([entry], [(tmp_path / f"{MARKUP}.png", f"</script>{MARKUP}")])
    page.goto(write_report(tmp_path).as_uri())
    assert texts(page, "#cards h3") == [f"{MARKUP}.jpg", f"{MARKUP}.png"]
    assert texts(page, ".layers label") == [" Mask"]
    assert [(row["path"], row["status"]) for row in downloaded(page)] == [
        (f"'{MARKUP}.jpg", "found"),
        (f"'{MARKUP}.png", "failed"),
    ]
    page.click("#cards a")
    assert np.abs(colour_at(page, 0.8, 0.8) - photo[0, 0]).max() <= 3
    assert page.locator("#stage .mask").count() == 1 and not page.locator("#bold").count()


def test_a_thousand_photos_are_paged_and_searched(page, tmp_path, about, outputs, photo):
    writer = PredictionWriter(tmp_path, about)
    entry = writer.add("0", 0, None, outputs, photo=photo)
    writer.finish(
        replace(entry, name=f"{n}", image_id=n, file_name=f"IMG_{n}", doubt=n / 1000, scene=None)
        for n in range(1000)
    )
    page.goto(write_report(tmp_path).as_uri())
    first = stems(page)
    page.click("#next")
    assert first + stems(page) == [f"IMG_{n}" for n in range(999, 999 - 96, -1)]
    page.fill("#search", " img_23")
    assert stems(page) == [f"IMG_{n}" for n in (*range(239, 229, -1), 23)]
    assert [row["file_name"] for row in downloaded(page)] == stems(page)


def written(root, about, photo, results, omitted=()):
    writer = PredictionWriter(root / "out", about)
    entries = [
        writer.add(str(number), number, root / path, outputs, photo)
        for number, (path, outputs) in enumerate(results.items())
    ]
    writer.publish(entries, list(omitted), root)
    return write_report(writer.root).as_uri()


def test_the_page_holds_neither_places_nor_full_paths(page, survey, tmp_path):
    page.goto(write_report(survey).as_uri())
    text = (survey / "report.html").read_text(encoding="utf-8") + str(downloaded(page))
    for secret in ("51.23", "7.891", tmp_path.name):
        assert secret not in text and secret in (survey / "photos.csv").read_text()


def test_inputs_on_two_disks_are_shown_without_their_full_paths(
    page, tmp_path, about, outputs, photo
):
    writer = PredictionWriter(tmp_path, about)
    paths = ("/home/ann/photos/a/1.jpg", "/home/ann/photos/b/2.jpg", "/media/ann/card/3.jpg")
    entries = [writer.add(str(n), n, Path(p), outputs, photo) for n, p in enumerate(paths)]
    writer.finish(entries, [("/media/ann/card/4.jpg", "/home/ann/my out/4.png is in the way")])
    page.goto(write_report(tmp_path).as_uri())
    assert texts(page, "#cards h3") == [
        "photos/a/1.jpg",
        "photos/b/2.jpg",
        "card/3.jpg",
        "card/4.jpg",
    ]
    assert "/ann/" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_doubtful_empty_photo_is_sharp_and_shows_its_candidates(page, tmp_path, about, box):
    stripes = np.dstack([np.indices((1200, 1800))[1] // 2 % 2 * 255] * 3).astype(np.uint8)
    doubtful = Prediction(40, 60, instances=(), candidates=(box(5, 5, 25, 20, 0.3),), doubt=0.6)
    page.goto(written(tmp_path, about, stripes, {"a.jpg": doubtful}))
    assert page.locator("#cards .object.weak").count() == 1 and "empty" in page.inner_text("#cards")
    page.click("#cards a")
    page.click("#objects .crop")
    assert page.locator("#stage .object.weak").count() == 1
    colour_at(page, 0, 0)
    shot = np.asarray(Image.open(BytesIO(page.locator("#stage").screenshot())).convert("L"))
    assert np.ptp(shot[340:360, 400:440]) > 150


def test_the_slider_reaches_every_candidate_and_no_score_seems_to_cross_it(
    page, tmp_path, about, photo, box
):
    weak = tuple(box(7 * n, 5, 7 * n + 5, 20, 0.6995 - n / 20) for n in range(8))
    outputs = Prediction(40, 60, instances=(), candidates=weak)
    page.goto(written(tmp_path, replace(about, score_threshold=0.7), photo, {"a.jpg": outputs}))
    page.click("#cards a")
    assert texts(page, "#objects li")[0].split("\n")[-2:] == ["Below the threshold", "score 0.69"]
    page.keyboard.press("Escape")
    page.fill("#threshold", "0.2")
    assert downloaded(page)[0]["objects"] == "8"


def test_a_link_keeps_the_threshold_and_the_filters(page, survey):
    page.goto(write_report(survey).as_uri())
    page.fill("#threshold", "0.25")
    page.click("#folders >> text=south")
    page.click("#statuses [value=found]")
    page.select_option("#order", label="By file name")
    page.fill("#search", "t")
    other = page.context.new_page()
    other.goto(page.url)
    assert stems(other) == stems(page) == ["faint", "moth", "torn"]
    page.click("#cards a")
    other.goto("about:blank")
    other.goto(
        page.get_attribute("text=link to this photo", "href").replace(
            "#", page.url.split("#")[0] + "#"
        )
    )
    assert other.inner_text("#position") == "1 of 3" and texts(other, "#facts .chip") == ["found"]


def test_a_folder_includes_its_subfolders_and_a_text_file_is_no_photo(
    page, tmp_path, about, outputs, photo
):
    paths = ("east/1.jpg", "east/may/2.jpg", "eastern/3.jpg", "west/a/4.jpg", "west/b/5.jpg")
    notes = Omitted(str(tmp_path / "east/notes.txt"), "notes.txt", "skipped", "not a photo")
    page.goto(written(tmp_path, about, photo, dict.fromkeys(paths, outputs), [notes]))
    assert page.inner_text("#total") == "5 photos"
    assert texts(page, "#statuses button") == ["All 5", "Found 5", "Empty 0", "Skipped 1"]
    counts = dict(row.split()[:2] for row in texts(page, "#folders tbody tr"))
    assert (counts["east"], counts["east/may"], counts["west"]) == ("2", "1", "2")
    for folder, wanted in (("east", ["1", "2"]), ("west", ["4", "5"])):
        page.click(f"#folders >> text='{folder}'")
        assert stems(page) == wanted


def test_a_folder_of_format_1_shows_the_photo_without_its_old_outlines(page, tmp_path):
    root = shutil.copytree(STORED, tmp_path / "old")
    page.goto(write_report(root).as_uri())
    assert stems(page) == ["scene_0003", "scene_0002", "scene_0001", "scene_0000"]
    page.click("text=scene_0001")
    page.wait_for_selector("#stage .object")
    assert page.locator("#stage .object").count() == 2
    page.keyboard.press("o")
    strip = np.asarray(Image.open(root / "preview/scene_0001.jpg"))
    assert np.abs(colour_at(page, 0.5, 0.5) - strip[192, 192]).max() < 12
    page.check("#viewer [value=uncertainty]")
    assert np.abs(colour_at(page, 0.5, 0.5) - strip[192, 3 * 384 + 192]).max() < 12


def test_doubt_follows_the_slider_and_says_why(page, tmp_path, about, outputs, box, photo):
    strong, weak, faint = (
        replace(box(x, 5, x + 9, 20, score, (1.0, 0.0, 0.0)), risks=risks)
        for x, score, risks in ((5, 0.9, (0.1, 0.95)), (20, 0.3, (0.8, 0.4)), (40, 0.06, (1, 0.1)))
    )
    result = replace(outputs, instances=(strong,), candidates=(weak, faint), doubt=0.6112)
    writer = PredictionWriter(tmp_path, about)
    writer.finish(
        [writer.add("a", 1, None, replace(result, unseen_risk=0.2, at_limit=True), photo)]
    )
    page.goto(write_report(tmp_path).as_uri())
    assert downloaded(page)[0]["doubt"] == "0.6112"  # 1 - 0.9 x 0.6 x 0.9 x 0.8
    assert texts(page, "#cards .reason") == ["a weak candidate may be an animal"]
    assert page.locator("#cards .object").count() == 2
    assert page.locator("#cards .object.weak").count() == 1
    page.fill("#threshold", "0.2")
    assert downloaded(page)[0]["doubt"] == "0.8704"  # 1 - 0.9 x 0.2 x 0.9 x 0.8
    assert texts(page, "#cards .reason") == ["an outline may be wrong"]
    assert "at the limit of objects" in page.inner_text("#cards")
    assert "may hold more animals" in (tmp_path / "photos.csv").read_text(encoding="utf-8")
