"""How outputs look: the colours, and the views that previews, panels and reports share."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..structures.prediction import Prediction

Colour = tuple[int, int, int]

# Okabe and Ito's blue, yellow and vermilion: they differ in lightness as well as hue, so they stay
# apart under colour blindness. Blue is hardest, as in the LSR paper.
_RANK_STOPS = ((0, 114, 178), (240, 228, 66), (213, 94, 0))
UNRANKED: Colour = (255, 255, 255)

VIEWS = ("photo", "outline", "fixation", "uncertainty")


@dataclass(frozen=True)
class Ramp:
    """Colours for probabilities 0..1, laid over a dimmed grey photo. Lightness only rises."""

    stops: tuple[Colour, ...]

    def paint(self, grey: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """(H, W) uint8 photo and (H, W) float32 map to (H, W, 3) uint8 RGB."""
        levels = cv2.convertScaleAbs(probability, alpha=255)
        colours = cv2.applyColorMap(levels, _blend(self.stops, 256)[:, None])
        opacity = _opacity(probability)
        dimmed = cv2.cvtColor(grey // 2, cv2.COLOR_GRAY2RGB)
        return cv2.blendLinear(colours, dimmed, opacity, 1 - opacity)

    def palette(self, count: int) -> np.ndarray:
        """(count, 4) uint8 RGBA, for probabilities evenly spaced from 0 to 1."""
        opacity = 255 * _opacity(np.linspace(0, 1, count))
        return np.c_[_blend(self.stops, count), opacity].astype(np.uint8)

    def legend(self) -> list[Colour]:
        """How 0, 0.1, ... 1 look over a mid-grey photo."""
        steps = np.linspace(0, 1, 11, dtype=np.float32)[None]
        painted = self.paint(np.full(steps.shape, 128, np.uint8), steps)
        return [(r, g, b) for r, g, b in painted[0].tolist()]


RAMPS = {
    "fixation": Ramp(((40, 60, 130), (33, 145, 140), (110, 205, 90), (253, 231, 37))),
    "uncertainty": Ramp(((90, 20, 130), (225, 70, 130), (255, 175, 125), (252, 253, 191))),
}


def _opacity(probability: np.ndarray) -> np.ndarray:
    return np.clip(2.5 * probability, 0, 0.85)


def _blend(stops: tuple[Colour, ...], count: int) -> np.ndarray:
    """(count, 3) uint8 colours, evenly spaced along the stops."""
    at = np.linspace(0, len(stops) - 1, count)
    channels = [np.interp(at, range(len(stops)), channel) for channel in zip(*stops, strict=True)]
    return np.rint(channels).T.astype(np.uint8, order="C")


def rank_colours(num_ranks: int) -> list[Colour]:
    """RGB of ranks 1..K."""
    return [(r, g, b) for r, g, b in _blend(_RANK_STOPS, num_ranks).tolist()]


def views(photo: np.ndarray, outputs: Prediction, longest: int) -> dict[str, np.ndarray]:
    """An (H, W, 3) RGB photo as the pictures that VIEWS names, in that order.

    Each is (h, w, 3) uint8 RGB with `longest` as its longer side. Absent outputs have no view.
    """
    size = _fitted(photo, longest)
    found = {"photo": resize(photo, size)}
    if outputs.mask is not None or outputs.instances is not None:
        found["outline"] = _outlines(found["photo"], outputs)
    grey = cv2.cvtColor(found["photo"], cv2.COLOR_RGB2GRAY)
    for kind, ramp in RAMPS.items():
        if (probability := getattr(outputs, kind)) is not None:
            found[kind] = ramp.paint(grey, resize(probability, size).astype(np.float32))
    return found


def _fitted(image: np.ndarray, longest: int) -> tuple[int, int]:
    scale = longest / max(image.shape[:2])
    return max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """An (H, W) or (H, W, 3) picture with no side over `longest`."""
    while max(image.shape[:2]) >= 2 * longest:  # exact halving is OpenCV's fast way to average
        image = resize(image, _fitted(image, max(image.shape[:2]) // 2))
    return resize(image, _fitted(image, longest)) if max(image.shape[:2]) > longest else image


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    # Averaging areas is slow, and only pays off where bilinear sampling would skip pixels.
    method = cv2.INTER_AREA if image.shape[1] > 2 * size[0] else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=method)


def _outlines(photo: np.ndarray, outputs: Prediction) -> np.ndarray:
    """The mask as a thin white line, under each instance in the colour of its rank."""
    canvas = photo.copy()
    size = (canvas.shape[1], canvas.shape[0])
    width = max(2, round(max(size) / 160))
    if outputs.mask is not None:
        _trace(canvas, resize(outputs.mask, size) > 0.5, UNRANKED, width // 2, 0)
    colours = rank_colours(len(outputs.rank_names))
    for instance in sorted(outputs.instances or (), key=lambda instance: instance.score):
        # A decoded mask is column-major: resizing its transpose spares a full-size copy.
        region = resize(instance.mask.T.view(np.uint8) * np.uint8(255), size[::-1]).T
        if size[0] > outputs.width:  # enlarged: round off the pixels' steps
            region = cv2.GaussianBlur(region, (0, 0), 0.6 * size[0] / outputs.width)
        colour = colours[instance.rank - 1] if instance.rank else UNRANKED
        _trace(canvas, region > 127, colour, width, 0.2)
    return canvas


def _trace(canvas: np.ndarray, region: np.ndarray, colour: Colour, width: int, tint: float) -> None:
    """Outline an (H, W) bool region, on a contrasting edge so that it shows on any ground."""
    inside = region.astype(np.uint8, order="C")
    if tint:
        tinted = cv2.transform(canvas, np.c_[(1 - tint) * np.eye(3), np.multiply(tint, colour)])
        cv2.copyTo(tinted, inside, canvas)
    contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    edge = (255, 255, 255) if colour[0] < 64 else (20, 20, 20)
    cv2.drawContours(canvas, contours, -1, edge, width + 2, cv2.LINE_AA)
    cv2.drawContours(canvas, contours, -1, colour, width, cv2.LINE_AA)
