"""Predicting many photos into a folder, with reading and writing beside the network."""

import errno
import hashlib
import os
import shutil
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
from detectron2.utils import comm

from ..errors import CamrankError
from ..inference import in_batches
from ..io.entries import NOT_REACHED, SKIPPED, Omitted
from ..io.sequences import SEQUENCE_GAP_S
from ..modeling.postprocessing import Output
from ..predictor import BatchPredictor
from ..results.report import write_report
from ..results.store import Store
from ..results.tables import Summary
from ..results.writer import PredictionWriter
from ..structures.prediction import MAPS, Prediction
from ..utils.distributed import gatherer, stopping_once
from ..utils.folders import DECISIONS, PREDICTION_TABLES
from ..utils.progress import track
from ..version import __version__
from ..visualization.drawing import shrink
from .inputs import Input, Inputs
from .reading import Shot, failure, load, reads
from .single_writer import single_writer

Item = TypeVar("Item")
Result = TypeVar("Result")
_PREVIEW_SIDE = 2048
_EXACT_MAPS = 2**20  # pixels: a larger photo's maps are enlarged as bytes, which is far quicker
_SAMPLE = 8  # files between two forecasts of the space that the batch needs
_KEPT_FREE = 2**25  # bytes, so that the tables can still be written
# What a disk says of one photo's name. Any other error would meet the next photo too.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.ENOTDIR, errno.EEXIST)


class Outcome(NamedTuple):
    summary: Summary
    omitted: list[Omitted]
    error: str | None  # what ended the run early
    interrupted: bool


@dataclass
class _Share:
    """How one process got on."""

    omitted: list[Omitted] = field(default_factory=list)
    error: str | None = None
    interrupted: bool = False


def predict_into(
    folder: Path,
    predictor: BatchPredictor,
    inputs: Inputs,
    maps: str = "all",
    frames_per_second: float = 1,
    sequence_gap_s: float = SEQUENCE_GAP_S,
) -> Outcome | None:
    """Add `inputs` to a claimed folder, and write its tables and report, even if stopped early.

    Every process calls it. The main one gets the outcome.
    """
    about, dataset = predictor.about, inputs.dataset
    categories = dataset.category_ids(about.rank_names) if dataset else None
    files, gather = inputs.files[comm.get_rank() :: comm.get_world_size()], gatherer()
    opened = closing(Store(folder)) if comm.is_main_process() else nullcontext()
    with stopping_once() as hold_on, opened as store:
        with single_writer(store) as keep:
            writer = PredictionWriter(folder, about, categories, keep)
            own = _run(writer, predictor, files, maps, frames_per_second, hold_on)
        shares = gather(own)
        if store is None:
            return None
        omitted = inputs.omitted + [each for share in shares for each in share.omitted]
        error = next((share.error for share in shares if share.error), None)
        try:
            summary = _publish(writer, store, omitted, inputs.root, sequence_gap_s, categories)
        except OSError as cause:
            raise CamrankError(error or _cannot_write(folder, cause)) from cause
    return Outcome(summary, omitted, error, any(share.interrupted for share in shares))


def _publish(
    writer: PredictionWriter,
    store: Store,
    omitted: list[Omitted],
    inputs: Path,
    sequence_gap_s: float,
    categories: object,
) -> Summary:
    """Write the exports, unless nothing has changed since they were last written."""

    def state() -> str:
        files = filter(Path.exists, (store.root / name for name in (*PREDICTION_TABLES, DECISIONS)))
        stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        facts = __version__, sorted(omitted), inputs, sequence_gap_s, categories, stamps
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    if (note := store.note("published")) and note["state"] == state():
        by_folder = {folder: Counter(counts) for folder, counts in note["by_folder"].items()}
        return Summary(by_folder, note["found"], set(note["recurring"]))
    store.set_note("omitted", omitted)
    summary = writer.publish(store, omitted, inputs, sequence_gap_s)
    write_report(store.root)
    note = vars(summary) | {"recurring": sorted(summary.recurring), "state": state()}
    store.set_note("published", note)
    return summary


