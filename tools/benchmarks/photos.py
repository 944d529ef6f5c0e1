"""Processor time and peak memory of `read_photo`, on generated pictures or on the files given.

python tools/benchmarks/photos.py [PHOTO...]
"""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from camrank_d2.media.images import image_size, read_photo

AT_LEAST = 768


def generate(folder: Path) -> list[Path]:
    """A grainy 12-megapixel JPEG, and a smooth 200-megapixel picture in several formats."""
    rng = np.random.default_rng(0)
    coarse = rng.integers(0, 230, (30, 40, 3), np.uint8)
    small = cv2.resize(coarse, (4000, 3000)) + rng.integers(0, 24, (3000, 4000, 1), np.uint8)
    Image.fromarray(small).save(folder / "12.jpg", quality=92)
    large = cv2.resize(coarse, (16320, 12240))
    for name in ("200.jpg", "200.png", "200.webp"):
        cv2.imwrite(str(folder / name), large, [cv2.IMWRITE_WEBP_QUALITY, 50] * ("webp" in name))
    cv2.imwrite(
        str(folder / "200-16-bit.tif"), large * np.uint16(257), [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )
    return sorted(folder.iterdir())


def measure(path: Path) -> tuple[float, float]:
    """Seconds, the best of up to five, and the process's peak in GB (Linux)."""
    cv2.setNumThreads(0)
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.process_time()
        read_photo(path, AT_LEAST)
        times.append(time.process_time() - start)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return min(times), int(peak) * 1024 / 1e9


def apart(work: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for path in [Path(name) for name in sys.argv[1:]] or apart(generate, Path(folder)):
            height, width = image_size(path)
            seconds, peak = apart(measure, path)
            about = f"{path.name}, {width}x{height}, {path.stat().st_size / 1e6:.1f} MB"
            print(f"{about}: {seconds:.3f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
