"""A study's fixations, placed on a dataset's images."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ...io.dataset import Sample
from ..experiment import Display, LogOptions
from ..experiment.geometry import place
from ..experiment.log import on_samples
from ..experiment.study import Study
from .fixations import tidy_fixations
from .logs import read_logs
from .tracking import tracked


def read_study(
    files: Sequence[Path],
    samples: Sequence[Sample],
    options: LogOptions,
    display: Display,
    notes: list[str],
) -> Study:
    log = on_samples(read_logs(files, options, notes), samples, notes)
    person, observers = pd.factorize(log.rows["observer"].to_numpy(), sort=True)
    log.rows["viewing"] = log.rows["sample"] * len(observers) + person
    rows, seen = tracked(log.rows, options, notes)
    rows = tidy_fixations(log, rows, options, notes)
    rows = place(log, rows, samples, display, options.trust_positions, notes)
    return Study.gather(log, seen, rows, samples, notes)
