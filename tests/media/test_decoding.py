import sys

import cv2
import numpy as np
import pytest
import simplejpeg
from media.test_images import STORED, difference
from PIL import ExifTags, Image, features
from support.camera_files import TAKEN, write_dng, write_heic
from support.drawn import photo, save

from camrank_d2.errors import CamrankError
from camrank_d2.media import images
from camrank_d2.media.images import image_header, image_size, read_exif, read_photo, read_rgba

END = b"\xff\xd9"
LARGE = photo(size=(320, 240))


def with_quirk(data):
    """An unknown JFIF version, about which libjpeg warns before it meets any damage."""
    return data.replace(b"JFIF\0\1", b"JFIF\0\2", 1)


def jpeg(path, change, mode="RGB", **options):
    grain = np.random.default_rng(0).integers(0, 32, LARGE.shape, np.uint8)
    save(path, Image.fromarray(LARGE // 2 + grain).convert(mode), quality=92, **options)
    whole = np.asarray(Image.open(path).convert("RGB"))
    path.write_bytes(change(path.read_bytes()))
    return whole


KINDS = [{}, {"progressive": True}, {"optimize": True}, {"mode": "L"}, {"mode": "CMYK"}]
KINDS += [{"restart_marker_rows": 1}]
DAMAGED = {
    "zeros to the end": lambda d: d[: len(d) // 2].ljust(len(d), b"\0"),
    "zeros to the end marker": lambda d: d[: len(d) // 2].ljust(len(d) - 2, b"\0") + END,
    "erased flash": lambda d: d[: len(d) // 2].ljust(len(d), b"\xff"),
    "an early end marker": lambda d: d[: len(d) // 2] + END,
    "a lost cluster": lambda d: d[:6000] + bytes(4096) + d[10096:],
    "a missing piece": lambda d: d[:6000] + d[10096:],
    "the last rows": lambda d: d[:-400],
}
WHOLE = {
    "untouched": lambda d: d,
    "no end marker": lambda d: d[:-2],
    "half an end marker": lambda d: d[:-1],
    "padding before the end": lambda d: d[:-2] + bytes(3000) + END,
    "padding after the end": lambda d: d + bytes(3000),
    "stray bytes before the end": lambda d: d[:-2] + b"camera" * 5 + END,
    "a second picture, cut off": lambda d: d + d[:5000],
    "a quirk in the header": with_quirk,
}


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_jpeg_is_refused(tmp_path, damage, options):
    jpeg(tmp_path / "a.jpg", DAMAGED[damage], **options)
    for at_least in (None, 30):
        with pytest.raises(CamrankError, match=r"a\.jpg.*damaged or cut off"):
            read_photo(tmp_path / "a.jpg", at_least)


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_quirk_hides_no_damage(tmp_path, damage):
    jpeg(tmp_path / "a.jpg", lambda data: with_quirk(DAMAGED[damage](data)))
    with pytest.raises(CamrankError, match="damaged or cut off"):
        read_photo(tmp_path / "a.jpg")


@pytest.mark.parametrize("options", KINDS, ids=str)
@pytest.mark.parametrize("change", WHOLE)
def test_a_jpeg_with_all_its_pixels_is_read(tmp_path, change, options):
    whole = jpeg(tmp_path / "a.jpg", WHOLE[change], **options)
    assert np.array_equal(read_photo(tmp_path / "a.jpg"), whole)
    assert read_photo(tmp_path / "a.jpg", at_least=60).shape == (60, 80, 3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_a_reduced_photo_is_the_mean_of_its_pixels(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(images, "_BAND", 9000)  # several bands, the last one short
    path = save(tmp_path / f"a.{suffix}", LARGE, **{"jpg": {"quality": 98}}.get(suffix, {}))
    wanted = LARGE.reshape(60, 4, 80, 4, 3).mean((1, 3))
    assert difference(read_photo(path, at_least=55), wanted) < 1.5
    assert read_photo(path, at_least=500).shape == LARGE.shape
    assert all(min(read_photo(path, side).shape[:2]) >= side for side in (1, 7, 33, 121))


GREY = LARGE[..., 0]
DEEP = {
    "thermal counts": 7000 + 4 * GREY.astype(np.uint16),
    "12 bits in 16": np.rint(GREY / 255 * 4095).astype(np.uint16),
    "8 bits in 16": GREY.astype(np.uint16),
    "8 bits in 32": GREY.astype(np.int32),
    "signed": GREY.astype(np.int32) * 10 - 900,
    "big-endian": (7000 + 4 * GREY.astype(np.uint16)).astype(">u2"),
    "floats to 255": GREY.astype(np.float32),
    "floats to 1": GREY / np.float32(255),
    "degrees Celsius": 12.3 + GREY / np.float32(10),
    "kelvins": 280 + GREY / np.float32(10),
}


@pytest.mark.parametrize("kind", DEEP)
def test_a_deep_photo_reads_as_its_8_bit_copy(tmp_path, kind):
    assert (GREY.min(), GREY.max()) == (0, 255)
    assert np.array_equal(read_photo(save(tmp_path / "a.tif", DEEP[kind]))[..., 1], GREY)


@pytest.mark.parametrize("scale, dtype", [(257, np.uint16), (1, np.int32), (1 / 255, np.float32)])
def test_a_dull_8_bit_photo_in_a_deep_file_stays_dull(tmp_path, scale, dtype):
    dull = GREY // 8 + 40
    path = save(tmp_path / "a.tif", (dull.astype(float) * scale).astype(dtype))
    assert np.array_equal(read_photo(path)[..., 1], dull)


@pytest.mark.parametrize("kind, stray", [("thermal counts", 65535), ("kelvins", np.nan)])
def test_dead_pixels_and_empty_margins_do_not_set_the_range(tmp_path, kind, stray):
    values = DEEP[kind].copy()
    values[:20], values[20, :3] = 0, stray
    assert np.array_equal(read_photo(save(tmp_path / "a.tif", values))[21:, :, 1], GREY[21:])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "蟹.png"])
def test_16_bit_colour_keeps_its_low_bits(tmp_path, name):
    path = tmp_path / name
    cv2.imencode(path.suffix, 7000 + 4 * LARGE[..., ::-1].astype(np.uint16))[1].tofile(path)
    assert np.array_equal(read_photo(path), LARGE)
    assert np.array_equal(read_rgba(path)[..., :3], LARGE)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_16_bit_colour_tiff_is_turned_once(tmp_path, orientation):
    tifffile = pytest.importorskip("tifffile")

    deep = STORED[orientation](LARGE).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", deep, extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(read_photo(tmp_path / "a.tif"), LARGE)


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_heic(tmp_path, turns):
    path = write_heic(tmp_path / "a.HEIC", np.ascontiguousarray(np.rot90(LARGE, -turns)), turns)
    assert image_size(path) == (240, 320)
    assert difference(read_photo(path), LARGE) < 4
    assert read_photo(path, at_least=60).shape == (60, 80, 3)


@pytest.mark.parametrize("orientation", [1, 6])
def test_avif(tmp_path, orientation):
    if not features.check("avif"):
        import pillow_avif  # noqa: F401

    path = save(tmp_path / "a.avif", STORED[orientation](LARGE), orientation, quality=95, speed=10)
    assert image_size(path) == (240, 320)
    assert difference(read_photo(path), LARGE) < 4


@pytest.mark.parametrize("orientation, name", [(1, "a.dng"), (6, "a.DNG"), (8, "a.nef")])
def test_raw(tmp_path, orientation, name):
    path = write_dng(tmp_path / name, STORED[orientation](LARGE), orientation)
    assert image_header(path) == (240, 320, orientation)
    assert np.corrcoef(read_photo(path).ravel(), LARGE.ravel())[0, 1] > 0.97
    assert read_photo(path, at_least=100).shape == (120, 160, 3)
    assert read_exif(path)[ExifTags.Base.DateTime] == TAKEN


@pytest.mark.parametrize("write, name", [(write_dng, "a.dng"), (write_heic, "a.heic")])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_off_camera_file_is_named(tmp_path, write, name, kept):
    path = write(tmp_path / name, LARGE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(CamrankError, match=name):
        read_photo(path)


@pytest.mark.parametrize(
    "write, name, library", [(write_dng, "a.dng", "rawpy"), (write_heic, "a.heic", "pi_heif")]
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, write, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(CamrankError, match=rf"{name}.*camrank_d2\[field\]"):
        image_size(write(tmp_path / name, LARGE))


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_exif_outlives_its_file(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "S"}
    found = read_exif(save(tmp_path / f"a.{suffix}", LARGE, exif=exif.tobytes()))
    assert found.get_ifd(ExifTags.IFD.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "S"}


def test_running_out_of_memory_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(CamrankError, match=r"a\.jpg does not fit in the free memory"):
        read_photo(save(tmp_path / "a.jpg", LARGE))
