"""One picture of everything that a model says about a photo."""

import numpy as np

from ..structures.prediction import Prediction
from .drawing import views

GAP = 4


def panel(photo: np.ndarray, outputs: Prediction, longest: int | None = None) -> np.ndarray:
    """Photo, outlines by rank, fixation and uncertainty side by side; absent outputs are left out.

    Takes and returns (H, W, 3) uint8 RGB. `longest` is the longer side of each part: by default
    the photo's own, held between 256 and 1,024 pixels.
    """
    longest = longest or min(max(*photo.shape[:2], 256), 1024)
    parts = views(photo, outputs, longest).values()
    spaced = [np.pad(part, ((0, 0), (GAP, 0), (0, 0)), constant_values=255) for part in parts]
    return np.ascontiguousarray(np.hstack(spaced)[:, GAP:])
