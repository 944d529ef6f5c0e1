"""Running a trained model on photos."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import overload

import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..io.images import read_photo, to_rgb
from ..labels.targets import Targets
from ..model_output import to_prediction
from ..modeling.folding import fold_norms
from ..modeling.postprocessing import Output
from ..prediction import Prediction
from ..rating import Rating
from ..weights.loading import load_model
from ..weights.model_file import find_model
from . import looks
from .rater import rate

Photo = str | Path | Image.Image | np.ndarray
OUTPUT_NAMES = ("mask", "fixation", "uncertainty", "instances")


class Predictor:
    """`Predictor()(photo)` gives a `Prediction`, and a list of photos gives a list of them."""

    def __init__(
        self,
        model: str | Path = "small",
        *,
        device: str | None = None,
        outputs: Iterable[str] | None = None,
        score_threshold: float | None = None,
        precision: str = "auto",
        backbone: str | Path | None = None,
        thorough: bool = False,
    ) -> None:
        """
        Args:
            model: "small", "base", a model file, or a training run's folder.
            device: "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.
            outputs: some of "mask", "fixation", "uncertainty" and "instances"; by default all
                that the model was taught. The others cost no time.
            score_threshold: the least score of an instance; by default the model's own.
            precision: "auto" (bfloat16 if the processor has it, else float32), "float32",
                "bfloat16" or "float16".
            backbone: a folder or file with the frozen backbone, to use instead of a download.
            thorough: also search a large photo tile by tile, for animals down to about 30 px.
        """
        settings = {
            "MODEL.DEVICE": device,
            "MODEL.PRECISION": precision,
            "MODEL.RANKING.SCORE_THRESHOLD": score_threshold,
            "MODEL.BACKBONE.PRETRAINED": backbone and str(backbone),
        }
        loaded = load_model(model, {k: v for k, v in settings.items() if v is not None})
        self.model, self.about = loaded.model, loaded.about
        self.model_file, self.thorough = find_model(model), thorough
        if thorough and not self.model.close_up_size:
            raise CamrankError(
                f"{model} has not learnt to look closer, so it cannot search tile by tile; "
                "train it with INPUT.CLOSE_UP_SIZE"
            )
        fold_norms(self.model)
        available = [name for name in OUTPUT_NAMES if name in self.model.output_names]
        self.outputs = (
            available if outputs is None else [outputs] if isinstance(outputs, str) else [*outputs]
        )
        if not self.outputs or not set(self.outputs) <= set(available):
            raise CamrankError(f"choose outputs from those of {model}: {', '.join(available)}")
        # A larger photo may be decoded down to this shorter side, and lose nothing.
        self.enough_pixels = (
            looks.ENOUGH_PIXELS if self.model.close_up_size and not thorough else None
        )

    @overload
    def __call__(self, photos: Photo) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, photos: Sequence[Photo]) -> list[Prediction]: ...

    def __call__(self, photos: Photo | Sequence[Photo]) -> Prediction | list[Prediction]:
        """A photo is a path, a PIL image, or an (H, W, 3) RGB array: uint8, or floats in 0..1."""
        stacked = isinstance(photos, np.ndarray) and photos.ndim == 4
        if isinstance(photos, Photo) and not stacked:
            pixels = read_pixels(photos)
            result = self.finish(self.look(pixels), *pixels.shape[:2])
            source = Path(photos) if isinstance(photos, str | Path) else None
            return replace(result, photo=pixels, about=self.about, source=source)
        return [self(photo) for photo in photos]  # type: ignore[union-attr]

    def look(self, photo: np.ndarray) -> Output:
        """All of the network's work on an (H, W, 3) uint8 RGB photo."""
        return looks.look(self.model, photo, self.outputs, self.thorough)

    def outline(self, photo: np.ndarray, box: Sequence[float]) -> np.ndarray:
        """(H, W) bool: the object in a box x0, y0, x1, y1, or the box's ellipse if none is seen."""
        return looks.outline(self.model, photo, box)

    def rate(self, photo: Photo, targets: Targets) -> list[Rating]:
        """A `Rating` for each given mask (H, W) or box x0, y0, x1, y1, whether found or not."""
        return rate(self, read_pixels(photo), targets)

    def finish(self, output: Output, height: int, width: int) -> Prediction:
        return to_prediction(
            output, height, width, self.about.rank_names, self.about.score_threshold
        )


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
