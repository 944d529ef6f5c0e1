"""Scoring folders on all cores. Each worker reads its own files and returns only statistics."""

import os
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass

import cv2

from ..errors import CamrankError
from ..utils.progress import track
from .bootstrap import Draws, resample
from .inputs import GroundTruth, Predictions
from .scoring import Scorer, summarise
from .tally import ImageScores, Tally

_CHUNK = 4  # images per message to a worker
_job: "Job"  # of a worker process: sent once, not with every chunk


@dataclass(frozen=True, eq=False)
class Job:
    method: str
    dataset: str
    predictions: Predictions
    truth: GroundTruth
    scorer: Scorer

    def score(self, index: int) -> ImageScores:
        sample = self.truth.dataset.samples[index]
        return self.scorer.score(self.predictions.read(sample), sample)


@dataclass(frozen=True, eq=False)
class Result(Job):
    tally: Tally
    metrics: dict[str, float]
    draws: Draws


def run(job: Job, workers: int | None = None, bootstrap: bool = False) -> Result:
    """Score every image. Only `bootstrap` needs their curves and histograms to be kept."""
    indices, pool = range(len(job.truth.dataset.samples)), None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if (workers := min(workers or cores or 1, len(indices) // _CHUNK)) > 1:
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(job,))
    try:  # the workers start here, before the progress bar's thread does
        scores = pool.map(_score, indices, chunksize=_CHUNK) if pool else map(job.score, indices)
        images = track(scores, "Scoring", total=len(indices))
        kept = list(images) if bootstrap else []
        tally = Tally(kept or images)
    except BrokenProcessPool:
        raise CamrankError("a worker died, perhaps out of memory: lower --workers") from None
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    if len(metrics := summarise(tally)) == 1:
        raise CamrankError(
            f"{job.truth.root} has no labels for what {job.predictions.root} predicts: "
            "check --kind and --metrics"
        )
    return Result(**vars(job), tally=tally, metrics=metrics, draws=resample(kept) if kept else {})


def _start_worker(job: Job) -> None:
    global _job
    _job = job
    cv2.setNumThreads(0)  # the processes already fill the cores


def _score(index: int) -> ImageScores:
    return _job.score(index)
