"""How long the report of a large survey takes to write, and to open in Chromium.

    python tools/benchmarks/report.py --photos 50000

The folder is synthetic: one photo in five has an object, and one in two a weak candidate.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from camrank_d2.results.report import write_report
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, ModelInfo, Prediction
from camrank_d2.structures.ranks import rank_names

HEIGHT, WIDTH, KINDS, SITES = 1500, 2000, 10, 20


def animal(rng: np.random.Generator, score: float) -> Instance:
    """A ragged shape about 300 pixels across."""
    angles = np.linspace(0, 2 * np.pi, 60)
    corners = (
        rng.uniform(300, 1200, 2)
        + rng.uniform(100, 160, (60, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    )
    mask = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), [corners.astype(np.int32)], (1,))
    box = (*corners.min(0), *corners.max(0))
    return Instance(rle.encode(mask), box, score, (0.2, 0.5, 0.3), 3.0, (1.5, 6.0))


def write_folder(root: Path, count: int) -> None:
    """The photos share a few previews, which spares the disk."""
    rng, ranks = np.random.default_rng(0), rank_names(3)
    writer = PredictionWriter(root, ModelInfo("synthetic", ranks, {"instances": []}, 0.5))
    kinds = []
    for kind in range(KINDS):
        photo = cv2.resize(rng.integers(0, 256, (150, 200, 3), np.uint8), (WIDTH, HEIGHT))
        found = (animal(rng, 0.8),) if kind % 5 == 0 else ()
        weak = (animal(rng, 0.2),) if kind % 2 == 0 else ()
        outputs = Prediction(HEIGHT, WIDTH, instances=found, candidates=weak, rank_names=ranks)
        kinds.append(writer.add(str(kind), kind, None, outputs, photo, maps="none"))
    entries = [
        replace(
            kinds[n % KINDS],
            image_id=n,
            source=str(root / f"site {n * SITES // count:02d}" / f"IMG_{n:06d}.JPG"),
            fingerprint=str(n),
            doubt=rng.random(),
            taken_at=f"2024-05-{n % 28 + 1:02d} 12:00:00",
            scene=None,
        )
        for n in range(count)
    ]
    writer.publish(entries, [], root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=50_000)
    count = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_folder(Path(folder), count)
        start = time.process_time()
        report = write_report(Path(folder))
        took, size = time.process_time() - start, report.stat().st_size
        print(
            f"written in {took:.1f} CPU s, {1000 * took / count:.3f} ms each, {size / 1e6:.1f} MB"
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(3):
            with browser.new_page() as page:
                meter = page.context.new_cdp_session(page)
                meter.send("Performance.enable", {"timeDomain": "threadTicks"})
                page.goto(report.as_uri())
                page.wait_for_selector("#cards article")
                clock = page.evaluate("performance.now()") / 1000
                used = {
                    m["name"]: m["value"] for m in meter.send("Performance.getMetrics")["metrics"]
                }
                times.append((clock, used["ProcessTime"]))
        clock, cpu = (median(column) for column in zip(*times, strict=True))
        print(f"opened in {clock:.2f} s by the clock, and {cpu:.2f} CPU s of its tab (median of 3)")


if __name__ == "__main__":
    main()
