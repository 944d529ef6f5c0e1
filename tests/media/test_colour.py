import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from support.camera_files import write_dng
from support.drawn import blocks, photo, save

from camrank_d2.media.colour import matrix_profile
from camrank_d2.media.images import read_grey, read_labels, read_photo, read_rgba, to_rgb

# The XYZ of red, green and blue under D50.
SRGB = np.array([[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]])
SPACES = {
    "P3": ([[0.5151, 0.2412, -0.001], [0.292, 0.6922, 0.0419], [0.1571, 0.0666, 0.7841]], 2.2),
    "Adobe": ([[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]], 2.2),
    "ProPhoto": ([[0.7977, 0.288, 0], [0.1352, 0.7119, 0], [0.0313, 0.0001, 0.8249]], 1.8),
}
MEANT = np.uint8([[[150, 90, 60], [70, 130, 80]]]).repeat(16, 0).repeat(16, 1)


def stored(space):
    """MEANT in another colour space, and that space's profile."""
    primaries, gamma = SPACES[space]
    xyz = ((MEANT / 255 + 0.055) / 1.055) ** 2.4 @ SRGB
    values = (xyz @ np.linalg.inv(primaries)) ** (1 / gamma)
    return np.uint8(np.rint(255 * values)), matrix_profile(np.array(primaries), gamma)


def error(pixels):
    return np.abs(pixels[0, [0, -1], :3].astype(int) - MEANT[0, [0, -1]]).max()


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_profile_is_applied(tmp_path, space, suffix):
    pixels, profile = stored(space)
    exact = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    path = save(tmp_path / f"a.{suffix}", pixels, icc_profile=profile, **exact)
    assert error(pixels) > 7
    for read in (read_photo(path), read_photo(path, 4), read_rgba(path), to_rgb(Image.open(path))):
        assert error(read) <= 3


def test_a_cut_out_keeps_its_alpha(tmp_path):
    pixels, profile = stored("P3")
    alpha = photo(size=(32, 16))[..., 0]
    rgba = read_rgba(save(tmp_path / "a.png", np.dstack([pixels, alpha]), icc_profile=profile))
    assert error(rgba) <= 2 and np.array_equal(rgba[..., 3], alpha)


def test_a_camera_names_adobe_rgb_in_its_exif(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    path = save(tmp_path / "a.jpg", stored("Adobe")[0], exif=exif, quality=100, subsampling=0)
    assert error(read_photo(path)) <= 3


def test_srgb_and_unusable_profiles_change_no_pixel(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, srgb[:100]):
        path = save(tmp_path / "a.png", photo(), icc_profile=profile)
        assert np.array_equal(read_photo(path), photo())


def test_labels_are_numbers_and_not_colours(tmp_path):
    profile = stored("ProPhoto")[1]
    path = save(tmp_path / "a.png", blocks((90,) * 3, (3,) * 3), icc_profile=profile)
    assert np.array_equal(read_grey(path), blocks(90, 3))
    assert np.array_equal(read_labels(path), blocks(90, 3))


@pytest.mark.parametrize("card", [100, 235, 255])
def test_a_raw_s_colours_do_not_depend_on_the_rest_of_it(tmp_path, card):
    picture = np.full((64, 96, 3), 100, np.uint8)
    picture[:20, :20] = card
    linear = (100 / 255) ** 2.2
    developed = read_photo(write_dng(tmp_path / "a.dng", picture))[50, 70]
    assert developed == pytest.approx(255 * (1.055 * linear ** (1 / 2.4) - 0.055), abs=1.5)
