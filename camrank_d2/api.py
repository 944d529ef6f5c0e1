"""The Python interface: photos in any form in, and results that draw and save themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

import numpy as np
from PIL import Image

from .errors import CamrankError
from .inference import in_batches
from .media.images import read_photo, to_rgb
from .predictor import BatchPredictor
from .rating.rate import rate
from .rating.targets import Targets
from .results.report import write_report
from .results.writer import PredictionWriter
from .structures.prediction import ModelInfo, Prediction
from .structures.rating import Rating
from .utils.folders import new_folder
from .visualization.overlay import panel

Photo = str | Path | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class PhotoPrediction(Prediction):
    """A `Prediction` with its photo."""

    photo: np.ndarray = field(repr=False)  # (H, W, 3) uint8 RGB
    about: ModelInfo
    source: Path | None = None  # the photo's file, if it came from one

    def draw(self) -> Image.Image:
        """The photo, outlines by rank, fixation and uncertainty, side by side."""
        return Image.fromarray(panel(self.photo, self))

    def save(self, folder: str | Path, name: str | None = None, overwrite: bool = False) -> None:
        """Write a prediction folder for this photo alone, with its report.

        The files are called `name`: by default the stem of the photo's file, or else "image".
        """
        name = name or (self.source.stem if self.source else "image")
        inputs = [self.source] if self.source else []
        with new_folder(Path(folder), overwrite, inputs, command="predict") as staging:
            writer = PredictionWriter(staging, self.about)
            writer.finish([writer.add(name, 1, self.source, self, photo=self.photo)])
            write_report(staging)


class Predictor(BatchPredictor):
    """`Predictor()(photo)` gives a `Prediction`, and a list of photos gives a list of them."""

    @overload
    def __call__(self, photos: Photo) -> PhotoPrediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, photos: Sequence[Photo]) -> list[PhotoPrediction]: ...

    def __call__(self, photos: Photo | Sequence[Photo]) -> PhotoPrediction | list[PhotoPrediction]:
        """A photo is a path, a PIL image, or an (H, W, 3) RGB array: uint8, or floats in 0..1."""
        stacked = isinstance(photos, np.ndarray) and photos.ndim == 4
        if isinstance(photos, Photo) and not stacked:
            return self([photos])[0]
        read = ((photo, read_pixels(photo)) for photo in photos)  # type: ignore[union-attr]
        results = []
        for batch in in_batches(((pair, pair[1].size // 3) for pair in read), self.batch_size):
            for (photo, pixels), output in zip(batch, self.run([p for _, p in batch]), strict=True):
                source = Path(photo) if isinstance(photo, str | Path) else None
                fields = vars(self.finish(output, *pixels.shape[:2]))
                results.append(
                    PhotoPrediction(**fields, photo=pixels, about=self.about, source=source)
                )
        return results

    def rate(self, photo: Photo, targets: Targets) -> list[Rating]:
        """A `Rating` for each given mask (H, W) or box x0, y0, x1, y1, whether found or not."""
        return rate(self, read_pixels(photo), targets)


def read_pixels(photo: Photo) -> np.ndarray:
    if isinstance(photo, str | Path):
        return read_photo(Path(photo))
    if isinstance(photo, Image.Image):
        return to_rgb(photo)
    array = np.asarray(photo)
    if array.dtype.kind == "f" and array.size and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    if (
        array.dtype != np.uint8
        or not array.size
        or array.shape[2:] not in ((), (3,), (4,))
        or array.ndim < 2
    ):
        raise CamrankError(
            f"cannot read a {array.dtype} array of shape {array.shape} as a photo; "
            "give (height, width, 3) RGB, as uint8 or as floats from 0 to 1"
        )
    return to_rgb(Image.fromarray(array))
