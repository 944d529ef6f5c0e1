"""The report, driven in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from camrank_d2.io.predictions import PredictionWriter
from camrank_d2.prediction import ModelInfo, Prediction
from camrank_d2.report.html import write_report

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --virtual-time-budget=9000 --dump-dom"""
DRIVER = """<script>(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent.trim());
  const names = () => texts("article h3");
  const choose = (label) => {
    all("option").find((option) => option.text === label).selected = true;
    all("select")[0].dispatchEvent(new Event("change"));
    return names();
  };
  const width = (src) => new Promise((done) => {
    Object.assign(new Image(), {onload() { done(this.width) }, onerror() { done(0) }, src});
  });
  const result = await (async () => { STEPS })().catch(String);
  document.body.dataset.result = JSON.stringify(result);
})()</script>"""
MARKUP = '<b id=bold>&amp; "#1?" 50%41 é<!--</script>'


def visit(root, steps):
    """Run JavaScript `steps` in the report, and give back what they return."""
    page = root / "driven.html"
    page.write_bytes((root / "report.html").read_bytes() + DRIVER.replace("STEPS", steps).encode())
    command = [BROWSER, *FLAGS.split(), f"--user-data-dir={root / 'profile'}", page.as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    return json.loads(html.unescape(re.search(r'data-result="(.*?)"', dom)[1]))


def test_orders_legend_and_sources(tmp_path, about, outputs, photo, box):
    writer = PredictionWriter(tmp_path, about)
    entries = []
    for name, doubt, instances in (
        ("p10", 0.1, outputs.instances),
        ("p2", 0.3, ()),
        ("p3", 0.2, (box(0, 0, 9, 9, 0.7, (0.1, 0.8, 0.1)),)),
    ):
        own = replace(outputs, uncertainty=np.full((40, 60), doubt), instances=instances)
        entries.append(writer.add(name, len(entries), None, own, photo=photo))
    writer.finish(entries)
    scores = {
        "p10": {"S": 0.9, "r_MAE": 0.4},
        "p2": {"S": float("nan"), "r_MAE": 0.0},
        "p3": {"S": np.float32(0.5), "r_MAE": 0.1},
    }
    write_report(tmp_path, scores, {"images": 3, "r_MAE": 0.1667, "r_MAE_background": 0.47})
    page = visit(
        tmp_path,
        """return {
          opening: names(), chips: texts(".chip"), legend: texts("#legend span"),
          sources: texts("#sources dd"), summary: texts("#summary strong, #summary dd small"),
          orders: Object.fromEntries(texts("option").map((label) => [label, choose(label)])),
        }""",
    )
    assert page["orders"] == {
        "Worst S first": ["p3", "p10", "p2"],
        "Worst r_MAE first": ["p10", "p3", "p2"],
        "Least certain first": ["p2", "p3", "p10"],
        "Hardest to spot first": ["p10", "p3", "p2"],
        "By file name": ["p2", "p3", "p10"],
    }
    assert page["opening"] == ["p3", "p10", "p2"]
    assert page["chips"] == ["median 0.70", "hardest 0.90", "easiest 0.60"]
    assert page["legend"][:4] == ["hardest", "median", "easiest", "mask"]
    assert page["sources"][:3] == ["Taught by CAMO, COD10K", *["Taught by my study"] * 2]
    assert page["summary"] == ["0.167", "rank map: mean error", "predicting nothing: 0.470"]


def test_a_moved_folder_shows_its_pictures_and_names_stay_text(tmp_path, outputs, photo):
    writer = PredictionWriter(tmp_path / "a", ModelInfo(MARKUP, (), {"mask": [MARKUP]}, 0.5))
    mask_only = Prediction(40, 60, mask=outputs.mask)
    entry = writer.add(MARKUP, 1, Path(f"gone/{MARKUP}.jpg"), mask_only, photo=photo)
    writer.finish([entry], [(MARKUP, MARKUP)])
    assert not re.search("https?:|file:", write_report(writer.root).read_text(encoding="utf-8"))
    page = visit(
        writer.root.rename(tmp_path / "moved #2"),
        """all("article button")[1].click();
        return {
          names: names(), markup: all("#bold").length, failures: texts("#failures li"),
          sources: texts("#sources dd"), columns: texts("#legend b"), orders: texts("option"),
          pictures: await Promise.all(all("article img").map((image) => width(image.src))),
          linked: await Promise.all(all("dialog[open] a").map((link) => width(link.href))),
        }""",
    )
    assert page == {
        "names": [f"{MARKUP}.jpg"],
        "markup": 0,
        "failures": [f"{MARKUP}: {MARKUP}"],
        "sources": [f"Taught by {MARKUP}", *["Never trained, so not shown"] * 4],
        "columns": ["Photo", "Outline"],
        "orders": ["By file name"],
        "pictures": [2 * 384, 2 * 384],
        "linked": [60],
    }


def test_two_thousand_photos_are_paged_and_searched(tmp_path, about, outputs, photo):
    writer = PredictionWriter(tmp_path, about)
    entry = writer.add("0", 0, None, replace(outputs, instances=None), photo=photo)
    writer.finish(
        replace(entry, name=f"{n}", image_id=n, file_name=f"IMG_{n}", mean_uncertainty=n / 2000)
        for n in range(2000)
    )
    assert write_report(tmp_path).stat().st_size < 1e6
    first, second, found = visit(
        tmp_path,
        """const first = names();
        all("#next")[0].click();
        const second = names();
        all("#search")[0].value = " img_123";
        all("#search")[0].dispatchEvent(new Event("input"));
        return [first, second, names()]""",
    )
    assert first + second == [f"IMG_{n}" for n in range(1999, 1899, -1)]
    assert found == [f"IMG_{n}" for n in (*range(1239, 1229, -1), 123)]
