"""Reading photos and label images. One rule for both: a file is read as a viewer shows it."""

from contextlib import suppress
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..errors import CamrankError
from . import label_values
from .colour import profile_of, srgb_transform, to_srgb
from .decoding import DAMAGE, Pixels, opened, turn_of
from .depth import eight_bit, map_range, photo_range
from .label_values import White
from .photos import split_suffix

# For each EXIF orientation: whether to transpose, and then OpenCV's code for the flip.
_TURNS = {2: (0, 1), 3: (0, -1), 4: (0, 0), 5: (1, None), 6: (1, 1), 7: (1, -1), 8: (1, 0)}
_PAGED = (".tif", ".tiff", ".gif", ".webp", ".png")
_NO_PAGE = 0b101  # of a TIFF's NewSubfileType: a reduced copy, or a transparency mask
_BAND = 2**21  # pixels that are converted at a time, so that a large photo is never held twice


def image_header(path: Path) -> tuple[int, int, int]:
    """Height and width as displayed, and the EXIF orientation (1 is upright). Reads no pixels."""
    with opened(path) as picture:
        return picture.size[0], picture.size[1], picture.orientation


def image_size(path: Path) -> tuple[int, int]:
    """Height and width as displayed."""
    return image_header(path)[:2]


def image_format(path: Path) -> str | None:
    """Pillow's name for it, or RAW."""
    with opened(path) as picture:
        return picture.format


def pages_of(path: str | Path) -> list[int]:
    """The pages of a TIFF, or frames of an animation. One that cannot be opened comes last."""
    pages = [0]
    if split_suffix(str(path))[1] in _PAGED and Path(path).is_file():
        with suppress(CamrankError), opened(Path(path)) as picture:
            if picture.format != "TIFF":
                return list(range(getattr(getattr(picture, "image", None), "n_frames", 1)))
            for page in count(1):
                pages.append(page)
                try:
                    picture.image.seek(page)
                except EOFError:
                    return pages[:-1]
                except TypeError:  # Pillow's word for a page that is cut off
                    break
                if picture.exif().get(ExifTags.Base.NewSubfileType, 0) & _NO_PAGE:
                    pages.pop()
    return pages


def read_exif(path: Path) -> Image.Exif:
    """A photo's EXIF, with its Exif and GPS directories ready for `get_ifd`. Reads no pixels."""
    with opened(path) as picture:
        exif = picture.exif()
        for directory in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
            exif.get_ifd(directory)  # a TIFF's are read from the file, which is still open
        return exif


def on_its_side(shape: tuple[int, ...], size: tuple[int, ...]) -> bool:
    """Whether one (height, width) is portrait and the other landscape."""
    return (shape[0] - shape[1]) * (size[0] - size[1]) < 0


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
        return upright(_rgb(image, profile_of(image)), turn_of(image))
    except DAMAGE as error:
        raise CamrankError(f"cannot read the image: {error}") from error


def read_photo(path: Path, at_least: int | None = None, page: int = 0) -> np.ndarray:
    """(H, W, 3) uint8 sRGB. With `at_least` it may be smaller, down to that many pixels a side."""
    with opened(path, page) as picture:
        return upright(_rgb(picture.decode(at_least), picture.profile(), at_least), picture.turn)


def read_rgba(path: Path) -> np.ndarray:
    """(H, W, 4) uint8. A picture without transparency is opaque."""
    with opened(path) as picture:
        pixels, alpha = picture.decode(), None
        if isinstance(pixels, np.ndarray) and pixels.shape[2] == 4:
            pixels = Image.fromarray(eight_bit(pixels, 0, np.iinfo(pixels.dtype).max))
        if isinstance(pixels, Image.Image) and pixels.has_transparency_data:
            alpha = np.asarray(pixels.convert("RGBA"))[..., 3]
            pixels = pixels.convert("RGBA").convert("L" if pixels.mode == "LA" else "RGB")
        rgb = _rgb(pixels, picture.profile())
        alpha = np.full_like(rgb[..., 0], 255) if alpha is None else alpha
        return upright(np.dstack([rgb, alpha]), picture.turn)


