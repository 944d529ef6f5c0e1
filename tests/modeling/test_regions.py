"""Regions and filters on tensors, against SciPy and OpenCV."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from camrank_d2.modeling import filters
from camrank_d2.modeling.batching import best_first
from camrank_d2.modeling.regions import find_regions


def check(masks):
    tensor, values = torch.from_numpy(masks), np.random.default_rng(0).random(masks.shape)
    regions, labels = find_regions(tensor), np.zeros(masks.shape, int)
    image, row, column, region = regions.pixels(tensor)
    labels[image, row, column] = region
    in_one_image = np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)])
    expected, count = ndimage.label(masks, in_one_image)
    assert np.array_equal(labels, expected)
    images, boxes, sums = (x.numpy() for x in regions.table(torch.from_numpy(values)))
    found = [
        (n.start, x.start, y.start, x.stop, y.stop) for n, y, x in ndimage.find_objects(expected)
    ]
    assert np.c_[images, boxes][1 : count + 1].tolist() == [list(each) for each in found]
    assert not boxes[count + 1 :].any()
    assert sums[1 : count + 1] == pytest.approx(ndimage.sum(values, expected, range(1, count + 1)))


@given(st.integers(0, 999), st.floats(0, 1), st.integers(1, 40), st.integers(1, 40))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_regions_of_random_masks(seed, share, height, width):
    check(np.random.default_rng(seed).random((3, height, width)) < share)


def test_long_winding_regions_settle():
    y, x = np.indices((1024, 1024)) - 512
    spiral = np.sin(np.hypot(x, y) - np.arctan2(y, x)) > 0
    check(np.stack([spiral, np.random.default_rng(0).random(x.shape) < 0.41]))


def test_rows_are_ordered_within_their_groups():
    order, place = best_first(
        torch.tensor([0.1, 900, -5, 0.7, 3]), torch.tensor([2, 0, 0, 2, 0]), 4
    )
    assert order.tolist() == [1, 4, 2, 3, 0] and place.tolist() == [1, 0, 2, 0, 1]


def test_filters_agree_with_opencv():
    photo = np.random.default_rng(0).random((40, 50, 3), np.float32)
    tensor = torch.from_numpy(photo).permute(2, 0, 1)[None]
    smooth = cv2.GaussianBlur(photo, (0, 0), 1.5)
    for ours, theirs, tolerance in (
        (filters.rgb_to_lab(tensor), cv2.cvtColor(photo, cv2.COLOR_RGB2Lab), 0.6),
        (filters.blur(tensor, 1.5), smooth, 1e-5),
        (filters.variable_blur(tensor, torch.tensor([1.5])), smooth, 1e-4),
        (filters.gradients(tensor, 1.5)[0], cv2.Sobel(smooth, -1, 1, 0, scale=1 / 8), 1e-5),
    ):
        ours = ours[0].permute(1, 2, 0)
        np.testing.assert_allclose(ours[7:-7, 7:-7], theirs[7:-7, 7:-7], atol=tolerance)


def test_the_weighted_quantile_is_numpys():
    values = torch.randn(2, 5000, generator=torch.manual_seed(0))
    found = filters.quantile(values, (values > -1).float(), 0.2)
    assert found.tolist() == pytest.approx([np.quantile(v[v > -1], 0.2) for v in values], abs=0.005)
