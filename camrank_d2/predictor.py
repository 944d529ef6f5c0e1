"""Running a trained model on photos."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from .checkpoint.loading import load_model
from .checkpoint.model_file import find_model
from .conversion import to_prediction
from .errors import CamrankError
from .modeling import looks
from .modeling.folding import fold_norms
from .modeling.postprocessing import Output
from .modeling.roi_heads.rank_head import SearchTimeHead
from .structures.prediction import Prediction

OUTPUT_NAMES = ("mask", "fixation", "uncertainty", "instances")


class BatchPredictor:
    """A stored model, ready for decoded photos. Surveys and ratings are built on it."""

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
                that the model was trained on. The others cost no time.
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

    def look(self, photo: np.ndarray) -> Output:
        """All of the network's work on an (H, W, 3) uint8 RGB photo."""
        return looks.look(self.model, photo, self.outputs, self.thorough)

    def outline(self, photo: np.ndarray, box: Sequence[float]) -> np.ndarray:
        """(H, W) bool: the object in a box x0, y0, x1, y1, or the box's ellipse if none is seen."""
        return looks.outline(self.model, photo, box)

    @property
    def search_time_head(self) -> SearchTimeHead:
        if self.model.timer is None:
            raise CamrankError(
                f"the model {self.about.name} was not trained on search times; use `small` or "
                "`base`, or train it on a dataset from `camrank label --times`"
            )
        return self.model.timer

    def search_times(self, photo: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
        """(R,) seconds, for (H, W) bool masks."""
        cues = torch.from_numpy(looks.cues_of(self.model, photo, masks))
        return self.search_time_head(cues).seconds.cpu().numpy()

    def finish(self, output: Output, height: int, width: int) -> Prediction:
        return to_prediction(
            output, height, width, self.about.rank_names, self.about.score_threshold
        )
