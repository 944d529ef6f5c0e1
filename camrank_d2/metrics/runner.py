"""Scoring folders on all cores. Each worker reads its own files and returns only statistics."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field

import cv2

from ..errors import CamrankError
from ..utils.progress import track
from .bootstrap import Draws, resample
from .catalogue import FAMILIES
from .on_disk import GroundTruth, Predictions
from .scoring import Scorer, summarise
from .tally import ImageScores, Tally

_CHUNK = 4  # images per message to a worker


class Job:
    """One method on one dataset. Building it checks everything that needs no pixels."""

    def __init__(
        self,
        method: str,
        dataset: str,
        predictions: Predictions,
        truth: GroundTruth,
        families: Sequence[str] = FAMILIES,
        quick: bool = False,
    ) -> None:
        self.method, self.dataset = method, dataset
        self.predictions, self.truth = predictions, truth
        self.scorer = Scorer(truth.dataset, families, quick=quick)
        self.scorer.check_ranks(predictions.rank_names)

    def score(self, index: int) -> ImageScores:
        sample = self.truth.dataset.samples[index]
        return self.scorer.compare(self.predictions.read(sample), self.truth.read(sample))


@dataclass(frozen=True, eq=False)
class Result:
    method: str
    dataset: str
    rank_names: tuple[str, ...]
    tally: Tally
    figures: dict[str, float]
    draws: Draws = field(default_factory=dict)


def run(job: Job, workers: int | None = None, bootstrap: bool = False) -> Result:
    """Score every image. Only `bootstrap` needs their curves and histograms to be kept."""
    dataset = job.truth.dataset
    with _scores(job, workers or _cores()) as scores:
        images = track(scores, "Scoring", total=len(dataset.samples))
        kept = list(images) if bootstrap else []
        tally = Tally(kept if bootstrap else images)
    figures = summarise(tally)
    if len(figures) == 1:
        raise CamrankError(
            f"{dataset.root} has no labels for what {job.predictions.root} predicts: "
            "check --kind and --metrics"
        )
    draws = resample(kept) if bootstrap else {}
    return Result(job.method, job.dataset, dataset.rank_names, tally, figures, draws)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _scores(job: Job, workers: int) -> Iterator[Iterator[ImageScores]]:
    """The workers start on entry, before the progress bar's thread does."""
    indices = range(len(job.truth.dataset.samples))
    workers = min(workers, len(indices) // _CHUNK)
    if workers <= 1:
        yield map(job.score, indices)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(job,))
    try:
        yield pool.map(_score_in_worker, indices, chunksize=_CHUNK)
    except BrokenProcessPool:
        raise CamrankError("a worker died, perhaps out of memory: lower --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


_job: Job  # of this worker process: sent once, not with every chunk


def _start_worker(job: Job) -> None:
    global _job
    _job = job
    cv2.setNumThreads(0)  # the processes already fill the cores


def _score_in_worker(index: int) -> ImageScores:
    return _job.score(index)
