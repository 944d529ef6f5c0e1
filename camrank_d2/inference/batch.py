"""Predicting many photos into a folder, with reading and writing beside the network."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from ..errors import CamrankError
from ..io.dataset import Dataset
from ..io.images import read_photo
from ..io.predictions import Entry, PredictionWriter
from ..io.progress import track
from ..modeling.postprocessing import Output
from ..report.html import write_report
from .predictor import Predictor

Item = TypeVar("Item")
Result = TypeVar("Result")
_PREVIEW_SIDE = 1024


class _Read(NamedTuple):
    """A photo in the queue."""

    number: int
    height: int
    width: int
    photo: np.ndarray
    preview: np.ndarray


def predict_into(
    folder: Path,
    predictor: Predictor,
    photos: Sequence[tuple[str, Path]],
    dataset: Dataset | None = None,
) -> list[tuple[Path, str]]:
    """Write the prediction folder for (name, path) pairs. Returns the unreadable ones, with why.

    If they are the samples of a `dataset`, the results get its ids.
    """
    about = predictor.about
    writer = PredictionWriter(folder, about, dataset and dataset.category_ids(about.rank_names))
    failures: list[tuple[Path, str]] = []

    def read(number: int) -> _Read | None:
        try:
            photo = read_photo(photos[number][1])
        except CamrankError as error:
            failures.append((photos[number][1], str(error)))
            return None
        factor = max(max(photo.shape) // _PREVIEW_SIDE, 1)
        preview = np.asarray(Image.fromarray(photo).reduce(factor)) if factor > 1 else photo
        height, width = photo.shape[:2]
        return _Read(number, height, width, photo, preview)

    def infer(reads: Iterator[_Read]) -> Iterator[tuple[_Read, Output]]:
        return ((item, predictor.look(item.photo)) for item in reads)

    def write(job: tuple[_Read, Output]) -> Entry:
        item, raw = job
        name, path = photos[item.number]
        outputs = predictor.finish(raw, item.height, item.width)
        image_id = dataset.samples[item.number].coco_id if dataset else item.number + 1
        return writer.add(name, image_id, path, outputs, photo=item.preview)

    # A GPU leaves the cores free for decoding and encoding.
    threads = 1 if predictor.model.device.type == "cpu" else 4
    reads = _ahead(read, track(range(len(photos)), "Predicting"), threads, threads)
    entries = []
    try:
        for entry in _ahead(write, infer(filter(None, reads)), threads, threads):
            entries.append(entry)
    finally:  # an interrupted run keeps the photos that it finished
        writer.finish(entries, sorted(failures))
        write_report(folder)
    return sorted(failures)


def _ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, depth: int
) -> Iterator[Result]:
    """`map` in other threads, at most `depth` items ahead."""
    items = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(work, item) for item in islice(items, depth))
        for item in items:
            pending.append(pool.submit(work, item))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
