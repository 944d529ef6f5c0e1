"""`camrank label`: objects and gaze logs in, a ranked dataset out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from ...datasets.readers import SourceOptions
from ...errors import CamrankError
from ...io.dataset import Dataset, Sample
from ...utils.progress import track
from ...utils.tables import write_csv
from ..experiment import Display, LogOptions, Summary
from ..experiment.agreement import split_half
from ..experiment.columns import some
from ..experiment.log import find_logs
from ..experiment.output import file_name, labelling, write_ranked
from ..experiment.scale import GAZE, RankScale, asked_scale, settle_scale
from ..experiment.study import Study, Viewing
from .delays import ObserverTimes, observer_times
from .maps import fixation_map
from .viewings import read_study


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
    instances_from_masks: bool = False,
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
    asked = asked_scale(
        GAZE, cuts_from, cuts_ms, num_ranks, tolerance=tolerance, first_fixation=first_fixation
    )
    files = find_logs(gaze, "gaze")
    notes: list[str] = []
    with labelling(
        source, [*files, cuts_from], output, source_options, instances_from_masks, overwrite, notes
    ) as (dataset, folder):
        samples = dataset.samples
        study = read_study(files, samples, options or LogOptions(), display or Display(), notes)
        detections = _detect(samples, study, asked)
        delays = detections.delays()
        scale = settle_scale(asked, delays, num_ranks, files[0])
        if bare := [s.name for s in samples if s.annotations is None and s.name in study.viewings]:
            notes.append(
                f"{len(bare):,} images have no instances to rank, only gaze: {some(bare)}. "
                "To rank the objects in their masks, pass --instances-from-masks."
            )

        ranks = scale.ranks(delays).tolist() if scale else []
        labels = zip(delays.tolist(), ranks, strict=True)
        samples = tuple(
            _labelled(sample, study.viewings.get(sample.name), labels, sigma, folder)
            for sample in track(samples, "Writing labels")
        )
        dataset = write_ranked(replace(dataset, samples=samples), scale, delays, folder, notes)
        write_csv(folder / "ranks.csv", ("image", "instance", "delay_ms", "rank"), _rows(samples))
        agreement = split_half(detections, len(study.observers), scale) if scale else None
        summary = Summary(GAZE, len(samples), study, delays, scale, agreement, tuple(notes))
        if report is not None:
            report(dataset, summary)
    return summary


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
        for number, annotation in enumerate(sample.annotations or (), 1):
            if annotation.rank is not None:
                yield file_name(sample), number, annotation.delay_ms, annotation.rank
