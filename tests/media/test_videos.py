import os
from datetime import datetime
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support.field import ANIMAL, scene, video

from camrank_d2.errors import CamrankError
from camrank_d2.media.videos import is_video, read_pixels, sample_frames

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
    [
        ("a.mp4", "mpeg4", {}),
        ("a.mp4", "mpeg4", {"movflags": "faststart"}),
        ("a.avi", "mjpeg", {}),
        ("a.mkv", "mjpeg", {}),
        ("a.webm", "libvpx", {}),
        ("a.asf", "mjpeg", {}),
    ],
)
@pytest.mark.parametrize("share", [0, 0.4, 0.7, 0.95])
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


def times(path, per_second=1):
    return [frame.facts["frame_time_s"] for frame in sample_frames(path, per_second)]


def encode(path, frames, codec="libx264", stamps=None, sound_s=0, matrix=None, **settings):
    """Ten ticks of `stamps` are a second. `settings` are the encoder's."""
    with av.open(str(path), "w") as movie:
        stream = movie.add_stream(codec, 10)
        sound = sound_s and movie.add_stream("pcm_s16le", 8000, layout="mono")
        height, width = frames[0].shape[:2]
        for name, value in ({"width": width, "height": height} | settings).items():
            setattr(stream.codec_context, name, value)
        if matrix:
            a, b, c, d = (2**16 * value for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if "colorspace" in settings:
                frame = frame.reformat(format=settings["pix_fmt"], dst_colorspace="BT2020")
            frame.pts = stamp
            movie.mux(stream.encode(frame))
        movie.mux(stream.encode())
        for tenth in range(10 * sound_s):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
            silence.pts, silence.rate = 800 * tenth, 8000
            movie.mux(sound.encode(silence))
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.mts", "libx264"), ("a.mpg", "mpeg2video")])
@pytest.mark.parametrize("starts", [(0, 0), (9000, 0), (0, 9000)])
def test_joined_clips_are_read_as_one(tmp_path, name, codec, starts):
    path, clips = tmp_path / name, []
    for start, frames in zip(starts, (STEPS[:20], STEPS[20:]), strict=True):
        clips.append(encode(path, frames, codec, range(start, start + len(frames))).read_bytes())
    path.write_bytes(b"".join(clips))
    frames = list(sample_frames(path, 1))
    assert [f.pixels.mean() for f in frames] == pytest.approx(range(0, 240, 40), abs=6)
    for second, (pixels, facts) in enumerate(frames):
        assert facts["frame_time_s"] == pytest.approx(second, abs=0.11)
        np.testing.assert_array_equal(read_pixels(path, facts["frame_time_s"]), pixels)


@pytest.mark.parametrize(("name", "codec"), [("a.mts", "libx264"), ("a.mpg", "mpeg2video")])
def test_an_mpeg_stream_whose_end_is_wiped(tmp_path, name, codec):
    path = video(tmp_path / name, STEPS, codec)
    path.write_bytes(path.read_bytes() + bytes(50_000))
    with pytest.raises(CamrankError, match=name):
        times(path)


def test_the_frames_after_a_damaged_one_are_read(tmp_path):
    path = video(tmp_path / "a.avi", STEPS[:30], "mjpeg")
    with av.open(str(path)) as movie:
        lost = list(movie.demux())[10]
    with path.open("r+b") as file:
        file.seek(lost.pos)
        file.write(bytes(lost.size))
    facts = []
    with pytest.raises(CamrankError, match="damaged"):
        facts.extend(frame.facts for frame in sample_frames(path, 1))
    assert [(f["frame"], "last_of" in f) for f in facts] == [(0, False), (11, False), (20, False)]


def test_empty_frames_at_the_end_of_an_avi_are_not_lost_ones(tmp_path):
    path = encode(tmp_path / "a.avi", STEPS[:21], "mjpeg", [*range(20), 40], pix_fmt="yuvj420p")
    data = path.read_bytes()
    last = data.rindex(b"00dc", 0, data.index(b"idx1"))
    path.write_bytes(data[:last] + b"00dc" + bytes(4))
    assert times(path) == [0, 1]
    path.write_bytes(data[: data.index(b"00dc" + bytes(4), 5000)].ljust(len(data), b"\0"))
    with pytest.raises(CamrankError, match="stops after 2.0 of 4.1 s"):
        times(path)


@pytest.mark.parametrize("name", ["a.asf", "a.mkv", "a.mov", "a.avi"])
def test_sound_may_outlast_the_pictures(tmp_path, name):
    assert times(encode(tmp_path / name, STEPS[:20], "mpeg4", sound_s=4)) == [0, 1]


def test_number_over_rate_is_the_time_at_a_varying_rate(tmp_path):
    path = encode(tmp_path / "a.mp4", STEPS[:30], stamps=[*range(20), *range(20, 70, 5)])
    numbered = [f.facts["frame"] / f.facts["frame_rate"] for f in sample_frames(path, 1)]
    assert numbered == pytest.approx(range(7), abs=0.1)
    assert len(times(path, 100)) == 30


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, 1, -1, 0), lambda a: np.rot90(a, -1)),
    ],
)
def test_a_display_matrix_may_mirror(tmp_path, matrix, shown):
    picture = scene((0, 0, 32, 16))
    pixels = read_pixels(encode(tmp_path / "a.mp4", [picture], matrix=matrix), 0)
    assert np.abs(pixels[..., 1] - shown(picture[..., 1].astype(int))).mean() < 8


