"""What lies behind the table: per-image scores, curves and the rank confusion matrix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate  # type: ignore[import-untyped]

from ..errors import CamrankError
from ..utils.folders import atomic_write
from ..utils.tables import write_csv
from .catalogue import in_order
from .mask import CURVES, mean_curves
from .rank import confusion_matrix
from .runner import Result

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
PLOT_CREATOR = "camrank score"


def write_per_image(path: Path, results: Sequence[Result]) -> None:
    images = [(result, image) for result in results for image in result.tally.rows]
    names = in_order(name for _, image in images for name in image.values)
    rows = ([r.method, r.dataset, i.name, *map(i.values.get, names)] for r, i in images)
    write_csv(path, ["method", "dataset", "image", *names], rows)


def write_curves(path: Path, results: Sequence[Result]) -> None:
    rows = (
        [result.method, result.dataset, threshold, *values]
        for result, curves in _curves(results).items()
        for threshold, values in enumerate(np.column_stack(list(curves.values())).tolist())
    )
    write_csv(path, ["method", "dataset", "threshold", *CURVES], rows)


def plot_curves(path: Path, results: Sequence[Result]) -> None:
    """A row per dataset: precision against recall, and F against the threshold."""
    from matplotlib import style
    from matplotlib.figure import Figure

    found = _curves(results)
    datasets = list(dict.fromkeys(result.dataset for result in found))
    methods = list(dict.fromkeys(result.method for result in found))
    unit = (0, 1.02)  # a perfect score stays clear of the frame
    with style.context(["tableau-colorblind10", {"text.parse_math": False}]):
        figure = Figure(figsize=(9, 3.8 * len(datasets)), layout="constrained")
        axes = figure.subplots(len(datasets), 2, squeeze=False)
        for dataset, (left, right) in zip(datasets, axes, strict=True):
            shown = [result for result in found if result.dataset == dataset]
            for result in shown:
                curves, colour = found[result], f"C{methods.index(result.method)}"
                left.plot(curves["recall"], curves["precision"], color=colour)
                right.plot(curves["F"], color=colour)
            left.set(title=dataset, xlabel="Recall", ylabel="Precision", xlim=unit, ylim=unit)
            right.set(title=dataset, xlabel="Threshold", ylabel="F", ylim=unit)
            left.legend(left.lines, [result.method for result in shown], loc="lower left")
        with atomic_write(path) as partial:
            figure.savefig(
                partial, format=path.suffix[1:].lower(), dpi=150, metadata={"Creator": PLOT_CREATOR}
            )


def write_confusion(path: Path, results: Sequence[Result]) -> None:
    matrices = _confusions(results)
    if not matrices:
        raise CamrankError(f"{path} is not written: no ranked instances match at IoU 0.5")
    rows = (
        [result.method, result.dataset, true + 1, predicted + 1, int(count)]
        for result, matrix in matrices.items()
        for (true, predicted), count in np.ndenumerate(matrix)
    )
    write_csv(path, ["method", "dataset", "true_rank", "predicted_rank", "instances"], rows)


def confusion_texts(results: Sequence[Result]) -> list[str]:
    return [
        f"{result.method} on {result.dataset}, matched instances:\n"
        + tabulate(matrix, ["true \\ predicted", *result.rank_names], showindex=result.rank_names)
        for result, matrix in _confusions(results).items()
    ]


def _curves(results: Sequence[Result]) -> dict[Result, dict[str, np.ndarray]]:
    found = {result: mean_curves(result.tally.totals()) for result in results}
    if not any(found.values()):
        raise CamrankError("there are no curves to write: they need masks with an object")
    return {result: curves for result, curves in found.items() if curves}


def _confusions(results: Sequence[Result]) -> dict[Result, np.ndarray]:
    return {
        result: confusion_matrix(result.tally.totals(), len(result.rank_names))
        for result in results
        if "matched_instances" in result.figures
    }
