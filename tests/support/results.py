import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, ModelInfo, Prediction

RANKS = ("hardest", "median", "easiest")
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, BROWSERS)), None)
    if found is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=found, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A tab of headless Chromium. An error in a script fails the test."""
    errors = []
    with browser.new_context(locale="en-GB", viewport={"width": 1200, "height": 800}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert not errors


@pytest.fixture(scope="session")
def about():
    trained = {"mask": ["CAMO", "COD10K"], "uncertainty": ["CAMO"]}
    trained |= {kind: ["my study"] for kind in ("fixation", "instances", "rank")}
    return ModelInfo("tiny", RANKS, trained, 0.5)


@pytest.fixture(scope="session")
def box():
    """A rectangular instance in a picture 60 wide and 40 high."""

    def make(x0, y0, x1, y1, score, probs=None):
        mask = np.zeros((40, 60), bool)
        mask[y0:y1, x0:x1] = True
        return Instance(rle.encode(mask), (x0, y0, x1, y1), score, probs)

    return make


@pytest.fixture(scope="session")
def outputs(box):
    """A hardest object that overlaps an easiest one, and a weak candidate apart from both."""
    mask = np.zeros((40, 60), np.float32)
    mask[5:20, 5:25] = 0.6
    fixation = np.zeros((40, 60), np.float32)
    fixation[:, 30:] = 1
    return Prediction(
        40,
        60,
        mask,
        fixation,
        np.full((40, 60), 0.2, np.float32),
        (box(5, 5, 25, 20, 0.9, (0.7, 0.2, 0.1)), box(20, 10, 40, 30, 0.6, (0.0, 0.25, 0.75))),
        (box(45, 25, 55, 35, 0.1, (0.2, 0.6, 0.2)),),
        RANKS,
    )


@pytest.fixture(scope="session")
def photo():
    return np.full((40, 60, 3), (90, 120, 60), np.uint8)


@pytest.fixture
def survey(tmp_path, about, outputs, box):
    """The prediction folder of two sites. The five photos of north/ have the same stump."""
    stump = box(40, 2, 58, 20, 0.55, (0.1, 0.1, 0.8))
    moth = replace(outputs.instances[0], search_time_s=4.2, search_time_interval_s=(2.0, 8.0))
    # Its likeliest rank is the easiest, though its expected rank is below the median one's.
    torn = replace(box(5, 5, 25, 20, 0.8, (0.45, 0.0, 0.55)), search_time_s=6.0)
    median = box(5, 5, 25, 20, 0.7, (0.0, 0.6, 0.4))
    photos = {f"north/{n}": ((stump,), (), n / 100) for n in range(1, 5)} | {
        "north/5": ((median, stump), (), 0.05),
        "south/empty": ((), (), 0.3),
        "south/faint": ((), (box(5, 5, 25, 20, 0.3, (0.6, 0.3, 0.1)),), 0.9),
        "south/moth": ((moth, outputs.instances[1]), outputs.candidates, 0.6),
        "south/torn": ((torn,), (), 0.2),
    }
    writer, entries = PredictionWriter(tmp_path / "out", about), []
    for number, (name, (found, weak, doubt)) in enumerate(photos.items(), 1):
        path = tmp_path / "photos" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tile(np.arange(number, number + 60, dtype=np.uint8), (40, 1))).save(path)
        own = replace(outputs, instances=found, candidates=weak, doubt=doubt)
        facts = {"taken_at": f"2024-05-0{number} 12:00:00", "latitude": 51.2345, "longitude": 7.891}
        facts["time_source"] = "file" if name == "south/torn" else "exif"
        entries.append(writer.add(name, number, path, own, **facts))
    writer.finish(
        entries, [(tmp_path / "photos/south/cut.jpg", f"{tmp_path}/photos/south/cut.jpg is cut")]
    )
    return writer.root
