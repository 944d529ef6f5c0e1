"""Whatever a COCO file or a label image holds, reading it ends in a result or a CamrankError."""

import copy
import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.drawn import blocks, coco, paletted, photo, save, square, write_coco

from camrank_d2.datasets.faults import header_faults
from camrank_d2.datasets.label_images import instances, read_regions
from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import load_dataset, save_dataset
from camrank_d2.media.images import read_grey, read_mask, read_photo, read_rgba
from camrank_d2.structures import rle

resource = pytest.importorskip("resource")

CASES = 1500
ODD = [None, True, -1, 0, 1, 7, 0.5, 10**5, 2**31, 2**63, 10**400, 1e308, float("nan"), "", " "]
ODD += ["1", "x", "²", "..", "C:\\", "a/" * 3000, "a" * 300, "\0", "\ud800", "%00?d=", "o" * 40]
ODD += [[], [[]], [None], [1, 2], [[1, 2], [3]], [2**63 - 1, 2**63 - 1, 3074], {}, {"counts": []}]
ODD += [square(0, 0, 10**5), [[0, 0, 64, 48, 0, 48] * 20_000], {"size": [48, 64], "counts": "é"}]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(min(len(value), 3)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def fuzz_coco(root, rng):
    clean = coco() | {"info": {}}
    clean["images"][0] |= {"fixation_points": [[1, 2]], "output_name": "x", "mask_file": None}
    clean["categories"][0]["rank"] = 2
    first = clean["annotations"][0]
    clean["annotations"] = [
        first | {"iscrowd": 0, "delay_ms": 5, "bbox": [1, 2, 3, 4]},
        first | {"segmentation": rle.encode(blocks() > 0)},
        first | {"segmentation": {"size": [48, 64], "counts": [72, 3000]}},
    ]
    path = write_coco(root, clean)
    for _ in range(CASES):
        content = copy.deepcopy(clean)
        for holder, key in rng.sample(list(places(content)), rng.randint(1, 2)):
            holder[key] = rng.choice(ODD)
            if isinstance(holder, dict) and rng.random() < 0.15:
                del holder[key]
        path.write_text(json.dumps(content))
        yield lambda: open_dataset(path, as_targets=rng.random() < 0.5)


def open_dataset(path, as_targets):
    dataset = load_dataset(path, as_targets=as_targets)
    if not [fault for sample in dataset.samples for fault in header_faults(sample)]:
        assert all(s.mask().shape == (48, 64) for s in dataset.samples if s.has_mask)
        save_dataset(dataset)
        assert len(load_dataset(path).samples) == len(dataset.samples)


def fuzz_images(root, rng):
    pictures = [blocks(), blocks(1, 255), blocks(1, 2, np.uint16), blocks() > 0, photo()]
    pictures += [paletted(blocks(1, 2), [(0, 0, 0), (9, 0, 0), (0, 9, 0)])]
    pictures += [np.dstack([photo(), blocks()]), np.dstack([blocks(9, 0), blocks()])]
    files = [save(root / f"{n}.{s}", p) for n, p in enumerate(pictures) for s in ("png", "tif")]
    files += [save(root / f"a.{suffix}", blocks()) for suffix in ("jpg", "bmp", "gif", "webp")]
    files += [save(root / "f.tif", blocks(1, 0.5, np.float32))]
    files += [save(root / "i.tif", blocks(-1, 2**30, np.int32))]
    files += [save(root / "turned.jpg", photo(), orientation=6, progressive=True)]
    sound = [file.read_bytes() for file in files]
    sound += [
        cv2.imencode(s, blocks((1, 1, 1), (0, 9, 999), np.uint16))[1] for s in (".png", ".tif")
    ]
    readers = [read_mask, read_grey, read_photo, read_rgba]
    readers += [lambda path: instances(read_regions(path, None), path)]
    path = root / "label.png"
    for _ in range(CASES):
        data = bytearray(rng.choice(sound))
        for _ in range(rng.randint(0, 3)):
            data[rng.randrange(rng.choice([min(200, len(data)), len(data)]))] = rng.randrange(256)
        path.write_bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)
        yield lambda: rng.choice(readers)(path)


def run_capped(fuzz, root, seed):
    """In a process of its own, which the system stops at 60 s of CPU time or 3 GB more memory."""
    cv2.setNumThreads(0)
    if Path("/proc/self/statm").exists():
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + 3 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    refused = 0
    for case in fuzz(root, random.Random(seed)):
        try:
            case()
        except CamrankError:
            refused += 1
    return refused


@pytest.mark.parametrize("fuzz", [fuzz_coco, fuzz_images])
def test_any_input_ends_in_a_result_or_our_error(tmp_path, fuzz):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        refused = pool.submit(run_capped, fuzz, tmp_path, 0).result()
    assert 0.1 < refused / CASES < 0.9