def read_grey(path: Path) -> np.ndarray:
    """A soft map, such as a prediction or a fixation map: (H, W) uint8."""
    with opened(path) as picture:
        values = label_values.to_grey(picture.decode(), path)
        if values.dtype != np.uint8:
            values = eight_bit(values, *map_range(values))
        return upright(values, picture.turn)


def read_mask(path: Path, white: White | None = None) -> np.ndarray:
    """A binary mask: (H, W) bool. `white` says what 255 means beside small numbers."""
    with opened(path) as picture:
        mask = label_values.to_mask(picture.decode(), path, white)
        return upright(mask.view(np.uint8), picture.turn).view(bool)


def read_labels(path: Path, white: White | None = "object") -> np.ndarray:
    """An image of instance or rank numbers: (H, W) integers, 0 for background.

    A colour palette gives its indices. Other colours come as 0xRRGGBB. With `white=None`, a border
    of 255 round smaller numbers is background.
    """
    with opened(path) as picture:
        return upright(label_values.to_labels(picture.decode(), path, white), picture.turn)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transpose, flip = _TURNS.get(orientation, (0, None))
    if transpose:
        turned = np.empty((*pixels.shape[1::-1], *pixels.shape[2:]), pixels.dtype)
        pixels = cv2.transpose(pixels, turned)
    return pixels if flip is None else cv2.flip(pixels, flip, np.empty_like(pixels))


def _rgb(pixels: Pixels, profile: bytes | None, at_least: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8, reduced by a whole factor."""
    height, width = pixels.shape[:2] if isinstance(pixels, np.ndarray) else pixels.size[::-1]
    factor = max(min(height, width) // at_least, 1) if at_least else 1
    plain = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.shape[2] == 3
    if plain and factor == 1 and not srgb_transform(profile, "RGB"):
        return np.asarray(pixels)
    levels = _levels(pixels, int((height * width / _BAND) ** 0.5) + 1, stretch=not profile)
    rgb = np.empty((-(-height // factor), -(-width // factor), 3), np.uint8)
    rows = max(_BAND // (width * factor), 1) * factor
    for top in range(0, height, rows):
        band = _eight_bit_band(pixels, top, min(top + rows, height), levels)
        if band.has_transparency_data:
            band = label_values.flatten(band, "white")
        band = band if band.mode in ("L", "CMYK") else band.convert("RGB")
        rgb[top // factor : (top + rows) // factor] = to_srgb(band.reduce(factor), profile)
    return rgb


def _levels(pixels: Pixels, step: int, stretch: bool) -> tuple[float, float] | None:
    """Black and white of a photo with more than 8 bits, from one pixel in `step` each way."""
    if isinstance(pixels, np.ndarray):
        return None if pixels.itemsize == 1 else photo_range(pixels[::step, ::step, :3], stretch)
    if not label_values.is_deep(pixels):
        return None
    rows = (pixels.crop((0, y, pixels.width, y + 1)) for y in range(0, pixels.height, step))
    return photo_range(np.stack([np.asarray(row)[0, ::step].copy() for row in rows]), stretch)


def _eight_bit_band(
    pixels: Pixels, top: int, bottom: int, levels: tuple[float, float] | None
) -> Image.Image:
    if isinstance(pixels, Image.Image):
        band = pixels.crop((0, top, pixels.width, bottom))
        return Image.fromarray(eight_bit(np.asarray(band), *levels)) if levels else band
    values = pixels[top:bottom]
    if levels:
        alpha = (values[..., 3:] >> 8).astype(np.uint8)
        values = np.dstack([eight_bit(values[..., :3], *levels), alpha])
    return Image.fromarray(values)
