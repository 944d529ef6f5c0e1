"""A whole run: guard the folder, train, then score the best model on the test sets."""

import logging
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng

from ..checkpoint.initialisation import initialise, starting_weights
from ..checkpoint.loading import build, check_device, load_for_config
from ..checkpoint.model_file import Header, save_model
from ..config import is_stock
from ..data.splits import Source, open_sources, training_sources
from ..data.supervision import BRANCHES, fit_branches, plan_examples, trained_on
from ..errors import CamrankError
from ..metrics.tables import save_scores
from ..utils.distributed import on_main
from ..utils.folders import atomic_write, claim_folder, locked
from ..utils.state_dicts import read_weights
from .checkpoints import FINAL, latest_checkpoint, run_files
from .rehearsal import check_forgetting, store_rehearsal
from .search_time import fit_search_time, timed_sources
from .site import before_and_after, plan_site
from .solver import fit_schedule
from .stock import StockModel, open_stock_sources, train_stock
from .trainer import MODEL_FILE, Trainer
from .validation import evaluate

logger = logging.getLogger(__name__)
RUN_CONFIG = "run_config.yaml"
_SCENES = ".camrank-scenes-"  # they show the user's photos, so they stay in the user's folder
Scores = dict[str, dict[str, float]]


def run(
    cfg: CfgNode, *, resume: bool = False, eval_only: bool = False, overwrite: bool = False
) -> Scores:
    """Returns each test set's scores, on the main process."""
    cfg, folder = cfg.clone(), Path(cfg.OUTPUT_DIR)
    check_device(cfg.MODEL.DEVICE)
    if resume and overwrite:
        raise CamrankError("--resume keeps the earlier run and --overwrite removes it; choose one")
    tests = open_stock_sources(cfg) if is_stock(cfg) else open_sources(cfg, "TEST")
    with ExitStack() as stack:
        if eval_only:
            if not tests:
                raise CamrankError("DATASETS.TEST is empty; name a dataset or give its folder")
            stack.enter_context(_logging(None))
        else:
            on_main(lambda: stack.enter_context(_claimed(cfg, resume, overwrite)))
            stack.enter_context(_logging(folder / "log.txt"))
            if is_stock(cfg):
                train_stock(cfg, resume, partial(_begin, folder, cfg.dump(), overwrite))
            else:
                with TemporaryDirectory(prefix=_SCENES, dir=folder) as scratch:
                    _train(cfg, resume, overwrite, Path(scratch))
        weights = eval_only and not resume and cfg.MODEL.WEIGHTS
        weights = weights or folder / (FINAL if is_stock(cfg) else MODEL_FILE)
        return _test(cfg, weights, tests, overwrite) if tests else {}


