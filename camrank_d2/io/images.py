"""Reading photos and label images. One rule for both: a file is read as a viewer shows it."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import CamrankError

MAX_PIXELS = 200_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is lower

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error)
_CHROMA_NOISE = 32  # how far the channels of a grey picture drift apart in a lossy file
LARGEST_LABEL = 32  # a mask that is no brighter holds numbers, not shades


def image_header(path: Path) -> tuple[int, int, int]:
    """Height and width as displayed, and the EXIF orientation (1 is upright). Reads no pixels."""
    with _opened(path) as image:
        orientation = _orientation(image)
        width, height = image.size
        if orientation >= 5 and image.format != "TIFF":
            width, height = height, width
        return height, width, orientation


def image_size(path: Path) -> tuple[int, int]:
    """Height and width as displayed."""
    return image_header(path)[:2]


def is_jpeg(path: Path) -> bool:
    with _opened(path) as image:
        return image.format in ("JPEG", "MPO")


def require_fit(
    label: str, shape: tuple[int, ...], photo: Path, size: tuple[int, int], resizable: bool = True
) -> None:
    """Refuse a label whose (height, width) is not the photo's, and say why if EXIF is the cause."""
    if shape == size:
        return
    sizes = f"{label} is {shape[1]}x{shape[0]}, but {photo} is {size[1]}x{size[0]}"
    if shape != size[::-1]:
        remedy = "if it is only scaled, use `camrank convert --resize-labels`"
        raise CamrankError(f"{sizes}; {remedy if resizable else 'use the photo that was labelled'}")
    if photo.is_file() and image_header(photo)[2] >= 5:
        raise CamrankError(
            f"{sizes} as shown: it fits only the unrotated photo. "
            "Rotate the label, or remove the photo's EXIF orientation"
        )
    raise CamrankError(f"{sizes}; one of them is on its side, so rotate it")


def to_rgb(image: Image.Image) -> np.ndarray:
    """A PIL image of any mode as displayed: (H, W, 3) uint8 RGB."""
    try:
        return _rgb(_upright(image))
    except _DAMAGE as error:
        raise CamrankError(f"cannot read the image: {error}") from error


def read_photo(path: Path, at_least: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8 RGB. With `at_least`, a JPEG may come smaller, down to that many pixels."""
    with _opened(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return _rgb(_upright(image))


def read_rgba(path: Path) -> np.ndarray:
    """(H, W, 4) uint8. A picture without transparency is opaque."""
    with _opened(path) as image:
        return np.asarray(_upright(image).convert("RGBA"))


def read_grey(path: Path) -> np.ndarray:
    """A soft map, such as a prediction or a fixation map: (H, W) uint8."""
    with _opened(path) as image:
        values = _values(_upright(image))
        if values.ndim == 2:
            return _eight_bit(values)
        if (_brightest(values) - np.minimum.reduce(_channels(values))).max() > _CHROMA_NOISE:
            raise CamrankError(f"{path} is in colour; save the map in grey, black for zero")
        return np.asarray(Image.fromarray(values).convert("L"))


def read_mask(path: Path) -> np.ndarray:
    """A binary mask: (H, W) bool. On 0..255 the object is above 128, as in the toolboxes."""
    with _opened(path) as image:
        values = _values(_upright(image))
    if values.ndim == 3:
        values = _brightest(values)
        shades = np.flatnonzero(Image.fromarray(values).histogram())
        if shades[0] == 0 and len(shades) <= 5:  # flat colours on black, one per object
            return values > 0
    peak = float(values.max())
    if peak <= LARGEST_LABEL and values.dtype.kind != "f":
        return values > 0
    return values > peak * 128 / 255


def read_labels(path: Path) -> np.ndarray:
    """An image of instance or rank numbers: (H, W) integers, 0 for background.

    A colour palette gives its indices. Other colours come as 0xRRGGBB.
    """
    with _opened(path) as image:
        upright = _upright(image)
        values = _values(upright)
    if values.ndim == 2:
        if values.dtype.kind == "f" and (values != np.rint(values)).any():
            raise CamrankError(f"{path} holds fractions; labels must be whole numbers")
        return values.astype(np.int32) if values.dtype.kind == "f" else values
    red, green, blue = (channel.astype(np.int32) for channel in _channels(values))
    colours = red << 16 | green << 8 | blue
    if upright.mode == "P":
        indices = np.asarray(upright)
        if not indices[colours == 0].any():  # else an optimiser has moved black from index 0
            return indices
    return colours


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open a file by its content, whatever its extension; any failure inside names the file."""
    too_large = f"{path} has more than {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        # Given a path, Pillow maps a grey TIFF into memory, and scrambles one that is on its side.
        with (
            warnings.catch_warnings(),
            Path(path).open("rb") as f,
        ):
            warnings.simplefilter("ignore")
            image = Image.open(f)
            if image.width * image.height > MAX_PIXELS:
                raise CamrankError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise CamrankError(too_large) from None
    except FileNotFoundError:
        raise CamrankError(f"{path}: no such file") from None
    except UnidentifiedImageError:
        raise CamrankError(f"{path} is not a readable image; save it as JPEG or PNG") from None
    except _DAMAGE as error:
        raise CamrankError(f"{path} cannot be read: {error}") from error


def _orientation(image: Image.Image) -> int:
    # The base method reads the header alone; PNG's own would decode the whole picture.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return orientation if orientation in _TURNS else 1


def _upright(image: Image.Image) -> Image.Image:
    turn = _TURNS.get(_orientation(image))
    image.load()
    # Pillow turns a TIFF by itself.
    return image if turn is None or image.format == "TIFF" else image.transpose(turn)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _eight_bit(values: np.ndarray) -> np.ndarray:
    """Scale 16-bit values, or floats in 0..1, to uint8."""
    if values.dtype == np.uint8:
        return values
    top = 1 if values.dtype.kind == "f" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values are outside 0..{top}; save it with 8 or 16 bits")
    return np.rint(values.astype(np.float32) * (255 / top)).astype(np.uint8)


def _flatten(image: Image.Image, ground: str) -> Image.Image:
    flat = Image.new("RGB", image.size, ground)
    layer = image.convert("RGBA")
    flat.paste(layer, mask=layer)
    return flat


def _rgb(image: Image.Image) -> np.ndarray:
    if _is_deep(image):
        image = Image.fromarray(_eight_bit(np.asarray(image)))
    elif image.has_transparency_data:
        image = _flatten(image, "white")
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _from_inks(image)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_inks(image: Image.Image) -> Image.Image:
    """CMYK numbers mean little without the profile of their inks."""
    from PIL import ImageCms

    inks, screen = BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
    try:
        return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    except ImageCms.PyCMSError as error:
        raise ValueError("its colour profile is damaged; save it as RGB") from error


def _channels(colours: np.ndarray) -> list[np.ndarray]:
    return [colours[..., channel] for channel in range(3)]


def _brightest(colours: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(_channels(colours))


def _values(image: Image.Image) -> np.ndarray:
    """A label image's own numbers, (H, W); or (H, W, 3) uint8 if it is in colour."""
    if image.mode == "L" or _is_deep(image):
        return np.asarray(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = _flatten(layer, "black")
        alpha = np.asarray(layer.getchannel("A"))
        if image.getbbox() is None and alpha.min() == 0:  # black paint on a clear layer
            return alpha
    colours = np.asarray(image.convert("RGB"))
    red, green, blue = _channels(colours)
    grey = np.array_equal(red, green) and np.array_equal(red, blue)
    return np.ascontiguousarray(red) if grey else colours
