"""Opening a picture with the library that reads its format whole, and naming what fails."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import CamrankError
from .colour import profile_of

MAX_PIXELS = 200_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is lower
# Pillow warns of odd metadata, and of sizes refused here. A local filter is not thread-safe.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf"}
    | {".srw", ".x3f"}
)
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

Pixels = Image.Image | np.ndarray  # an array is (H, W, 3) RGB or (H, W, 4) RGBA

_END_OF_IMAGE = b"\xff\xd9"
# libjpeg's warnings that pixels are lost. Its others are quirks of cameras, such as some padding.
_LOST_PIXELS = re.compile(
    r"premature end|bad \w+ code|instead of RST|progression|\d{4} extraneous bytes .* 0xd[0-79]",
    re.IGNORECASE,
)
_LOST_SECTOR = bytes(512)


class Picture:
    """An open file in one of Pillow's formats. Only `decode` reads pixels."""

    def __init__(self, image: Image.Image, path: Path) -> None:
        self.image, self.path, self.format = image, path, image.format
        self.orientation = orientation_of(image)
        self.turn = turn_of(image)  # the part of the orientation that decoding leaves to do
        self.size = image.size if self.turn >= 5 else image.size[::-1]  # height, width as shown

    def exif(self) -> Image.Exif:
        return Image.Image.getexif(self.image)

    def profile(self) -> bytes | None:
        return profile_of(self.image)

    def decode(self, at_least: int | None = None) -> Pixels:
        """With `at_least`, smaller where that saves time, down to that many pixels a side."""
        if _has_deep_colour(self.image) or self._is_plain_webp():
            return self._with_opencv()
        self.image.load()
        return self.image

    def _is_plain_webp(self) -> bool:
        """Pillow holds a WebP four times over. OpenCV reads still ones of up to 64 MB."""
        if self.format != "WEBP" or getattr(self.image, "is_animated", False):
            return False
        return self.path.stat().st_size < 2**26

    def _with_opencv(self) -> np.ndarray:
        try:
            # imread does not hold the file, but fails on other names and on turned TIFFs.
            page = self.image.tell()
            if str(self.path).isascii() and self.turn == self.orientation:
                pages = cv2.imreadmulti(str(self.path), page, 1, flags=cv2.IMREAD_UNCHANGED)[1]
            else:
                data = np.fromfile(self.path, np.uint8)
                pages = cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(page, page + 1))[1]
        except cv2.error as error:
            raise MemoryError if error.code == cv2.Error.StsNoMem else OSError(error.err) from error
        if not pages or (pixels := pages[0]).ndim != 3:
            raise OSError("it is damaged or cut off")
        for row in pixels:  # from BGR, in place
            row[:, :3] = row[:, 2::-1]
        return pixels


class _Jpeg(Picture):
    """Pillow hides libjpeg's warnings, and so paints the lost part of a damaged file grey."""

    def __init__(self, image: Image.Image, path: Path, file: BinaryIO) -> None:
        self.scan = file.tell()  # Pillow has read up to the first compressed byte
        super().__init__(image, path)

    def decode(self, at_least: int | None = None) -> Pixels:
        if at_least:
            self.image.draft(None, (at_least, at_least))
        data = self.path.read_bytes()
        with suppress(ValueError):
            return self._strictly(data)
        # Without its padding and with an end marker, a whole picture still has all its pixels.
        end = data.find(_END_OF_IMAGE, self.scan)
        body = data[: end if end >= 0 else None].rstrip(b"\0\xff")
        closed = body + bytes(2) + _END_OF_IMAGE
        lost = OSError("the JPEG is damaged or cut off; copy it from the camera again")
        try:
            return self._strictly(closed)
        except ValueError as error:
            warning = str(error)
        if _LOST_PIXELS.search(warning) or body.find(_LOST_SECTOR, self.scan) >= 0:
            raise lost
        progressive = self.image.info.get("progressive")
        if progressive and "0xd9" not in warning and (end < 0 or "extraneous" in warning):
            raise lost  # scans are missing
        # libjpeg gives only its first warning. Pillow notices data that runs out with no marker.
        image = Image.open(BytesIO(closed if progressive else body + bytes(16)))
        image.draft(None, self.image.size)
        try:
            image.load()
        except OSError as error:
            raise lost from error
        return image

    def _strictly(self, data: bytes) -> Pixels:
        width, height = self.image.size
        if self.image.mode != "CMYK":
            return simplejpeg.decode_jpeg(data, min_height=height, min_width=width, min_factor=1)
        inks = simplejpeg.decode_jpeg(data, "CMYK", min_height=height, min_width=width)
        return Image.frombytes("CMYK", inks.shape[1::-1], inks.data, "raw", "CMYK;I")