def _train(cfg: CfgNode, resume: bool, overwrite: bool, scratch: Path) -> None:
    folder, as_given = Path(cfg.OUTPUT_DIR), cfg.dump()
    sources, validation = training_sources(cfg)
    timed = timed_sources(sources) if cfg.MODEL.RANKING.ENABLED else []
    if timed and cfg.MODEL.WEIGHTS and all(s.allowed == {"search_time"} for s in sources):
        begin = partial(_begin, folder, as_given, overwrite)
        timed = timed_sources(
            open_sources(cfg, "TRAIN")
        )  # with nothing to choose, none is held out
        on_main(lambda: _fit_search_time(cfg, cfg.MODEL.WEIGHTS, timed, begin))
        return
    cfg.MODEL.RANKING.CUES |= bool(timed)
    examples = plan_examples(cfg, sources)
    if cfg.DATASETS.VAL_FRACTION and not validation:
        logger.warning(
            "No image is held out, so the last model is kept unchecked: there are too few. "
            "Give other photos as DATASETS.VAL."
        )
    last = on_main(lambda: _resume_point(folder)) if resume else None
    checkpoint = read_weights(last) if last else None
    if last and checkpoint is not None and "identity" not in checkpoint:
        raise CamrankError(f"{last} is not a camrank checkpoint; start from it with MODEL.WEIGHTS")
    if last and checkpoint and Header.from_metadata(checkpoint["header"], last).old_config:
        raise CamrankError(
            f"{last} is from an earlier version; start a new run from it with MODEL.WEIGHTS"
        )
    start = None if last else starting_weights(cfg)
    earlier = Header.from_metadata(checkpoint["header"], last) if last and checkpoint else None
    earlier = start.header if start else earlier

    examples = plan_site(cfg, examples, earlier, scratch)
    trained = trained_on(cfg, examples)
    for output, names in trained.items():
        images = sum(output in example.supervises for example in examples)
        logger.info("%s is trained on %d images of %s", output, images, ", ".join(names))
    inherited = earlier.trained_on if earlier else {}
    kept = [o for o in inherited if o not in trained and cfg.MODEL[BRANCHES[o]].ENABLED]
    if "rank" in kept and earlier and len(earlier.rank_names) != cfg.MODEL.ROI_HEADS.NUM_CLASSES:
        kept.remove("rank")
    if "search_time" in kept and "rank" not in kept:
        kept.remove("search_time")
        if timed and "rank" in trained:
            trained["search_time"] = []  # its weights are the prior of the new fit
        else:
            logger.warning("The model will give no search times: its new ranks are not of times")
    # Search times that are fitted again at the end need not hold the backbone still.
    refitted = ("rank", "search_time") if timed and "search_time" in kept else ()
    if frozen := [output for output in kept if output not in refitted]:
        logger.info("Kept as they are: %s, and so the backbone", ", ".join(frozen))
    if "rank" not in trained:
        cfg.INPUT.PAIR_PROB = 0.0
    trained = {
        o: [*dict.fromkeys([*inherited.get(o, ()), *trained.get(o, ())])] for o in (*trained, *kept)
    }
    for branch in fit_branches(cfg, trained):
        logger.info("MODEL.%s is off: no training image has labels for it", branch)
    fit_schedule(cfg, len(examples))

    if cfg.SEED < 0:
        drawn = int(comm.shared_random_seed())
        cfg.SEED = checkpoint["identity"]["SEED"] if checkpoint else drawn
    seed_all_rng(cfg.SEED)
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    model = build(cfg)
    if not last or (earlier and earlier.fingerprint):
        initialise(cfg, model, start)
    model.keep(frozen)
    scales = [s.dataset.rank_names for s in sources if "rank" in s.allowed and s.dataset.rank_names]
    rank_names = (
        earlier.rank_names if earlier and "rank" in kept else scales[0] if "rank" in trained else ()
    )
    header = Header.describe(cfg, trained, rank_names, model.backbone.fingerprint)
    header.restrict(model)

    trainer = Trainer(cfg, model, header, examples, sources, validation)
    if last and checkpoint:
        trainer.resume(checkpoint, last)
        del checkpoint
    logger.info("Training on %s in %s", model.device, model.compute_dtype)
    before = trainer.validate()[0] if start and start.header else []
    trainer.fit(lambda: None if last else _begin(folder, as_given, overwrite))
    for source, then, now in zip(validation, before, trainer.best_scores, strict=False):
        if now:  # only the main process has scores
            logger.info("On %s:\n%s", source.name, before_and_after(source.dataset, then, now))
    if model.rehearsal_weight:
        photos = [sample for source in validation or sources for sample in source.dataset.samples]
        check = partial(check_forgetting, cfg, folder / MODEL_FILE, photos, trainer.best["shift"])
        logger.info("Forgetting: %s", on_main(check))
    if cfg.MODEL.REHEARSAL.STORE and any("instances" in one.supervises for one in examples):
        on_main(lambda: store_rehearsal(cfg, folder / MODEL_FILE, examples))
    if timed:
        on_main(lambda: _fit_search_time(cfg, folder / MODEL_FILE, timed))


def _fit_search_time(
    cfg: CfgNode, start: str | Path, timed: list[Source], begin: Callable[[], None] = lambda: None
) -> None:
    logger.info("search_time is fitted on %s", ", ".join(source.name for source in timed))
    model, header = fit_search_time(cfg, start, timed)
    begin()
    save_model(Path(cfg.OUTPUT_DIR, MODEL_FILE), model, header)


