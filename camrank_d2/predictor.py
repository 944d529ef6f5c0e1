"""Running a trained model on photos."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint.loading import load_model
from .checkpoint.model_file import find_model
from .conversion import rank_fields, to_prediction
from .errors import CamrankError
from .inference import as_tensor, batch_size, rank_targets, run_batches
from .modeling.box_prompt import outline_box
from .modeling.folding import fold_norms
from .modeling.postprocessing import Output
from .modeling.roi_heads.rank_head import RankHead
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
            model: "small", "base", "r50", a model file, or a training run's folder.
            device: "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.
            outputs: some of "mask", "fixation", "uncertainty" and "instances"; by default all
                that the model was trained on. The others cost no time.
            score_threshold: the least score of an instance; by default the model's own.
            precision: "auto" (bfloat16 if the device has it, else float32), "float32",
                "bfloat16" or "float16".
            backbone: a folder or file with the frozen backbone, to use instead of a download.
            thorough: also search a large photo tile by tile, for animals down to about 30 px.
        """
        settings = {
            "MODEL.DEVICE": device,
            "MODEL.PRECISION": precision,
            "MODEL.ZOOM.TILES": thorough,
            "MODEL.RANKING.SCORE_THRESHOLD": score_threshold,
            "MODEL.BACKBONE.PRETRAINED": backbone and str(backbone),
        }
        loaded = load_model(model, {k: v for k, v in settings.items() if v is not None})
        self.model, self.about = loaded.model, loaded.about
        self.model_file, self.zoom_keys = find_model(model), loaded.cfg.MODEL.ZOOM
        fold_norms(self.model)
        available = [name for name in OUTPUT_NAMES if name in self.model.output_names]
        self.outputs = (
            available if outputs is None else [outputs] if isinstance(outputs, str) else [*outputs]
        )
        if not self.outputs or not set(self.outputs) <= set(available):
            raise CamrankError(f"choose outputs from those of {model}: {', '.join(available)}")
        self.batch_size = batch_size(self.model.device)

    def run(self, photos: Sequence[np.ndarray]) -> list[Output]:
        """All of the network's work on (H, W, 3) uint8 RGB photos, as outputs on the host."""
        outputs, self.batch_size = run_batches(self.model, photos, self.outputs, self.batch_size)
        return outputs

    def finish(self, output: Output, height: int, width: int) -> Prediction:
        return to_prediction(
            output, height, width, self.about.rank_names, self.about.score_threshold
        )

    @property
    def search_time_head(self) -> RankHead:
        if (head := self.model.rank_head) is None or not head.timed:
            raise CamrankError(
                f"the model {self.about.name} was not trained on search times; use `small` or "
                "`base`, or train it on a dataset from `camrank label --times`"
            )
        return head

    def search_times(self, photo: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
        """(R,) seconds, for (H, W) bool masks."""
        return rank_targets(self.model, photo, masks)["targets"].ranks.seconds.cpu().numpy()

    def outline(self, photo: np.ndarray, box: Sequence[float]) -> tuple[np.ndarray, bool]:
        """The object in a box x0, y0, x1, y1 as (H, W) bool, and whether that is only a guess."""
        mask, guessed = outline_box(self.model, as_tensor(photo), box, self.zoom_keys)
        return mask.numpy(), guessed

    def rank(self, photo: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
        """The rank and time fields of an `Instance` with this (H, W) bool mask."""
        if self.model.rank_head is None or not self.about.rank_names:
            return {}
        return rank_fields(rank_targets(self.model, photo, [mask])["targets"].ranks, 0)
