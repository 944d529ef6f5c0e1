"""A paper's figures: the curves, and the grid of photo, ground truth and each method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CamrankError
from ..io.dataset import Sample
from ..media.images import read_photo
from ..structures.prediction import to_bytes
from ..utils.folders import atomic_write
from ..visualization.drawing import rank_colours, shrink
from .details import curves_of
from .runner import Job
from .tables import Table

SUFFIXES = (".png", ".pdf", ".svg")
CREATOR = "camrank score"
GridRow = tuple[Sample, list[Job]]  # an image, and each method on its dataset
_ROWS, _SIDE = 6, 512  # images of each dataset, unless they are named; their longer side


def plot_curves(table: Table, path: Path) -> None:
    """A row per dataset: precision against recall, and F against the threshold."""
    found = curves_of(table)
    datasets = list(dict.fromkeys(result.dataset for result in found))
    methods = list(dict.fromkeys(result.method for result in found))
    unit = (0, 1.02)  # a perfect score stays clear of the frame
    with _axes(path, [4.5, 4.5], [3.8] * len(datasets)) as axes:
        for dataset, (left, right) in zip(datasets, axes, strict=True):
            shown = [result for result in found if result.dataset == dataset]
            for result in shown:
                curves, colour = found[result], f"C{methods.index(result.method)}"
                left.plot(curves["recall"], curves["precision"], color=colour)
                right.plot(curves["F"], color=colour)
            left.set(title=dataset, xlabel="Recall", ylabel="Precision", xlim=unit, ylim=unit)
            right.set(title=dataset, xlabel="Threshold", ylabel="F", ylim=unit)
            left.legend(left.lines, [result.method for result in shown], loc="lower left")


def grid_rows(jobs: Sequence[Job], names: Sequence[str]) -> list[GridRow]:
    """The named images in that order, or else a few evenly spaced ones of each dataset."""
    rows = []
    for truth in dict.fromkeys(job.truth for job in jobs):
        labelled, methods = truth.labelled(truth.kind), [job for job in jobs if job.truth is truth]
        if not (samples := [s for s in labelled if s.image not in truth.without_photo]):
            raise CamrankError(
                f"{truth.root} has no photos with {truth.kind} labels for --grid: "
                "give a dataset, or the folder that holds Imgs and GT"
            )
        shown = np.linspace(0, len(samples) - 1, len(samples) if names else _ROWS).round()
        rows += [(samples[index], methods) for index in np.unique(shown).astype(int)]
    if unknown := set(names) - {sample.name for sample, _ in rows}:
        raise CamrankError(f"--grid-images: no --gt has the photo {min(unknown)!r}; give its stem")
    return [row for name in names for row in rows if row[0].name == name] or rows


def plot_grid(rows: Sequence[GridRow], path: Path) -> None:
    titles = ["Image", "GT", *(job.method for job in rows[0][1])]
    heights = [1.6 * sample.height / sample.width for sample, _ in rows]
    with _axes(path, [1.6] * len(titles), heights) as axes:
        for (sample, jobs), row in zip(rows, axes, strict=True):
            extent = (0, sample.width, sample.height, 0)  # a square map is stretched, as scored
            for axis, picture in zip(row, _pictures(sample, jobs), strict=True):
                axis.set(xticks=[], yticks=[], frame_on=False)
                if picture is not None:
                    axis.imshow(shrink(picture, _SIDE), "gray", extent=extent, vmin=0, vmax=255)
            row[0].set_ylabel(jobs[0].dataset if any(jobs != other for _, other in rows) else "")
        for axis, title in zip(axes[-1], titles, strict=True):
            axis.set_xlabel(title)


def _pictures(sample: Sample, jobs: Sequence[Job]) -> Iterator[np.ndarray | None]:
    """The photo, the truth, then each method's map as uint8, or None where there is none."""
    kind, scorer = jobs[0].truth.kind, jobs[0].scorer
    yield read_photo(sample.image, at_least=_SIDE)
    maps = [scorer.true_ranks(sample) if kind == "rank" else getattr(sample, kind)()]
    output = "rank_map" if kind == "rank" else kind
    for values in maps + [getattr(job.predictions.read(sample), output) for job in jobs]:
        if values is not None and kind == "rank":
            colours = rank_colours(max(len(scorer.dataset.rank_names), int(values.max())))
            values = np.array([(0, 0, 0), *colours], np.uint8)[values]
        yield None if values is None else to_bytes(values)


@contextmanager
def _axes(path: Path, widths: Sequence[float], heights: Sequence[float]) -> Iterator[Any]:
    """Axes in columns and rows of these sizes in inches, saved to `path` on exit."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["tableau-colorblind10", {"text.parse_math": False}]):
        figure = Figure(figsize=(sum(widths), sum(heights) + 0.2), layout="constrained")
        yield figure.subplots(len(heights), len(widths), squeeze=False, height_ratios=heights)
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=300, metadata={"Creator": CREATOR})
