"""Which values of a 16-bit, 32-bit or floating-point picture are black and white."""

import numpy as np

_NARROW = 1 / 4  # of the scale: so are 14 bits in 16, and thermal cameras' counts
_STRAY = 0.1  # percent of the pixels, at each end


def photo_range(values: np.ndarray, stretch: bool) -> tuple[float, float]:
    """The file's whole scale; or with `stretch`, the photo's own range if it fills little of that.

    `values` is the photo, or an even sample of it, in any shape.
    """
    scales = (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        raise ValueError("it holds no numbers")
    top = next((top for top in scales if 0 <= values.min() <= values.max() <= top), None)
    if top and np.abs(np.rint(levels := values * (255 / top)) - levels).max() < 1e-3:
        return 0, top  # 8 bits, stored in more
    low, high = _without_strays(values)
    if top and (not stretch or high - low >= _NARROW * top or low == high):
        return 0, top
    return low, high if high > low else low + 1


def map_range(values: np.ndarray) -> tuple[float, float]:
    """The scale of an (H, W) soft map. It is never stretched, as a faint map means something."""
    low, peak = values.min(), values.max()
    if values.dtype.kind == "f" and low >= 0 and peak <= 1:
        return 0, 1
    if low >= 0 and peak <= 255 and (peak == 255 or (peak > 32 and values.itemsize > 2)):
        return 0, 255
    if values.dtype.kind != "f" and low >= 0 and peak <= 65535 and not 32 < peak < 255:
        return 0, 65535
    raise ValueError(
        f"its values run from {low:g} to {peak:g}, on an unknown scale; save it with 8 bits"
    )


def eight_bit(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint8 of the same shape. What is not a number is black."""
    levels = np.subtract(values, black, dtype=np.float64 if values.itemsize > 2 else np.float32)
    levels *= 255 / (white - black)
    np.minimum(np.fmax(levels, 0, out=levels), 255, out=levels)
    return np.rint(levels, out=levels).astype(np.uint8)


def _without_strays(values: np.ndarray) -> tuple[float, float]:
    """The range, without dead pixels or a "no data" margin that lie far outside the rest."""
    inner = values[(values > values.min()) & (values < values.max())]
    if inner.size:
        low, high = np.percentile(inner, (_STRAY, 100 - _STRAY))
        if high > low:
            values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return float(values.min()), float(values.max())
