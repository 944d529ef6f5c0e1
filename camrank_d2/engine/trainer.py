"""The training loop: Detectron2's, with exact resume and saves that cannot lose work."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import TrainerBase, default_writers, hooks
from detectron2.utils import comm

from ..checkpoint.model_file import Header, save_model
from ..config.merging import flatten, plain
from ..data.loaders import build_train_loader
from ..data.splits import Source, checksum
from ..data.supervision import Example
from ..errors import CamrankError
from ..modeling import CamRankRCNN
from ..structures.prediction import ModelInfo
from ..utils.distributed import on_main, share_buffers
from ..utils.state_dicts import load_strictly, own_tensors, tensors_in
from .calibration import Outcome, calibrate
from .checkpoints import save_checkpoint
from .hooks import Overlays, Schedule, ShortHistory, deferred_signals
from .site import fit_site_scores, shifted_scores
from .step import Step
from .validation import evaluate, validation_score

logger = logging.getLogger(__name__)
MODEL_FILE = "model.safetensors"
# A resumed run may change its length, rates and machine, but not its model or its data.
_IDENTITY = ("MODEL.", "INPUT.", "SEED", "SOLVER.IMS_PER_BATCH", "DATASETS.VAL_F", "TEST.BEST")
_MACHINE = ("DEVICE", "PRECISION", "WEIGHTS", "PRETRAINED", "CACHE_DIR", "CACHE_GB", "MASK_FORMAT")


class Stopped(SystemExit):
    """A signal ended the run, after a checkpoint was saved."""


class Trainer(TrainerBase):
    def __init__(
        self,
        cfg: CfgNode,
        model: CamRankRCNN,
        header: Header,
        examples: Sequence[Example],
        sources: Sequence[Source],
        validation: Sequence[Source],
    ) -> None:
        """The `examples` are made from the `sources`."""
        super().__init__()
        self.cfg = cfg
        self.model = model
        self.header = header
        self.examples = examples
        self.sources, self.validation = sources, validation
        self.folder = Path(cfg.OUTPUT_DIR)
        self.step = Step(cfg, model)
        self.best: dict[str, Any] = {"merit": None, "iteration": None}  # as checkpoints spell it
        self.best_scores: list[dict[str, float]] = []
        self.max_iter = cfg.SOLVER.MAX_ITER
        self.register_hooks([hooks.IterationTimer(), Schedule(cfg, self.step.optimizer)])
        self.register_hooks([ShortHistory()])

    def resume(self, checkpoint: dict[str, Any], path: Path) -> None:
        now = self._identity
        for key, value in checkpoint["identity"].items():
            if now.get(key, value) != value:
                raise CamrankError(
                    f"{path} is from a run where {key} was {value!r}, and now it is {now[key]!r}; "
                    "set it back, or start a new run from it with MODEL.WEIGHTS"
                )
        load_strictly(self.model, tensors_in(checkpoint), path)
        self.step.load_state_dict(checkpoint["trainer"]["_trainer"])
        self.best = checkpoint["trainer"]["best"]
        self.start_iter = checkpoint["iteration"] + 1
        if self.best["iteration"] == checkpoint["iteration"]:
            on_main(self._save_model)  # a kill may have come between the two files
        logger.info("Resuming from %s at iteration %d", path, self.start_iter)

    def fit(self, begin: Callable[[], None]) -> None:
        """`begin` runs on the main process after the first step, before any file is written."""
        if self.start_iter >= self.max_iter:
            return
        self._begin = begin
        self._batches = iter(build_train_loader(self.cfg, self.examples, self.start_iter))
        # The loop would log a traceback for errors that are meant to be one line.
        logging.getLogger("detectron2.engine.train_loop").addFilter(_without_user_errors)
        try:
            with deferred_signals() as self._signals:
                self.train(self.start_iter, self.max_iter)
        finally:
            del self._batches  # ends the workers

    def run_step(self) -> None:
        self.step(self.iter, self._batches)
        if self.iter == self.start_iter:
            on_main(self._begin)
            if comm.is_main_process():
                writers = default_writers(str(self.folder), self.max_iter)
                self.register_hooks(
                    [Overlays(self.cfg.VIS_PERIOD), hooks.PeriodicWriter(writers, 20)]
                )
        done, period = self.iter + 1, self.cfg.TEST.EVAL_PERIOD
        final = done == self.max_iter
        judged = final or (bool(self.validation) and period > 0 and done % period == 0)
        signal = self._signal()
        if judged or signal or done % self.cfg.SOLVER.CHECKPOINT_PERIOD == 0:
            share_buffers(self.model)
            self.step.check_weights()
            if judged:
                self._judge()
            on_main(lambda: self._save(final))
            signal = self._signal()  # one may have come while it judged and saved
        if signal:
            logger.info("Stopped and saved after %d iterations; --resume continues", done)
            raise Stopped(128 + signal)

    def _signal(self) -> int:
        return max(comm.all_gather(max(self._signals, default=0)))

    def validate(self) -> tuple[list[dict[str, float]], list[Outcome]]:
        results = [evaluate(self.cfg, self.model, self._about, each) for each in self.validation]
        return [scores for scores, _ in results], [one for _, own in results for one in own]

    def _judge(self) -> None:
        """Without a validation set, the last model is the best."""
        at_site = bool(self.model.rehearsal_weight)
        shift = fit_site_scores(self.cfg, self.model, self._about, self.sources) if at_site else 0.0
        with shifted_scores(self.model, shift) as shifted:
            results, outcomes = self.validate()
        for source, scores in zip(self.validation, results, strict=True):
            named = {f"{source.name}/{key}": value for key, value in scores.items()}
            self.storage.put_scalars(**named, smoothing_hint=False)
        value = on_main(lambda: validation_score(results, self.cfg.TEST.BEST_METRIC))
        if self.best["merit"] is None or value >= self.best["merit"]:
            self.best = {"merit": value, "iteration": self.iter, "shift": shift}
            self.best_scores = results
            # Only the model file gets these, so that each fit starts from the same prior.
            trained = {output for example in self.examples for output in example.supervises}
            if at_site:  # its few held-out frames are too alike to fit the doubt on
                self.best["fitted"] = shifted
            elif trained & {"mask", "instances"}:
                self.best["fitted"] = calibrate(self.model, outcomes, "instances" in trained)

    def _save(self, final: bool) -> None:
        state = {
            "model": own_tensors(self.model),
            "trainer": {
                "iteration": self.iter,
                "_trainer": self.step.state_dict(),
                "best": self.best,
            },
            "iteration": self.iter,
            "header": self.header.to_metadata(),
            "identity": self._identity,
        }
        save_checkpoint(self.folder, state, final, self.cfg.SOLVER.KEEP_CHECKPOINTS)
        if self.best["iteration"] == self.iter:
            self._save_model()

    def _save_model(self) -> None:
        save_model(
            self.folder / MODEL_FILE, self.model, self.header, changed=self.best.get("fitted")
        )
        logger.info("%s is now the model of iteration %d", MODEL_FILE, self.best["iteration"] + 1)

    @property
    def _about(self) -> ModelInfo:
        return self.header.about(self.folder.name, self.model)

    @cached_property
    def _identity(self) -> dict[str, Any]:
        settings = {
            key: plain(value)
            for key, value in flatten(self.cfg)
            if key.startswith(_IDENTITY) and not key.endswith(_MACHINE)
        }
        return settings | {
            "the training data": [*dict.fromkeys(example.source for example in self.examples)],
            "the number of training images": len(self.examples),
            "the validation data": [source.name for source in self.validation],
            "the checksum of the photos and labels": checksum(
                [example.sample for example in self.examples]
                + [sample for source in self.validation for sample in source.dataset.samples]
            ),
            "the frozen backbone": self.header.fingerprint,
        }


def _without_user_errors(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], CamrankError | OSError))
