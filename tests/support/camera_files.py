"""HEIC and DNG files, put together by hand because no library here writes them."""

import struct

import av
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, TiffTags

TAKEN = "2024:05:06 07:08:09"


def write_dng(path, picture, orientation=1):
    """An (H, W, 3) uint8 picture as a linear Bayer mosaic."""
    linear = (picture / 255) ** 2.2 * 65535
    mosaic = linear[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear[::2, ::2, 0], linear[1::2, 1::2, 2]
    tags, base = TiffImagePlugin.ImageFileDirectory_v2(), ExifTags.Base
    for tag, kind, value in (
        (base.DNGVersion, TiffTags.BYTE, b"\1\4\0\0"),
        (base.CFARepeatPatternDim, TiffTags.SHORT, (2, 2)),
        (33422, TiffTags.BYTE, b"\0\1\1\2"),  # CFAPattern
        (base.AsShotNeutral, TiffTags.RATIONAL, (1, 1, 1)),
        (base.Make, TiffTags.ASCII, "Drawn"),
        (base.Model, TiffTags.ASCII, "One"),
        (base.DateTime, TiffTags.ASCII, TAKEN),
        (base.Orientation, TiffTags.SHORT, orientation),
    ):
        tags.tagtype[tag], tags[tag] = kind, value
    Image.fromarray(mosaic.astype(np.uint16)).save(path, "TIFF", tiffinfo=tags)
    grey, bayer = (struct.pack("<HHIHH", 262, 3, 1, kind, 0) for kind in (1, 32803))
    path.write_bytes(path.read_bytes().replace(grey, bayer, 1))
    return path


def write_heic(path, picture, quarter_turns=0):
    """One HEVC frame in a HEIF container. A viewer turns it anticlockwise by `quarter_turns`."""
    height, width = picture.shape[:2]
    with av.open(str(path), "w", "mp4") as movie:
        # With B-frames on, x265 leaves a lone frame's time stamp unset, and muxing can fail.
        options = {"x265-params": "log-level=none:qp=4:range=full:bframes=0", "preset": "ultrafast"}
        stream = movie.add_stream("libx265", 1, options, width=width, height=height)
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        movie.mux(stream.encode(frame.reformat(format="yuv420p", dst_color_range="JPEG")))
        movie.mux(stream.encode())
    with av.open(str(path)) as movie:
        settings, data = movie.streams[0].codec_context.extradata, bytes(next(movie.demux()))

    def box(name, *parts):
        return struct.pack(">I", 8 + sum(map(len, parts))) + name + b"".join(parts)

    kind, plain = box(b"ftyp", b"heic\0\0\0\0mif1heic"), bytes(4)
    properties = (
        box(b"hvcC", settings),
        box(b"ispe", plain, struct.pack(">II", width, height)),
        box(b"irot", bytes([quarter_turns])),
    )
    uses = box(b"ipma", plain, struct.pack(">IHB", 1, 1, 3), b"\x81\x02\x83")
    meta = box(
        b"meta",
        plain,
        box(b"hdlr", plain, plain, b"pict", bytes(13)),
        box(b"pitm", plain, b"\0\1"),
        box(
            b"iloc", plain, struct.pack(">BBHHHHII", 0x44, 0, 1, 1, 0, 1, len(kind) + 8, len(data))
        ),
        box(b"iinf", plain, b"\0\1", box(b"infe", b"\2\0\0\0\0\1\0\0hvc1\0")),
        box(b"iprp", box(b"ipco", *properties), uses),
    )
    path.write_bytes(kind + box(b"mdat", data) + meta)
    return path
