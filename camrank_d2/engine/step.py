"""One optimiser step, on any device, in any number of processes."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import create_ddp_model
from detectron2.utils import comm
from detectron2.utils.events import get_event_storage

from ..errors import CamrankError
from ..modeling import CamRankRCNN
from ..utils.state_dicts import non_finite, summary
from .solver import build_optimizer, clip_gradients


class Step:
    def __init__(self, cfg: CfgNode, model: CamRankRCNN) -> None:
        self.cfg = cfg
        self.model = model.train()
        self.optimizer = build_optimizer(cfg, model)
        half = model.compute_dtype == torch.float16
        self.scaler = torch.amp.GradScaler(model.device.type, enabled=half)
        # Which parameters a process uses depends on the labels in its batch.
        self.network = create_ddp_model(
            model, device_ids=None, broadcast_buffers=False, find_unused_parameters=True
        )
        self.batch: list[dict[str, Any]] = []
        self.images: list[str] = []  # of the last step that changed the weights

    def __call__(self, iteration: int, batches: Iterator[list[dict[str, Any]]]) -> None:
        start = time.perf_counter()
        self.batch = next(batches)
        data_time = time.perf_counter() - start
        # Dropout and ROI sampling follow from the iteration, so there is no state to save.
        entropy = np.random.SeedSequence([self.cfg.SEED, iteration, comm.get_rank()])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        try:
            losses = self.network(self.batch)
            values = dict(zip(losses, torch.stack([*losses.values()]).tolist(), strict=True))
        except FloatingPointError:  # the RPN's own check
            values = {"the RPN's output": math.nan}
        images = [item["file_name"] for item in self.batch]
        reports = comm.all_gather((values, images))
        self._check(iteration, reports)

        self.optimizer.zero_grad()
        self.scaler.scale(sum(losses.values())).backward()
        if self.cfg.SOLVER.CLIP_GRADIENTS.ENABLED:
            self.scaler.unscale_(self.optimizer)
            clip_gradients(self.cfg, self.optimizer)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.images = [image for _, names in reports for image in names]

        terms = defaultdict(list)
        for report, _ in reports:
            for name, value in report.items():
                terms[name].append(value)
        means = {name: fmean(term) for name, term in terms.items()}
        get_event_storage().put_scalars(
            **means, total_loss=sum(means.values()), data_time=data_time
        )

    def check_weights(self) -> None:
        if broken := non_finite(self.model.state_dict()):
            raise CamrankError(
                f"weights are not finite ({summary(broken)}) after the step on "
                f"{', '.join(self.images)}; lower the learning rates and pass --resume"
            )

    def _check(self, iteration: int, reports: list[tuple[dict[str, float], list[str]]]) -> None:
        for values, images in reports:
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                weights = non_finite(dict(self.model.named_parameters()))
                cause = f", as are weights since the step on {', '.join(self.images)}"
                raise CamrankError(
                    f"iteration {iteration}: {', '.join(broken)} not finite on {', '.join(images)}"
                    f"{f'{cause} ({summary(weights)})' if weights else ''}; "
                    "check those images, or lower the learning rates, and pass --resume"
                )

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "grad_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Adam's moments come from the checkpoint, and its rates from the config."""
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(state["optimizer"] | {"param_groups": groups})
        if state["grad_scaler"]:
            self.scaler.load_state_dict(state["grad_scaler"])