def _resume_point(folder: Path) -> Path | None:
    last = latest_checkpoint(folder)
    if last is None and (folder / MODEL_FILE).exists():
        raise CamrankError(
            f"{folder} holds a model but no checkpoint to resume; choose another OUTPUT_DIR"
        )
    if last is None:
        logger.warning("%s holds no checkpoint to resume: starting from iteration 0", folder)
    return last


def _begin(folder: Path, config: str, overwrite: bool) -> None:
    """Only now that the new run has taken a step does an earlier one go."""
    for file in run_files(folder) if overwrite else ():
        file.unlink()
    with atomic_write(folder / RUN_CONFIG) as file:
        file.write_text(config, encoding="utf-8")


@contextmanager
def _claimed(cfg: CfgNode, resume: bool, overwrite: bool) -> Iterator[None]:
    folder = Path(cfg.OUTPUT_DIR)
    earlier = run_files(folder)
    if earlier and not (folder / RUN_CONFIG).is_file():
        raise CamrankError(
            f"{earlier[0]} was not written by `camrank train`; set another OUTPUT_DIR"
        )
    if earlier and not (resume or overwrite):
        raise CamrankError(
            f"{folder} holds an earlier run; pass --resume or --overwrite, or set OUTPUT_DIR"
        )
    start = Path(cfg.MODEL.WEIGHTS).resolve()
    inputs = {start, start / MODEL_FILE} if cfg.MODEL.WEIGHTS else set()
    if overwrite and inputs.intersection(file.resolve() for file in earlier):
        raise CamrankError(f"--overwrite would remove {cfg.MODEL.WEIGHTS}; set another OUTPUT_DIR")
    with locked(folder):
        for torn in folder.glob(".*.partial"):  # left by a kill during a save
            torn.unlink()
        for scenes in folder.glob(f"{_SCENES}*"):
            shutil.rmtree(scenes)
        yield


def _test(cfg: CfgNode, weights: str | Path, tests: Sequence[Source], overwrite: bool) -> Scores:
    model: Any
    if is_stock(cfg):
        about = (model := StockModel(cfg, Path(weights))).about
    else:
        model, cfg, _, about = load_for_config(cfg, weights)
    scores = {}
    for index, source in enumerate(tests):
        repeated = any(other.name == source.name for other in tests[:index])
        folder = on_main(partial(_result_folder, cfg, source, overwrite and not repeated))
        scores[folder.name] = evaluate(cfg, model, about, source, folder)[0]
        logger.info("Predictions, scores.json and report.html are in %s", folder)
    if comm.is_main_process():
        table = _free_name(Path(cfg.OUTPUT_DIR, "inference", "scores.csv"), overwrite)
        logger.info("%s:\n%s", table, save_scores(table, scores))
    return scores


def _result_folder(cfg: CfgNode, source: Source, overwrite: bool) -> Path:
    """OUTPUT_DIR/inference/<dataset>, numbered if that is taken."""
    first = Path(cfg.OUTPUT_DIR, "inference", re.sub(r"\s", "_", source.name))
    claim_folder(folder := _free_name(first, overwrite), overwrite)
    return folder


def _free_name(first: Path, overwrite: bool) -> Path:
    stem, suffix = (first.name, "") if first.is_dir() else (first.stem, first.suffix)
    numbered = (first.with_name(f"{stem}-{number}{suffix}") for number in count(2))
    return first if overwrite or not first.exists() else next(p for p in numbered if not p.exists())


@contextmanager
def _logging(file: Path | None) -> Iterator[None]:
    handlers: list[logging.Handler] = [logging.NullHandler()]
    if comm.is_main_process():
        handlers = [logging.StreamHandler(sys.stdout)]
        handlers += [logging.FileHandler(file, encoding="utf-8")] if file else []
    loggers = [logging.getLogger(name) for name in ("camrank_d2", "detectron2")]
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s", "%H:%M:%S"))
    for each in loggers:
        each.setLevel(logging.INFO)
        each.handlers.extend(handlers)
    try:
        yield
    finally:
        for handler in handlers:
            for each in loggers:
                each.removeHandler(handler)
            handler.close()