def test_wide_pixels_are_made_square(tmp_path):
    path = encode(tmp_path / "a.mts", STEPS[:3], sample_aspect_ratio=Fraction(4, 3))
    assert read_pixels(path, 0).shape == (32, 64, 3)


def test_interlaced_fields_are_not_combed(tmp_path):
    combed = np.zeros((64, 96, 3), np.uint8)
    combed[::2, :32], combed[1::2, 64:] = 255, 255
    path = encode(tmp_path / "a.mts", [combed] * 3, options={"x264-params": "tff=1"})
    pixels = read_pixels(path, 0)[4:-4]
    assert np.ptp(pixels[:, [9, 80]], axis=0).max() < 25 and pixels.max() > 230


def test_hdr_is_brought_to_standard_colours_with_its_highlights(tmp_path):
    """By BT.2408, white is 203 of 1,000 nits. BT.2087 has the matrix, and BT.2100 the curve."""
    to_wide = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    shown = to_wide @ (np.array([60, 120, 50]) / 255) ** 2.4 * 0.203
    signal = np.sqrt(3 * shown * (shown @ [0.2627, 0.678, 0.0593]) ** (1 / 1.2 - 1))
    picture = np.uint8([[np.rint(255 * signal), [205] * 3, [235] * 3]]).repeat(32, 0).repeat(32, 1)
    hlg = {"color_trc": 18, "color_primaries": 9, "colorspace": 9, "pix_fmt": "yuv420p10le"}
    green, bright, brighter = read_pixels(encode(tmp_path / "a.mov", [picture], **hlg), 0)[9, 9::32]
    assert green.tolist() == pytest.approx([60, 120, 50], abs=8)
    assert 200 < bright[1] < brighter[1] - 8


@pytest.mark.parametrize(
    ("stamp", "taken", "source"),
    [
        ("2021-03-04T05:06:07Z", "2021-03-04 05:06:08", "video"),
        ("1970-01-01T00:00:01Z", "2022-01-02 03:04:06", "file"),
        ("", "2022-01-02 03:04:06", "file"),
    ],
)
def test_a_video_without_a_time_has_its_file_s(tmp_path, stamp, taken, source):
    path = video(tmp_path / "a.mkv", STEPS[:11], tags=stamp and {"creation_time": stamp})
    os.utime(path, (0, datetime(2022, 1, 2, 3, 4, 5).timestamp()))
    facts = list(sample_frames(path, 1))[1].facts
    assert (facts["taken_at"], facts["time_source"]) == (taken, source)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp", "deep.tif", "蟹 deep.tif"])
def test_every_page_is_read(tmp_path, name):
    path, pages = tmp_path / name, [STEPS[9] + np.uint8([0, 0, 50 * n]) for n in range(3)]
    if "deep" in name:
        deep = [page[..., ::-1] * np.uint16(257) for page in pages]
        cv2.imencodemulti(".tif", deep)[1].tofile(path)
    else:
        first, *others = map(Image.fromarray, pages)
        first.save(path, save_all=True, append_images=others, lossless=True)
    frames = list(sample_frames(path, 0.1))
    assert is_video(path) and frames[-1].facts["last_of"] == 3
    for page, (pixels, facts) in zip(pages, frames, strict=True):
        np.testing.assert_array_equal(pixels, page)
        np.testing.assert_array_equal(read_pixels(path, facts["frame_time_s"]), page)


def test_a_thumbnail_is_no_page_and_a_lost_page_is_an_error(tmp_path):
    path, whole, small = tmp_path / "a.tif", Image.fromarray(STEPS[9]), Image.new("RGB", (6, 4))
    small.encoderinfo = {"tiffinfo": {254: 1}}
    whole.save(path, save_all=True, append_images=[small])
    assert not is_video(path)
    whole.save(path, save_all=True, append_images=[whole])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert is_video(path)
    with pytest.raises(CamrankError, match="a.tif"):
        times(path)
