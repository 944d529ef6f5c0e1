import re
from dataclasses import replace
from io import BytesIO

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from camrank_d2.results.previews import outline, pictures
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, Prediction


def filled(path, shape):
    """An SVG path of moves and relative lines, filled by the even-odd rule."""
    canvas = np.zeros(shape, np.uint8)
    rings = [re.findall(r"-?\d+", ring) for ring in path.split("z")[:-1]]
    rings = [np.array(ring, np.int32).reshape(-1, 2).cumsum(0, np.int32) for ring in rings]
    return cv2.fillPoly(canvas, rings, 1) > 0


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 900), st.integers(0, 600), st.integers(80, 400), st.integers(80, 400))
def test_an_outline_follows_its_mask_and_keeps_holes(x, y, across, down):
    rows, columns = np.ogrid[:600, :900]
    distance = np.hypot((columns - x) / across, (rows - y) / down)
    ring = (distance < 1) & (distance > 0.4)
    traced = filled(outline(Instance(rle.encode(ring), (0, 0, 1, 1), 1)), ring.shape)
    assert (traced & ring).sum() / (traced | ring).sum() > 0.93


def test_layers_and_outlines_are_apart_from_the_photo(photo, outputs):
    files, shown = pictures(photo, outputs)
    preview = np.asarray(Image.open(BytesIO(files["preview", ".jpg"])))
    assert np.abs(preview.astype(int) - photo).max() <= 2
    assert shown["layers"] == ["fixation", "uncertainty"]
    layers = np.asarray(Image.open(BytesIO(files["layers", ".png"])).convert("RGBA"))
    assert layers[0, 0, 3] == 0 and layers[0, 59].tolist() == [253, 231, 37, 216]
    assert 115 < layers[0, 60, 3] < 145  # 0.2 is half clear
    corners = [np.argwhere(filled(path, (40, 60)))[[0, -1]] for path in shown["outlines"]]
    assert np.array(corners).tolist() == [
        [[5, 5], [20, 25]],
        [[10, 20], [30, 40]],
        [[25, 45], [35, 55]],
    ]
    assert shown["mask"] == shown["outlines"][0]


def test_an_empty_photo_is_small_however_busy_and_a_found_or_doubtful_one_is_sharp(outputs):
    rng = np.random.default_rng(0)
    busy = rng.integers(0, 256, (750, 1000, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    blotches = cv2.resize(rng.random((24, 32), np.float32), (400, 300))
    empty = Prediction(3000, 4000, blotches / 3, blotches, blotches, instances=())
    assert sum(map(len, pictures(busy, empty)[0].values())) < 80_000
    for why in (
        {"instances": outputs.instances},
        {"candidates": outputs.candidates},
        {"doubt": 0.4},
    ):
        files, _ = pictures(busy, replace(empty, **why))
        assert Image.open(BytesIO(files["preview", ".jpg"])).size == (2048, 1536)
