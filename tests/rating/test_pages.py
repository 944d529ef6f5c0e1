"""The pages of `rate` and `compare`, in headless Chromium."""

from io import BytesIO
from types import SimpleNamespace

import numpy as np
from PIL import Image

from camrank_d2.rating.comparison_report import Study, write_comparison
from camrank_d2.rating.placement import Sizing
from camrank_d2.rating.report import RatedPhoto, write_ratings
from camrank_d2.rating.statistics import compare_times
from camrank_d2.structures.prediction import ModelInfo
from camrank_d2.structures.rating import GIVEAWAYS, Giveaway, Rating

ABOUT = ModelInfo("m", ("hard", "easy"), {"search_time": ["a study"]}, 0.5)


def shot(element):
    element.scroll_into_view_if_needed()
    element.evaluate("image => image.decode()")
    return np.asarray(Image.open(BytesIO(element.screenshot())).convert("RGB")).astype(int)


def test_rate_shows_which_target_is_which_and_which_can_be_told_apart(page, tmp_path, box, photo):
    ratings = []
    for x, seconds in ((3, 1.0), (24, 5.0), (45, 4.5)):
        found = box(x, 15, x + 10, 25, 0.5, (0.5, 0.5))
        timed = vars(found) | {"search_time_s": seconds}
        timed["search_time_interval_s"] = seconds / 1.3, seconds * 1.3
        parts = Giveaway(dict.fromkeys(GIVEAWAYS, 0.0), found.box, np.zeros((4, 4), np.float32))
        ratings.append(Rating(**timed, found=True, giveaway=parts))
    targets = [SimpleNamespace(name="", box=None)] * 3
    given = SimpleNamespace(file_name="a.png", photo=tmp_path / "a.png", targets=targets)
    write_ratings(tmp_path, [RatedPhoto(given, photo, ratings)], ABOUT, [2], 3, [])
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text(".verdict") == (
        "a.png, target 2 takes longest, but cannot be told apart from a.png, target 3."
    )
    assert page.locator(".alike").all_inner_texts()[1:] == [
        "Cannot be told apart from a.png, target 2.",
        "Can be told apart from every other target here.",
    ]
    for place, third in zip(page.locator(".place").all(), (1, 2, 0), strict=True):
        pixels = shot(place)
        columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 120)[1]
        assert int(3 * columns.mean() / pixels.shape[1]) == third


def test_compare_agrees_with_its_rule_and_pictures_its_one_ground(page, tmp_path, photo):
    Image.fromarray(photo).save(ground := tmp_path / "moss.png")
    times = np.linspace(1, 2, 5) * np.array([1.0996, 1])[:, None, None]
    study = Study(["a", "b"], ["moss"], ["data:,"] * 2, Sizing(0.1, None), 5, 0, [ground])
    write_comparison(tmp_path, study, compare_times(times), ABOUT, [2], [0.8, 1.2])
    page.goto((tmp_path / "report.html").as_uri())
    text = " ".join(page.inner_text("main").split())
    assert "1.0996 to 1.0996 cannot be told apart: the ratio is under 1.1" in text
    assert "on this one ground" in page.inner_text(".verdict") and "such grounds" not in text
    assert np.abs(shot(page.locator("th .ground"))[40, 40] - photo[0, 0]).max() <= 3