class _Raw(Picture):
    """A camera's RAW file, developed to sRGB with the camera's own white balance and exposure."""

    def __init__(self, raw: Any, path: Path, file: BinaryIO) -> None:
        self.raw, self.path, self.file, self.format, self.turn = raw, path, file, "RAW", 1
        sizes = raw.sizes
        self.orientation = (1, 2, 4, 3, 5, 8, 6, 7)[sizes.flip & 7]
        self.size = (sizes.height, sizes.width)[:: -1 if self.orientation >= 5 else 1]

    def exif(self) -> Image.Exif:
        """That of a TIFF-based file; else the embedded preview's; else the time alone."""
        exif = Image.Exif()
        self.file.seek(0)
        with suppress(*DAMAGE):
            exif.load_from_fp(self.file)
            return exif
        exif = Image.Exif()
        with suppress(library("rawpy", self.path).LibRawError, *DAMAGE):
            exif = Image.open(BytesIO(self.raw.extract_thumb().data)).getexif()
        if not exif and (taken := self.raw.other.timestamp) > datetime(1980, 1, 1):
            exif[ExifTags.Base.DateTime] = f"{taken:%Y:%m:%d %H:%M:%S}"
        return exif

    def profile(self) -> None:
        return None

    def decode(self, at_least: int | None = None) -> Pixels:
        half = at_least is not None and min(self.size) >= 2 * at_least
        # By default, LibRaw scales a photo by its brightest parts, and uses BT.709's curve.
        fixed = {"no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (2.4, 12.92)}
        pixels = self.raw.postprocess(use_camera_wb=True, half_size=half, **fixed)
        return pixels if pixels.shape[2] == 3 else Image.fromarray(pixels[..., 0])


@contextmanager
def opened(path: Path, page: int = 0) -> Iterator[Picture]:
    """Open a file by its content; any failure inside names the file."""
    path = Path(path)
    too_large = f"{path} has more than {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles one that is on its side.
        with path.open("rb") as file, _picture(path, file, page) as picture:
            if picture.size[0] * picture.size[1] > MAX_PIXELS:
                raise CamrankError(too_large)
            yield picture
    except Image.DecompressionBombError:
        raise CamrankError(too_large) from None
    except MemoryError:
        raise CamrankError(f"{path} does not fit in the free memory; scale it down") from None
    except FileNotFoundError:
        raise CamrankError(f"{path}: no such file") from None
    except UnidentifiedImageError:
        raise CamrankError(f"{path} is not a readable image; save it as JPEG or PNG") from None
    except DAMAGE as error:
        raise CamrankError(f"{path} cannot be read: {str(error).strip()}") from error


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1..8."""
    # The base method reads the header alone; PNG's own would decode the whole picture.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return int(orientation or 1) if orientation in range(1, 9) else 1


def turn_of(image: Image.Image) -> int:
    """The orientation that is left to apply: a TIFF is turned as it is decoded."""
    return 1 if image.format == "TIFF" else orientation_of(image)


@contextmanager
def _picture(path: Path, file: BinaryIO, page: int) -> Iterator[Picture]:
    start = file.read(32)
    # Most RAW files are TIFFs, of which Pillow would read the thumbnail.
    if path.suffix.lower() not in RAW_SUFFIXES or start.startswith((b"\xff\xd8", b"\x89PNG")):
        if start[4:8] == b"ftyp":
            _add_plugin(start[8:], path)
        image = Image.open(file)
        if image.format in ("JPEG", "MPO"):
            yield _Jpeg(image, path, file)
            return
        if ExifTags.Base.DNGVersion not in getattr(image, "tag_v2", ()):
            try:
                image.seek(page or image.tell())
            except TypeError as error:
                raise OSError(f"page {page + 1} is damaged or cut off") from error
            yield Picture(image, path)
            return
    rawpy = library("rawpy", path)
    try:
        file.seek(0)  # given a name, which must be UTF-8, LibRaw reads only what it needs
        with rawpy.imread(str(path) if str(path).isascii() else file) as raw:
            yield _Raw(raw, path, file)
    except rawpy.LibRawUnsufficientMemoryError:
        raise MemoryError from None
    except rawpy.LibRawError as error:
        raise OSError(
            "the RAW file is damaged, or from a camera that LibRaw does not know; export a JPEG"
        ) from error


def _add_plugin(brands: bytes, path: Path) -> None:
    if b"avi" in brands:
        if not import_module("PIL.features").check("avif"):  # conda-forge's Pillow lacks it
            library("pillow_avif", path)
    elif brands.startswith((b"he", b"mif1", b"msf1")):
        library("pi_heif", path).register_heif_opener()


def library(name: str, path: Path) -> ModuleType:
    """Import one of the optional libraries, for the file that needs it."""
    try:
        return import_module(name)
    except ImportError:
        raise CamrankError(
            f'{path} needs the library {name}; install it with pip install "camrank_d2[field]"'
        ) from None


def _has_deep_colour(image: Any) -> bool:
    """Whether it has 16 bits in each of several channels. Pillow would drop the lower 8."""
    if image.format == "TIFF":
        deep = 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    else:
        deep = image.format == "PNG" and any(";16" in tile[3] for tile in image.tile)
    return deep and image.mode in ("RGB", "RGBA")