def _run(
    writer: PredictionWriter,
    predictor: BatchPredictor,
    files: Sequence[Input],
    maps: str,
    frames_per_second: float,
    hold_on: Callable[[], None],
) -> _Share:
    share = _Share()
    failed: dict[str, Omitted] = {}
    finished: set[str] = set()
    space = _Space(writer, files)

    def predict(shots: list[Shot | Omitted]) -> list[tuple[Shot, Output] | Omitted]:
        read = [shot for shot in shots if isinstance(shot, Shot)]
        unread = [shot for shot in shots if isinstance(shot, Omitted)]
        try:
            photos = [*map(load, read)]
            previews = (
                s._replace(pixels=shrink(p, _PREVIEW_SIDE))
                for s, p in zip(read, photos, strict=True)
            )
            return [*zip(previews, predictor.run(photos), strict=True), *unread]
        except Exception as error:
            if len(read) == 1:
                return [_this_photos(read[0], error), *unread]
        return [job for shot in shots for job in predict([shot])]  # to find the one at fault

    def write(job: tuple[Shot, Output] | Omitted) -> None:
        if not isinstance(job, Omitted):
            (file, height, width, pixels, facts), output = job
            try:
                result = _finish(predictor, output, height, width)
                path = Path(file.source)
                writer.add(file.name, file.image_id, path, result, pixels, maps=maps, **facts)
                if "last_of" in facts:
                    finished.add(file.name)
                    space.add(facts["file_bytes"])
                return
            except Exception as error:
                job = _this_photos(job[0], error)
        failed.setdefault(job.file_name, job)

    # A GPU leaves the cores free for decoding and encoding. A processor gains nothing from
    # batches, and a stopped run loses the one in hand.
    on_gpu = predictor.model.device.type != "cpu"
    threads, size = (min(os.cpu_count() or 1, 8), predictor.batch_size) if on_gpu else (1, 1)
    shown = track(files, "Predicting") if comm.is_main_process() else files
    try:
        with closing(
            _ahead(lambda job: job(), reads(shown, frames_per_second), threads, size)
        ) as shots:
            sized = ((s, s.height * s.width if isinstance(s, Shot) else 0) for s in shots)
            jobs = chain.from_iterable(map(predict, in_batches(sized, size)))
            writes = _ahead(write, jobs, threads, size)
            try:
                for _ in writes:
                    space.check()
            finally:
                hold_on()
                writes.close()
    except KeyboardInterrupt:
        share.interrupted = True
    except OSError as error:
        share.error = _cannot_write(writer.root, error)
    except CamrankError as error:
        share.error = str(error)
    share.omitted = list(failed.values())
    if share.interrupted or share.error:
        left = (file.omitted(SKIPPED, NOT_REACHED) for file in files if file.name not in finished)
        share.omitted += (each for each in left if each.file_name not in failed)
    return share


def _finish(predictor: BatchPredictor, output: Output, height: int, width: int) -> Prediction:
    """The objects at the photo's size. A large photo's maps stay at about the network's."""
    maps = {kind: output[kind] for kind in MAPS if kind in output}
    if not maps or height * width <= _EXACT_MAPS:
        return predictor.finish(output, height, width)
    scale = max(max(*values.shape, 1024) for values in maps.values()) / max(height, width)
    small = predictor.finish(
        maps, *(max(round(side * min(scale, 1)), 1) for side in (height, width))
    )
    rest = predictor.finish({k: v for k, v in output.items() if k not in maps}, height, width)
    return replace(rest, **{kind: getattr(small, kind) for kind in maps})


def _this_photos(shot: Shot, error: Exception) -> Omitted:
    """The failure, if it is this photo's alone. Otherwise it is raised again."""
    out_of_memory = isinstance(error, RuntimeError | cv2.error) and "memory" in str(error).lower()
    bad_name = isinstance(error, OSError) and error.errno in _BAD_NAME
    if out_of_memory or bad_name or isinstance(error, CamrankError | MemoryError):
        return failure(shot.file, error)
    raise error


def _cannot_write(folder: Path, error: OSError) -> str:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = "the disk is full" if full else error.strerror or error
    return f"cannot write to {folder}: {cause}. Finished photos are kept; mend it and add --resume"


class _Space:
    """Stops a batch that will not fit, as soon as its first files show that."""

    def __init__(self, writer: PredictionWriter, files: Sequence[Input]) -> None:
        self._writer, self._files = writer, files
        self._sizes: list[int] = []  # of the finished files
        self._read = self._checked = 0
        self._all: int | None = None

    def add(self, file_bytes: int) -> None:
        self._sizes.append(file_bytes)

    def check(self) -> None:
        done = len(self._sizes)
        if done < self._checked + _SAMPLE or done == len(self._files):
            return
        self._read += sum(self._sizes[self._checked : done])
        self._checked = done
        written = self._writer.bytes_written * comm.get_world_size()
        free = shutil.disk_usage(self._writer.root).free
        # The first files may be the largest, so both their count and their bytes must say so.
        if written * (len(self._files) / done - 1) + _KEPT_FREE <= free:
            return
        if self._all is None:
            self._all = sum(map(_file_bytes, self._files))
        needed = written * (min(len(self._files) / done, self._all / self._read) - 1) + _KEPT_FREE
        if needed > free:
            raise CamrankError(
                f"the rest of this batch needs about {needed / 1e6:,.0f} MB, and the disk of "
                f"{self._writer.root} has {free / 1e6:,.0f} MB free. Make room and add --resume, "
                "or start in another folder with --maps found"
            )


def _file_bytes(file: Input) -> int:
    with suppress(OSError):
        return Path(file.source).stat().st_size
    return 0


def _ahead(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, count: int
) -> Generator[Result, None, None]:
    """`map` in other threads, `count` items ahead."""
    items = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(work, item) for item in islice(items, count))
        for item in items:
            pending.append(pool.submit(work, item))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
