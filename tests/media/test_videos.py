import numpy as np
import pytest
from support.field import ANIMAL, scene, video

from camrank_d2.errors import CamrankError
from camrank_d2.media.videos import read_pixels, sample_frames

KINDS = [
    ("a.mp4", "libx264"),
    ("a.MOV", "mpeg4"),
    ("a.avi", "mjpeg"),
    ("a.avi", "libx264"),
    ("a.mkv", "libx264"),
    ("a.mts", "libx264"),
]
STEPS = [np.full((32, 48, 3), 4 * number, np.uint8) for number in range(60)]


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_frames_are_sampled_by_time_and_can_be_read_again(tmp_path, name, codec):
    path = video(tmp_path / name, STEPS, codec, rate=25)
    frames = list(sample_frames(path, 2))
    numbers = [0, 13, 25, 38, 50]
    assert [frame.facts["frame"] for frame in frames] == numbers
    assert [frame.facts.get("last_of") for frame in frames] == [None] * 4 + [5]
    for number, (pixels, facts) in zip(numbers, frames, strict=True):
        assert facts["frame_time_s"] == pytest.approx(number / 25)
        assert pixels.mean() == pytest.approx(4 * number, abs=3)
        np.testing.assert_array_equal(read_pixels(path, facts["frame_time_s"]), pixels)
    assert len(list(sample_frames(path, 100))) == 60


def test_a_phones_video_is_upright(tmp_path):
    """A display matrix gives the angle anticlockwise, so the top left goes to the bottom left."""
    path = video(tmp_path / "a.mp4", [scene(ANIMAL)], rotation=90)
    ((pixels, _),) = sample_frames(path, 1)
    assert pixels.shape == (96, 64, 3) and pixels[70, 12, 1] < 50 < pixels[25, 50, 1]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.mp4", "mpeg4", {}), ("a.mp4", "mpeg4", {"movflags": "faststart"}), ("a.avi", "mjpeg", {})],
)
@pytest.mark.parametrize("share", [0, 0.4, 0.7])
def test_a_video_that_is_cut_off_is_named(tmp_path, name, codec, options, share):
    path = video(tmp_path / name, [scene(seed=n) for n in range(40)], codec, options=options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(CamrankError, match=f"{name} cannot be read as a video"):
        list(sample_frames(path, 1))


def test_tags_in_another_encoding(tmp_path):
    path = video(tmp_path / "a.avi", STEPS[:2], "mjpeg", tags={"comment": "cafe!"})
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9\xff"))
    assert len(list(sample_frames(path, 1))) == 1


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_any_damage_ends_in_frames_or_in_our_error(tmp_path, name, codec):
    path, random = video(tmp_path / name, STEPS[:12], codec), np.random.default_rng(0)
    whole, ends = np.fromfile(path, np.uint8), set()
    for count in range(60):
        damaged = whole.copy()
        damaged[random.integers(0, len(whole), count * 2)] = random.integers(0, 256, count * 2)
        damaged.tofile(path)
        try:
            ends.add(all(frame.pixels.ndim == 3 for frame in sample_frames(path, 5)))
        except CamrankError as error:
            ends.add(str(error).split()[0])
    assert ends == {True, str(path)}


def test_a_playlist_is_not_followed(tmp_path):
    video(tmp_path / "other.mp4", STEPS)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(CamrankError, match="a.mp4"):
        list(sample_frames(tmp_path / "a.mp4", 1))
