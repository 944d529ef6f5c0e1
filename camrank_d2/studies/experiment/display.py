"""Where an image was on the screen, and how positions on the screen are counted."""

import re
from dataclasses import dataclass

import numpy as np

from ...errors import CamrankError

ON_A_SCREEN = ("centred", "fit", "shrink", "stretch")
# Where 0, 0 is, in fractions of the screen, and whether y runs down (1) or up (-1).
ORIGINS = {
    "top-left": (0, 0, 1),
    "bottom-left": (0, 1, -1),
    "centre": (0.5, 0.5, -1),
    "centre-down": (0.5, 0.5, 1),
}
UNITS = ("pixels", "fractions", "height", "norm")
_RECTANGLE = re.compile(r"(\d+)x(\d+)(?:([-+]\d+)([-+]\d+))?")
REMEDY = (
    f"pass --screen WxH with --placement {', '.join(ON_A_SCREEN)} or WxH+X+Y; "
    "or --placement image if x and y are image pixels"
)


@dataclass(frozen=True)
class Display:
    """What the user says of the geometry; None is unsaid. `placement` is one of:

    image: positions are on the image already. centred: at its own size. fit: as large as fits,
    centred. shrink: the same, but never enlarged. stretch: over the whole screen. WxH: at that
    size, centred. WxH+X+Y: at that size, with its top left corner at X, Y.
    """

    placement: str | None = None
    screen: tuple[int, int] | None = None  # width, height
    origin: str | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("origin", ORIGINS), ("units", UNITS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise CamrankError(f"--{name} {value}: choose from {', '.join(choices)}")
        if self.placement in (None, "image"):
            if self.screen is not None and self.placement is None:
                raise CamrankError(f"--screen does not say how images were shown; {REMEDY}")
            if self.screen is not None:
                raise CamrankError("--placement image means image pixels; leave out --screen")
            return
        box = _RECTANGLE.fullmatch(self.placement or "")
        if self.placement not in ON_A_SCREEN and not (box and int(box[1]) and int(box[2])):
            raise CamrankError(f"--placement {self.placement} is not understood; {REMEDY}")
        usual = self.origin in (None, "top-left") and self.units in (None, "pixels")
        if self.screen is None and not (box and box[3] and usual):
            raise CamrankError(f"--placement {self.placement} needs --screen, such as 1920x1080")
        if self.screen == (1, 1) and self.placement != "stretch":
            raise CamrankError(
                "--screen 1x1 hides the screen's shape; for fractions of the screen, give its "
                "size in pixels, and --units fractions"
            )

    @classmethod
    def parse(
        cls,
        placement: str | None = None,
        screen: str | None = None,
        origin: str | None = None,
        units: str | None = None,
    ) -> "Display":
        """From the command line's words."""

        def tidy(text: str | None) -> str | None:
            text = text and "".join(text.lower().split()).replace("center", "centre")
            return text and re.sub(r"(?<=\d)[×*,](?=\d)", "x", text).replace("centreed", "centred")

        size = None
        if screen is not None:
            if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", tidy(screen) or "")):
                raise CamrankError(f"--screen {screen}: give it in pixels, such as 1920x1080")
            size = int(match[1]), int(match[2])
        placement = tidy(placement)
        return cls("centred" if placement == "centre" else placement, size, tidy(origin), units)

    def rectangle(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Left, top, width and height on the screen of an image of this size."""
        box = _RECTANGLE.fullmatch(self.placement or "")
        if box and box[3]:
            return int(box[3]), int(box[4]), int(box[1]), int(box[2])
        if self.screen is None:
            return 0, 0, width, height
        across, down = self.screen
        if self.placement == "stretch":
            return 0, 0, across, down
        scale = min(across / width, down / height)
        if self.placement == "fit" or (self.placement == "shrink" and scale < 1):
            width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        elif box:
            width, height = int(box[1]), int(box[2])
        return (across - width) // 2, (down - height) // 2, width, height  # on whole pixels

    def frame(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The rectangle in the files' own origin and units; its height is negative if y runs up."""
        left, top, wide, high = self.rectangle(width, height)
        across, down = self.screen or (width, height)
        x0, y0, sign = ORIGINS[self.origin or "top-left"]
        sizes = ((1, 1), (across, down), (down, down), (across / 2, down / 2))
        x, y = sizes[UNITS.index(self.units or "pixels")]
        return (left - x0 * across) / x, sign * (top - y0 * down) / y, wide / x, sign * high / y


def to_image(points: np.ndarray, shown: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, 2) logged x, y to image pixels, given each image's (N, 4) frame and (N, 2) size."""
    # Rounding keeps a position on a pixel's edge from slipping to 394.99999.
    return ((points - shown[..., :2]) * sizes / shown[..., 2:]).round(4)
