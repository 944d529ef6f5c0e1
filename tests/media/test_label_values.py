import cv2
import numpy as np
import pytest
from support.drawn import blocks, paletted, photo, save

from camrank_d2.errors import CamrankError
from camrank_d2.media.images import read_grey, read_labels, read_mask

OBJECTS = blocks() > 0
BORDER = (cv2.dilate(blocks(), np.ones((5, 5), np.uint8)) > 0) & ~OBJECTS
COLOURS = [(0, 0, 0), (128, 0, 0), (0, 128, 0)] + [(9, 9, 99)] * 252
VOC = paletted(blocks(1, 2) + BORDER * np.uint8(255), [*COLOURS, (224, 224, 192)])
BORDERED = {
    "grey": blocks(1, 2) + BORDER * np.uint8(255),
    "grey as RGB": np.dstack([blocks(1, 2) + BORDER * np.uint8(255)] * 3),
    "16-bit": blocks(1, 2) + BORDER * np.uint16(65535),
    "255 in 16 bits": blocks(1, 2) + BORDER * np.uint16(255),
    "minus one": blocks(1, 2, np.int32) - BORDER,
    "floats": blocks(1, 2) + BORDER * np.float32(255),
    "VOC's palette": VOC,
    "VOC's colours": VOC.convert("RGB"),
    "another palette": paletted(np.asarray(VOC), [*COLOURS, (255, 255, 255)]),
}


@pytest.mark.parametrize("kind", BORDERED)
def test_an_ignored_border_is_background(tmp_path, kind):
    path = save(tmp_path / "a.tif", BORDERED[kind])
    assert np.array_equal(read_mask(path), OBJECTS)
    labels = read_labels(path, white=None)
    assert sorted(np.unique(labels[labels != 0], return_counts=True)[1]) == [256, 384]


def test_a_faint_edge_or_speck_does_not_make_white_a_border(tmp_path):
    mask = blocks() | cv2.dilate(blocks(2, 2), np.ones((3, 3), np.uint8))
    mask[0, 0] = 1
    assert np.array_equal(read_mask(save(tmp_path / "a.png", mask)), OBJECTS)


@pytest.mark.parametrize("picture", [photo(), photo() // 9, photo()[..., [0, 0, 0]], 0 * photo()])
def test_a_cut_out_gives_its_alpha(tmp_path, picture):
    for alpha in (blocks(), blocks(255, 0)):
        path = save(tmp_path / "a.png", np.dstack([picture, alpha]))
        assert np.array_equal(read_mask(path), alpha > 0)


def test_a_clear_margin_round_a_mask_is_not_a_cut_out(tmp_path):
    alpha = np.pad(np.full((44, 60), 255, np.uint8), 2)
    path = save(tmp_path / "a.png", np.dstack([blocks(), alpha]))
    assert np.array_equal(read_mask(path), OBJECTS)
    assert np.array_equal(read_labels(path), blocks())


def test_black_on_a_clear_layer_is_an_instance(tmp_path):
    labels = read_labels(save(tmp_path / "a.png", blocks((0, 0, 0, 255), (200, 0, 0, 255))))
    assert sorted(np.unique(labels, return_counts=True)[1]) == [256, 384, 48 * 64 - 640]


def test_many_flat_colours_are_all_objects(tmp_path):
    stripes = np.repeat(np.uint8([0, 40, 70, 100, 130, 160, 200, 255]), 8)
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[..., 0] = stripes
    assert read_mask(save(tmp_path / "a.png", picture)).sum() == 48 * 56


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    "left, right",
    [((1, 1, 1), (2, 2, 2)), ((0, 0, 1), (0, 0, 2)), ((65535, 0, 0), (0, 65535, 0))]
    + [((1, 1, 1, 65535), (300, 300, 300, 65535))],
)
def test_labels_in_16_bit_colour(tmp_path, suffix, left, right):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), blocks(left, right, np.uint16))
    labels = read_labels(path)
    assert sorted(np.unique(labels[labels != 0], return_counts=True)[1]) == [256, 384]
    assert np.array_equal(read_mask(path), OBJECTS)


def test_16_bit_colours_that_8_bits_would_merge_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), blocks((0, 0, 300), (0, 0, 301), np.uint16))
    with pytest.raises(CamrankError, match=r"a\.png.*save it in grey"):
        read_labels(tmp_path / "a.png")


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_an_8_bit_map_in_a_deep_file(tmp_path, dtype):
    assert np.array_equal(read_grey(save(tmp_path / "a.tif", blocks(9, 255, dtype))), blocks(9))


@pytest.mark.parametrize("picture", [photo(), photo()[..., 0], photo() * OBJECTS[..., None]])
def test_a_photo_is_no_mask(tmp_path, picture):
    with pytest.raises(CamrankError, match=r"a\.png looks like a photo"):
        read_mask(save(tmp_path / "a.png", picture))


@pytest.mark.parametrize(
    "prediction, accepted",
    [(blocks()[::2, ::2], True), (cv2.resize(blocks(), (40, 40)), True), (blocks().T, False)],
)
def test_a_map_on_its_side_is_not_stretched_and_scored(camrank, tmp_path, prediction, accepted):
    save(tmp_path / "GT/a.png", blocks())
    save(tmp_path / "ours/a.png", prediction)
    code, printed = camrank("score", "--pred", tmp_path / "ours", "--gt", tmp_path / "GT")
    assert (code == 0, "on its side" not in printed) == (accepted, accepted)
