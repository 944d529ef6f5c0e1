"""What the pixels of a mask, a soft map or an image of numbered objects stand for."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from ..errors import CamrankError
from .decoding import Pixels

White = Literal["object", "ignore"]

LARGEST_LABEL = 32  # a mask that is no brighter holds numbers, not shades
_CHROMA_NOISE = 32  # how far the channels of a grey picture drift apart in a lossy file
_VOC_IGNORE = (224, 224, 192)  # the colour of 255 in PASCAL VOC's palette
_SQUARE = np.ones((3, 3), np.uint8)


def to_grey(pixels: Pixels, path: Path) -> np.ndarray:
    """(H, W) numbers, at the file's own depth."""
    values, alpha = _layers(pixels)
    values = _on_black(values, alpha)
    if values.ndim == 2:
        return values
    if (_brightest(values) - np.minimum.reduce(_channels(values))).max() > _CHROMA_NOISE:
        raise CamrankError(f"{path} is in colour; save the map in grey, black for zero")
    return np.asarray(Image.fromarray(values).convert("L"))


def to_mask(pixels: Pixels, path: Path, white: White | None) -> np.ndarray:
    """(H, W) bool. On 0..255 the object is above 128, as in the toolboxes."""
    values, alpha = _layers(pixels)
    if alpha is not None and _is_cut_out(values, alpha):
        return _above_half(alpha)
    values = _on_black(values, alpha)
    in_colour = values.ndim == 3
    if in_colour:
        ignored = _ignored_colour(values, _indices(pixels, values), path, white)
        values = _brightest(values) * ~ignored
        if _is_painted(values):
            return values > 0
    elif (numbers := _numbers_beside_white(values, path, white)) is not None:
        return numbers > 0
    if values.dtype == np.uint8 and _is_photo(values, in_colour):
        raise CamrankError(f"{path} looks like a photo; give a mask, with objects white on black")
    return _above_half(values)


def to_labels(pixels: Pixels, path: Path, white: White | None) -> np.ndarray:
    """(H, W) integers, 0 for background."""
    paint, alpha = _layers(pixels)
    values = _on_black(paint, alpha)
    if values.ndim == 2:
        if values.dtype.kind == "f":
            if (values != np.rint(values)).any() or np.abs(values).max() >= 2**31:
                raise CamrankError(f"{path} holds fractions; labels must be whole numbers")
            values = values.astype(np.int32)
        numbers = _numbers_beside_white(values, path, white)
        labels = np.maximum(values, 0) if numbers is None else numbers  # -1 also means "ignore"
    else:
        indices = _indices(pixels, values)
        labels = _packed(values) if indices is None else indices
        labels = labels * ~_ignored_colour(values, indices, path, white)
    if alpha is not None and _is_cut_out(paint, alpha):
        black = (alpha == alpha.max()) & (alpha > 0) & (_brightest(values) == 0)
        if black.any():  # on a clear layer, black is a colour like the others
            labels = np.where(black, np.int32(labels.max()) + 1, labels)
    return labels


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def flatten(image: Image.Image, ground: str) -> Image.Image:
    flat = Image.new("RGB", image.size, ground)
    layer = image.convert("RGBA")
    flat.paste(layer, mask=layer)
    return flat


def _layers(pixels: Pixels) -> tuple[np.ndarray, np.ndarray | None]:
    """(H, W) numbers, or (H, W, 3) uint8 if in colour; and (H, W) uint8 alpha unless opaque."""
    if isinstance(pixels, Image.Image):
        if pixels.mode == "L" and not pixels.has_transparency_data:
            return np.asarray(pixels), None
        if is_deep(pixels):
            values = np.asarray(pixels)
            if not np.isfinite(values).all():
                raise ValueError("it holds values that are not numbers; paint them 0")
            return values.astype(values.dtype.newbyteorder("="), copy=False), None
        pixels = np.asarray(pixels.convert("RGBA" if pixels.has_transparency_data else "RGB"))
    shift = 8 * (pixels.itemsize - 1)
    alpha = None
    if pixels.shape[2] == 4 and pixels[..., 3].min() >> shift < 255:
        alpha = (pixels[..., 3] >> shift).astype(np.uint8)
    red, green, blue = _channels(pixels)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return np.ascontiguousarray(red), alpha
    colours = pixels[..., :3]
    if shift and colours.max() > 255:
        fine = len(np.unique(colours @ np.array([2**32, 2**16, 1], np.int64)))
        colours = colours >> shift
        if len(np.unique(_packed(colours))) < fine:
            raise ValueError("its colours differ by less than 8 bits show; save it in grey")
    return colours.astype(np.uint8, copy=False), alpha


