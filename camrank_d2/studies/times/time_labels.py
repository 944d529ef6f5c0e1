"""`camrank label --times`: objects and reaction times in, a dataset with times and ranks out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...datasets.readers import SourceOptions
from ...errors import CamrankError
from ...io.dataset import Dataset
from ...utils.tables import write_csv
from ..experiment import Display, LogOptions, Summary
from ..experiment.agreement import split_half
from ..experiment.columns import some
from ..experiment.log import find_logs
from ..experiment.output import file_name, labelling, write_ranked
from ..experiment.scale import TIMES, asked_scale, settle_scale
from .trials import read_trials

_COLUMNS = ("image", "instance", "search_time_s", "timed_out", "rank", "trials", "found")


def label_times(
    source: Path,
    times: Sequence[Path],
    output: Path,
    *,
    cuts_from: Path | None = None,
    cuts_ms: Sequence[float] | None = None,
    num_ranks: int | None = None,
    limit_ms: float | None = None,
    tolerance: float | None = None,
    display: Display | None = None,
    options: LogOptions | None = None,
    source_options: SourceOptions | None = None,
    instances_from_masks: bool = False,
    report: Callable[[Dataset, Summary], object] | None = None,
    overwrite: bool = False,
) -> Summary:
    """Time and rank `source`'s instances by the `times` files or folders, and write to `output`.

    `limit_ms` is when a trial timed out: infinite for never, None if unsaid. The rest is as for
    `label_dataset`.
    """
    asked = asked_scale(
        TIMES, cuts_from, cuts_ms, num_ranks, tolerance=tolerance, limit_ms=limit_ms
    )
    files = find_logs(times, "reaction time")
    notes: list[str] = []
    with labelling(
        source, [*files, cuts_from], output, source_options, instances_from_masks, overwrite, notes
    ) as (dataset, folder):
        samples = list(dataset.samples)
        if not any(sample.annotations for sample in samples):
            raise CamrankError(
                f"{source} has no instances to time; if it has masks, pass --instances-from-masks"
            )
        study, searches, objects = read_trials(
            files, samples, options or LogOptions(), display or Display(), asked, notes
        )
        if bare := [s.name for s in samples if s.annotations is None and s.name in study.viewings]:
            notes.append(
                f"{len(bare):,} images lack instances (--instances-from-masks): {some(bare)}"
            )
        delays = searches.delays()
        scale = settle_scale(asked, delays, num_ranks, files[0])
        if scale is None:
            raise CamrankError(f"{files[0]} has no trial of any instance")

        labels = zip(
            (searches.means() / 1000).round(6).tolist(),
            np.isnan(delays).tolist(),
            *(c.tolist() for c in (scale.ranks(delays), searches.viewers(), searches.finders())),
            strict=True,
        )
        rows = []
        for (number, target), (time, timed_out, rank, *counts) in zip(objects, labels, strict=True):
            found = list(samples[number].annotations or ())
            found[target] = replace(
                found[target], rank=rank, search_time_s=time, timed_out=timed_out
            )
            samples[number] = replace(samples[number], annotations=tuple(found))
            rows.append(
                (file_name(samples[number]), target + 1, time, int(timed_out), rank, *counts)
            )
        dataset = write_ranked(
            replace(dataset, samples=tuple(samples)), scale, delays, folder, notes
        )
        write_csv(folder / "ranks.csv", _COLUMNS, rows)
        agreement = split_half(searches, len(study.observers), scale)
        summary = Summary(TIMES, len(samples), study, delays, scale, agreement, tuple(notes))
        if report is not None:
            report(dataset, summary)
    return summary
