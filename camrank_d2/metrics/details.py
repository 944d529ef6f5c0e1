"""What lies behind the table: per-image scores, curves and the rank confusion matrix."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate  # type: ignore[import-untyped]

from ..errors import CamrankError
from ..utils.tables import write_csv
from .catalogue import in_order
from .mask import CURVES, mean_curves
from .rank import confusion_matrix
from .runner import Result
from .tables import Table


def write_per_image(table: Table, path: Path) -> None:
    images = [(result, image) for result in table.results for image in result.tally.rows]
    names = in_order(name for _, image in images for name in image.values)
    rows = ([r.method, r.dataset, i.name, *map(i.values.get, names)] for r, i in images)
    write_csv(path, ["method", "dataset", "image", *names], rows)


def write_curves(table: Table, path: Path) -> None:
    rows = (
        [result.method, result.dataset, threshold, *values]
        for result, curves in curves_of(table).items()
        for threshold, values in enumerate(np.column_stack(list(curves.values())).tolist())
    )
    write_csv(path, ["method", "dataset", "threshold", *CURVES], rows)


def write_confusion(table: Table, path: Path) -> None:
    rows = [
        [result.method, result.dataset, true + 1, predicted + 1, int(count)]
        for result, _, matrix in _confusions(table)
        for (true, predicted), count in np.ndenumerate(matrix)
    ]
    if not rows:
        raise CamrankError(f"{path} is not written: no ranked instances match at IoU 0.5")
    write_csv(path, ["method", "dataset", "true_rank", "predicted_rank", "instances"], rows)


def confusion_texts(table: Table) -> Iterator[str]:
    for result, names, matrix in _confusions(table):
        grid = tabulate(matrix, ["true \\ predicted", *names], showindex=names)
        yield f"{result.method} on {result.dataset}, matched instances:\n{grid}"


def curves_of(table: Table) -> dict[Result, dict[str, np.ndarray]]:
    if not (found := {r: mean_curves(r.tally.totals()) for r in table.results if "S" in r.metrics}):
        raise CamrankError("there are no curves to write: they need masks with an object")
    return found


def _confusions(table: Table) -> Iterator[tuple[Result, tuple[str, ...], np.ndarray]]:
    for result in table.results:
        if "matched_instances" in result.metrics:
            names = result.truth.dataset.rank_names
            yield result, names, confusion_matrix(result.tally.totals(), len(names))
