import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from support.drawn import blocks, paletted, photo, save

from camrank_d2.errors import CamrankError
from camrank_d2.media.images import (
    image_size,
    read_grey,
    read_labels,
    read_mask,
    read_photo,
    read_rgba,
    to_rgb,
)

RED, GREEN, BLUE, BLACK, WHITE = (128, 0, 0), (0, 128, 0), (0, 0, 192), (0, 0, 0), (255, 255, 255)

# How a camera stores an upright scene under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a.swapaxes(0, 1)[::-1, ::-1],
    8: lambda a: np.rot90(a, -1),
}


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_turns_photos_and_masks_alike(tmp_path, orientation, suffix):
    exact = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    turn = STORED[orientation]
    picture = save(tmp_path / f"p.{suffix}", turn(photo()), orientation, **exact)
    mask = save(tmp_path / f"m.{suffix}", turn(blocks()), orientation, **exact)
    assert image_size(picture) == image_size(mask) == (48, 64)
    assert difference(read_photo(picture), photo()) < 1
    assert np.array_equal(read_mask(mask), blocks() > 0)
    with Image.open(picture) as opened:
        assert difference(to_rgb(opened), photo()) < 1


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, suffix):
    grey = photo()[..., 0]
    path = save(tmp_path / f"deep.{suffix}", grey.astype(np.uint16) * 257)
    assert np.array_equal(read_photo(path), np.dstack([grey] * 3))
    assert np.array_equal(read_grey(path), grey)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_colour(tmp_path, suffix):
    path = tmp_path / f"deep.{suffix}"
    cv2.imwrite(str(path), photo()[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(read_photo(path), photo())


def test_a_map_in_floats_needs_a_known_scale(tmp_path):
    assert read_grey(save(tmp_path / "a.tif", np.float32([[0, 0.2, 1]]))).tolist() == [[0, 51, 255]]
    assert read_grey(save(tmp_path / "b.tif", np.float32([[0, 40, 200]]))).tolist() == [
        [0, 40, 200]
    ]
    with pytest.raises(CamrankError, match=r"c\.tif.*from -3 to 5, on an unknown scale"):
        read_grey(save(tmp_path / "c.tif", np.float32([[-3, 0, 5]])))


@pytest.mark.parametrize(
    "mode, name, options",
    [
        ("L", "a.png", {}),
        ("LA", "a.png", {}),
        ("P", "a.gif", {}),
        ("RGBA", "a.png", {}),
        ("CMYK", "a.jpg", {"quality": 100}),
        ("CMYK", "a.tif", {}),
        ("RGB", "a.jpg", {"format": "PNG"}),
        ("RGB", "crabe v1.2 é蟹.BMP", {}),
    ],
)
def test_every_mode_gives_the_same_rgb(tmp_path, mode, name, options):
    wanted = blocks(*[(c, c, c) if mode[0] == "L" else (c, 51, 0) for c in (102, 204)])
    path = save(tmp_path / name, Image.fromarray(wanted).convert(mode), **options)
    found = read_photo(path)
    assert found.dtype == np.uint8 and difference(found, wanted) < 0.5


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_what_is_transparent_is_white(tmp_path, name):
    path = save(tmp_path / name, np.uint8([[[9, 9, 9, 0], [9, 8, 7, 255]]]), lossless=True)
    assert read_rgba(path)[0, :, 3].tolist() == [0, 255]
    assert read_photo(path).tolist() == [[[255, 255, 255], [9, 8, 7]]]


MASKS = {
    "0/1": blocks(1, 1),
    "0/255": blocks(),
    "numbered": blocks(1, 2),
    "dim": blocks(100, 100),
    "1-bit": blocks() > 0,
    "16-bit": blocks(65535, 65535, np.uint16),
    "16-bit 0/255": blocks(dtype=np.uint16),
    "rgb": blocks(WHITE, WHITE),
    "rgb 0/1": blocks((1, 1, 1), (1, 1, 1)),
    "colours": blocks(RED, BLUE),
    "palette": paletted(blocks(1, 2), [BLACK, RED, GREEN]),
    "palette with white first": paletted(1 - blocks(1, 1), [WHITE, BLACK]),
    "opaque alpha": np.dstack([blocks()] * 3 + [np.full((48, 64), 255, np.uint8)]),
    "black on clear": blocks((0, 0, 0, 255), (0, 0, 0, 255)),
    "white on clear white": np.dstack([np.full((48, 64), 255, np.uint8)] * 3 + [blocks()]),
    "matplotlib": np.where(blocks()[..., None], (253, 231, 36), (68, 1, 84)).astype(np.uint8),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks_as_people_save_them(tmp_path, kind):
    assert np.array_equal(read_mask(save(tmp_path / "m.png", MASKS[kind])), blocks() > 0)


@pytest.mark.parametrize("colour", [255, (255, 0, 0)])
def test_jpeg_ringing_is_not_an_object(tmp_path, colour):
    mask = np.roll(blocks(colour, colour), (2, 2), (0, 1))
    found = read_mask(save(tmp_path / "m.jpg", mask, quality=85))
    assert np.array_equal(found, np.roll(blocks() > 0, (2, 2), (0, 1)))


def test_soft_edges_are_cut_above_128(tmp_path):
    found = read_mask(save(tmp_path / "m.png", np.uint8([[0, 1, 128, 129, 255]])))
    assert found.tolist() == [[False, False, False, True, True]]


@pytest.mark.parametrize("empty", [blocks(0, 0), np.zeros((48, 64, 4), np.uint8)])
def test_an_empty_mask_stays_empty(tmp_path, empty):
    assert not read_mask(save(tmp_path / "m.png", empty)).any()


def test_palette_labels_are_indices_not_brightness(tmp_path):
    image = paletted(np.uint8([[0, 1, 2, 3]]), [BLACK, RED, GREEN, (128, 128, 0)])
    assert np.asarray(image.convert("L")).tolist() == [[0, 38, 75, 113]]
    assert read_labels(save(tmp_path / "l.png", image)).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    "image, wanted",
    [
        (np.uint16([[0, 300, 2]]), [0, 300, 2]),
        (np.uint8([[[0] * 3, [3] * 3]]), [0, 3]),
        (np.uint8([[BLACK, RED]]), [0, 0x800000]),
        # As a PNG optimiser leaves them:
        (paletted(np.uint8([[0, 1, 2]]), [(3, 3, 3), BLACK, (2, 2, 2)]), [3, 0, 2]),
        (paletted(np.uint8([[0, 1]]), [RED, BLACK]), [0x800000, 0]),
    ],
)
def test_labels_keep_their_values(tmp_path, image, wanted):
    assert read_labels(save(tmp_path / "l.png", image)).tolist() == [wanted]


def test_a_heat_map_is_not_taken_for_its_brightness(tmp_path):
    with pytest.raises(CamrankError, match="in colour"):
        read_grey(save(tmp_path / "f.png", blocks(RED, BLUE)))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_cut_off_16_bit_colour_file_is_named(tmp_path, suffix):
    data = cv2.imencode(suffix, photo().astype(np.uint16) * 257)[1]
    data[: len(data) // 2].tofile(tmp_path / f"cut{suffix}")
    with pytest.raises(CamrankError, match=f"cut{suffix}"):
        read_photo(tmp_path / f"cut{suffix}")


def test_a_webp_that_is_damaged_inside_is_named(tmp_path):
    data = save(tmp_path / "a.webp", photo()).read_bytes()
    (tmp_path / "a.webp").write_bytes(data[:30].ljust(len(data), b"\xff"))
    with pytest.raises(CamrankError, match=r"a\.webp"):
        read_photo(tmp_path / "a.webp")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_off_file_is_named(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut.{suffix}", photo())
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(CamrankError, match=f"cut.{suffix}"):
        read_photo(path)


def claiming(path, width, height):
    """A PNG whose header gives a size that its pixels do not fill."""
    data = save(path, blocks()).read_bytes()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    return path


@pytest.mark.parametrize("height", [10_001, 90_000])
def test_the_size_limit_is_applied_to_the_header(tmp_path, height):
    assert image_size(claiming(tmp_path / "a.png", 20_000, 10_000)) == (10_000, 20_000)
    with pytest.raises(CamrankError, match=r"b\.png has more than 200 megapixels"):
        read_photo(claiming(tmp_path / "b.png", 20_000, height))
