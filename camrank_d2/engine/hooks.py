"""What happens between steps."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.evaluation.evaluator import inference_context
from detectron2.solver import build_lr_scheduler

from ..conversion import to_host, to_prediction
from ..utils.distributed import STOP_SIGNALS
from ..visualization.overlay import panel
from .samples import draw_labels, stack

_HISTORY = 100


class Schedule(HookBase):
    """Sets each rate from the iteration alone, so a resumed run cannot take a wrong step."""

    def __init__(self, cfg: CfgNode, optimizer: torch.optim.Optimizer) -> None:
        cfg = cfg.clone()
        cfg.SOLVER.BASE_LR = cfg.SOLVER.BASE_LR or 1.0  # newer Detectron2 divides by it
        self._scheduler = build_lr_scheduler(cfg, optimizer)

    def before_step(self) -> None:
        self._scheduler.last_epoch = self.trainer.iter
        rates: dict[str, float] = {}
        for group, rate in zip(
            self.trainer.step.optimizer.param_groups, self._scheduler.get_lr(), strict=True
        ):
            group["lr"] = rate
            rates.setdefault(f"lr/{group['name']}", rate)
        self.trainer.storage.put_scalars(**rates, lr=[*rates.values()][0], smoothing_hint=False)


class Overlays(HookBase):
    """Shows TensorBoard a training sample's labels, above what the model makes of it."""

    def __init__(self, period: int) -> None:
        self._period = period

    def after_step(self) -> None:
        if self._period <= 0 or (self.trainer.iter + 1) % self._period:
            return
        model, item = self.trainer.model, self.trainer.step.batch[0]
        image = item["image"]
        with inference_context(model), torch.no_grad():
            output = model.predict(image[None], model.output_names)[0]
        outputs = to_prediction(
            to_host([output])[0],
            image.shape[1],
            image.shape[2],
            model.rank_names,
            model.score_threshold,
        )
        picture = panel(image.permute(1, 2, 0).contiguous().numpy(), outputs)
        picture = stack([draw_labels(item, self.trainer.cfg.MODEL.ROI_HEADS.NUM_CLASSES), picture])
        self.trainer.storage.put_image("truth and prediction", picture.transpose(2, 0, 1))


class ShortHistory(HookBase):
    """Detectron2 keeps a million values of each scalar; its writers need only the last few."""

    def after_step(self) -> None:
        for history in self.trainer.storage.histories().values():
            del history.values()[:-_HISTORY]


@contextmanager
def deferred_signals() -> Iterator[deque[int]]:
    """Collect Ctrl-C and SIGTERM instead of dying of them, so that the run can save first."""
    received: deque[int] = deque(maxlen=1)
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
