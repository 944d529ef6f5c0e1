"""The quick ways to write a large mask or map, against the plain ones."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from camrank_d2.media.png import encode_png
from camrank_d2.structures import rle


@pytest.mark.parametrize("seed", range(40))
def test_an_enlarged_mask_is_the_resized_map_cut_at_a_half(seed):
    random = np.random.default_rng(seed)
    small = random.random(random.integers(1, 12, 2), np.float32) * random.choice([0.4, 0.6, 1, 9])
    size = random.integers(1, 90, 2).tolist()
    at = [(np.arange(n) + 0.5) * m / n - 0.5 for n, m in zip(size, small.shape, strict=True)]
    large = ndimage.map_coordinates(small, np.meshgrid(*at, indexing="ij"), order=1, mode="nearest")
    assert rle.encode_enlarged(small.astype(np.float32), *size) == rle.encode(large > 0.5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (1100, 2000)])
def test_a_png_holds_its_values(shape):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.open(BytesIO(encode_png(values))).verify()
    np.testing.assert_array_equal(Image.open(BytesIO(encode_png(values))), values)
    coloured = Image.open(BytesIO(encode_png(values % 2, bytes([0, 0, 0, 9, 8, 7]))))
    np.testing.assert_array_equal(coloured.convert("RGB"), values[..., None] % 2 * [9, 8, 7])
