"""`camrank label`: objects and gaze logs in, a ranked dataset out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np

from ...errors import CamrankError
from ...io.dataset import Dataset, Sample
from ...io.findings import Findings
from ...io.folders import new_folder
from ...io.progress import track
from ...io.tables import write_csv
from ...ranks import DEFAULT_NUM_RANKS, rank_names
from ..convert import write_dataset
from ..faults import header_faults
from ..readers import SourceOptions, read_source
from .agreement import split_half
from .delays import ObserverTimes, Viewing, observer_times
from .display import Display
from .logs import find_logs
from .maps import fixation_map
from .options import LogOptions
from .scale import INFO_KEY, RankScale, asked_scale, settle_scale
from .study import Study, read_study, some
from .summary import Summary


def label_dataset(
    source: Path,
    gaze: Sequence[Path],
    output: Path,
    *,
    cuts_from: Path | None = None,
    cuts_ms: Sequence[float] | None = None,
    num_ranks: int | None = None,
    first_fixation: bool | None = None,
    tolerance: float | None = None,
    sigma: float | None = None,
    display: Display | None = None,
    options: LogOptions | None = None,
    source_options: SourceOptions | None = None,
    report: Callable[[Dataset, Summary], object] | None = None,
    overwrite: bool = False,
) -> Summary:
    """Rank `source`'s instances by the `gaze` files or folders, and write the dataset to `output`.

    The cut points are those of the dataset `cuts_from`, or `cuts_ms`, or else the quantiles for
    `num_ranks` (3). `first_fixation` (off) and `tolerance` (0 px) default to those of `cuts_from`.
    `source_options` go to `read_source`. `report` may add files to the dataset that it is given.
    """
    if sigma is not None and not 0 < sigma < math.inf:
        raise CamrankError(f"--sigma {sigma:g}: give a number of pixels above 0")
    asked = asked_scale(cuts_from, cuts_ms, num_ranks, first_fixation, tolerance)
    files = find_logs(gaze)
    inputs = [source, *files, *([cuts_from] if cuts_from else [])]
    notes: list[str] = []
    with new_folder(output, overwrite, inputs) as folder:
        dataset = _read_objects(source, source_options, output, notes)
        study = read_study(files, dataset.samples, options or LogOptions(), display, notes)
        detections = _detect(dataset.samples, study, asked)
        delays = detections.delays()
        scale = settle_scale(asked, delays, num_ranks or DEFAULT_NUM_RANKS, files[0])
        notes += _cautions(dataset.samples, study, delays, scale)

        ranks = scale.ranks(delays).tolist() if scale else []
        labels = zip(delays.tolist(), ranks, strict=True)
        samples = tuple(
            _labelled(sample, study.viewings.get(sample.name), labels, sigma, folder)
            for sample in track(dataset.samples, "Writing labels")
        )
        info = {key: value for key, value in dataset.info.items() if key != INFO_KEY}
        info |= {INFO_KEY: asdict(scale)} if scale else {}
        names = rank_names(scale.num_ranks) if scale else ()
        dataset = write_dataset(
            replace(dataset, samples=samples, rank_names=names, info=info), folder
        )
        write_csv(folder / "ranks.csv", ("image", "instance", "delay_ms", "rank"), _rows(samples))
        agreement = split_half(detections, len(study.observers), scale) if scale else None
        summary = Summary(len(samples), study, delays, scale, agreement, tuple(notes))
        if report is not None:
            report(dataset, summary)
    return summary


def _read_objects(
    source: Path, options: SourceOptions | None, output: Path, notes: list[str]
) -> Dataset:
    findings = Findings()
    dataset = read_source(source, options, findings)
    findings.faults += (fault for sample in dataset.samples for fault in header_faults(sample))
    findings.raise_faults("`camrank convert` can mend or skip these; then label what it writes.")
    target = output.resolve()
    if any(sample.image.resolve().is_relative_to(target) for sample in dataset.samples):
        raise CamrankError(f"{output} holds the source's photos; choose another output")
    notes += findings.warnings
    return dataset


def _detect(samples: Sequence[Sample], study: Study, scale: RankScale) -> ObserverTimes:
    images = []
    for sample in track(samples, "Measuring delays"):
        if (viewing := study.viewings.get(sample.name)) is not None:
            masks = [found.segmentation for found in sample.annotations or () if not found.crowd]
            times = observer_times(
                masks, viewing, tolerance=scale.tolerance, first_fixation=scale.first_fixation
            )
            images.append((viewing.observers, times))
    return ObserverTimes.gather(images)


def _cautions(
    samples: Sequence[Sample], study: Study, delays: np.ndarray, scale: RankScale | None
) -> Iterator[str]:
    if bare := [s.name for s in samples if s.annotations is None and s.name in study.viewings]:
        yield f"{len(bare):,} images have no instances to rank, only gaze: {some(bare)}"
    if len(study.observers) == 1:
        yield f"All the gaze is from one observer, {some(study.observers)}."
    if scale is not None and len(delays):
        empty = set(range(1, scale.num_ranks + 1)) - set(scale.ranks(delays).tolist())
        if empty:
            ranks = ", ".join(map(str, sorted(empty)))
            yield f"No instance has rank {ranks}. --cuts or --num-ranks can change the scale."


def _labelled(
    sample: Sample,
    viewing: Viewing | None,
    labels: Iterator[tuple[float, int]],
    sigma: float | None,
    folder: Path,
) -> Sample:
    """The sample with this study's labels and no earlier ones. Takes its share of `labels`."""
    annotations = []
    for annotation in sample.annotations or ():
        delay, rank = (math.nan, None) if viewing is None or annotation.crowd else next(labels)
        annotations.append(
            replace(annotation, rank=rank, delay_ms=None if math.isnan(delay) else delay)
        )
    file = points = None
    if viewing is not None and len(viewing.points):
        file = folder / "fixations" / f"{sample.name}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        heat = fixation_map(viewing.points, sample.height, sample.width, sigma)
        file.write_bytes(cv2.imencode(".png", heat)[1].tobytes())
        points = tuple(zip(*viewing.points.T.tolist(), strict=True))
    kept = None if sample.annotations is None else tuple(annotations)
    return replace(sample, annotations=kept, fixation_file=file, fixation_points=points)


def _rows(samples: Sequence[Sample]) -> Iterator[tuple[str, int, float | None, int]]:
    for sample in samples:
        image = sample.name.removesuffix(sample.image.suffix) + sample.image.suffix
        for number, annotation in enumerate(sample.annotations or (), 1):
            if annotation.rank is not None:
                yield image, number, annotation.delay_ms, annotation.rank
