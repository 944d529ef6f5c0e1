"""Converting a photo to sRGB by its colour profile, with Little CMS."""

import struct
from contextlib import suppress
from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Interop

_PROBE = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).T * 17


def matrix_profile(primaries: np.ndarray, gamma: float) -> bytes:
    """An ICC profile from the (3, 3) XYZ of red, green and blue under D50."""
    tags = {}
    for name, xyz in zip((b"r", b"g", b"b"), np.rint(primaries * 2**16), strict=True):
        tags[name + b"XYZ"] = struct.pack(">4s4x3i", b"XYZ ", *map(int, xyz))
        tags[name + b"TRC"] = struct.pack(">4s4xIH6x", b"curv", 1, round(gamma * 256))
    start = 132 + 12 * len(tags)
    table = b"".join(struct.pack(">4s2I", tag, start + 20 * n, 20) for n, tag in enumerate(tags))
    size, kind = start + 20 * len(tags), b"\2\0\0\0mntrRGB XYZ "
    header = struct.pack(">I4x16s12x4s88xI", size, kind, b"acsp", len(tags))
    return header + table + b"".join(tags.values())


_ADOBE_RGB = matrix_profile(
    np.array([[60974, 31111, 1947], [20528, 62567, 6087], [14919, 6322, 74457]]) / 1e5, 563 / 256
)


def profile_of(image: Image.Image) -> bytes | None:
    """A camera that is set to Adobe RGB embeds no profile, and only says so in its EXIF."""
    if isinstance(profile := image.info.get("icc_profile"), bytes):
        return profile
    if b"R03\0" in (image.info.get("exif") or b""):  # so that other photos' EXIF is not parsed
        with suppress(KeyError):
            if image.getexif().get_ifd(IFD.Interop)[Interop.InteropIndex] == "R03":
                return _ADOBE_RGB
    return None


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """From mode L, RGB or CMYK."""
    transform = srgb_transform(profile, image.mode)
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(16)
def srgb_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that viewers ignore: damaged, or of another mode."""
    if not profile:
        return None
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError as error:
        if mode == "CMYK":  # whose numbers mean little without it
            raise ValueError("its colour profile is damaged; save it as RGB") from error
        return None
    probe = Image.fromarray(_PROBE).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