def _on_black(values: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    if alpha is None:
        return values
    cover = (alpha if values.ndim == 2 else alpha[..., None]) / np.float32(255)
    flat = np.rint(values * cover).astype(values.dtype)
    if not flat.any() and alpha.min() == 0:  # black paint on a clear layer
        return alpha
    if flat.ndim == 3 and (flat == flat[..., :1]).all():  # only what is clear had a colour
        return np.ascontiguousarray(flat[..., 0])
    return flat


def _is_cut_out(values: np.ndarray, alpha: np.ndarray) -> bool:
    """Whether the clear part is the background, and not a margin round a picture on black."""
    if alpha.min() > 0:
        return False
    x, y, width, height = cv2.boundingRect(alpha)
    window = np.s_[y : y + height, x : x + width]
    lit = _brightest(values[window]) > 0
    if not alpha[window].all() or not lit.any():
        return True
    return bool(np.r_[lit[0], lit[-1], lit[:, 0], lit[:, -1]].mean() > 0.25)


def _above_half(values: np.ndarray) -> np.ndarray:
    peak = float(values.max())
    if peak <= LARGEST_LABEL and (values.dtype.kind != "f" or (values == np.rint(values)).all()):
        return values > 0
    return values > peak * 128 / 255


def _is_painted(brightest: np.ndarray) -> bool:
    """Whether it has flat colours on black, one for each object."""
    shades = np.flatnonzero(Image.fromarray(brightest).histogram())
    if shades[0] > 0 or len(shades) <= 5:
        return bool(shades[0] == 0)
    changes = np.count_nonzero((brightest[:, 1:] != brightest[:, :-1]) & (brightest[:, 1:] > 0))
    flat = bool(changes <= np.count_nonzero(brightest) / 4)
    return flat and len(np.unique(brightest[solid(brightest)])) >= 0.75 * len(shades)


def _is_photo(values: np.ndarray, in_colour: bool) -> bool:
    """Whether (H, W) uint8 has more shades between dark and light than outlines account for."""
    counts = np.asarray(Image.fromarray(values).histogram())
    shades = np.flatnonzero(counts)
    if len(shades) <= (8 if in_colour else LARGEST_LABEL + 1):
        return False
    margin = (shades[-1] - shades[0]) // 5
    dark, light = shades[0] + margin, shades[-1] - margin
    if counts[dark:light].sum() > values.size / 3:
        return True
    if not in_colour:  # a grey mask may have wide, soft outlines
        return False
    patches = cv2.erode(((values > dark) & (values < light)).view(np.uint8), _SQUARE)
    return bool(patches.sum() > min(counts[dark:].sum(), counts[:light].sum()) / 10)


def _numbers_beside_white(values: np.ndarray, path: Path, white: White | None) -> np.ndarray | None:
    """(H, W) labels, if they are small numbers and the white that many tools use for "ignore"."""
    peak = values.max()
    if peak not in (255, 65535) or values.min() != 0:
        return None
    is_white = values == peak
    numbers = values * ~is_white
    if white == "ignore" and not numbers.any():
        return numbers
    largest = numbers.max()
    if not 0 < largest < 200 or largest > max(LARGEST_LABEL, 2 * len(np.unique(numbers))):
        return None
    if white is None:
        numbered = numbers > 0
        outline = cv2.dilate(numbered.view(np.uint8), _SQUARE).view(bool) & ~numbered
        if not (solid(numbers) & numbered).any():
            return None  # specks, or a faint edge
        if is_white[outline].mean() <= 0.5:
            raise CamrankError(
                f"{path} holds {peak:g} beside numbers up to {largest:g}, so {peak:g} may be an "
                'object or mean "ignore"; say which with `camrank convert --white object|ignore`'
            )
    return values if white == "object" else numbers


def _ignored_colour(
    colours: np.ndarray, indices: np.ndarray | None, path: Path, white: White | None
) -> np.ndarray:
    """(H, W) bool: what a label image in colour marks as "ignore"."""
    if white == "object":
        return np.zeros(colours.shape[:2], bool)
    ignored = cv2.inRange(colours, np.array(_VOC_IGNORE), np.array(_VOC_IGNORE)) > 0
    if indices is not None and not ignored.any():
        numbers = _numbers_beside_white(indices, path, white)
        return ignored if numbers is None else numbers != indices
    return ignored


def _indices(pixels: Pixels, colours: np.ndarray) -> np.ndarray | None:
    """A palette's (H, W) indices, unless an optimiser has moved black from index 0."""
    if not isinstance(pixels, Image.Image) or pixels.mode != "P":
        return None
    indices = np.asarray(pixels)
    return None if indices[_brightest(colours) == 0].any() else indices


def solid(values: np.ndarray) -> np.ndarray:
    """(H, W) bool: where a pixel equals its eight neighbours."""
    shades = values if values.dtype == np.uint8 else values.astype(np.float32)
    return cv2.erode(shades, _SQUARE) == cv2.dilate(shades, _SQUARE)


def _channels(colours: np.ndarray) -> list[np.ndarray]:
    return [colours[..., channel] for channel in range(3)]


def _brightest(values: np.ndarray) -> np.ndarray:
    return values if values.ndim == 2 else np.maximum.reduce(_channels(values))


def _packed(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (channel.astype(np.int32) for channel in _channels(colours))
    return red << 16 | green << 8 | blue
