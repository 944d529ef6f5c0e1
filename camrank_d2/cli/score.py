"""`camrank score`: predictions and ground truth in, a table of figures out."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import CamrankError
from ..structures.ranks import DEFAULT_NUM_RANKS
from ..utils.folders import atomic_write, claim_file


class Kind(Enum):
    MASK = "mask"
    FIXATION = "fixation"
    RANK = "rank"


def _file(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"Write {what}.")


def command(
    pred: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]DIR",
            help="A prediction folder or a folder of images. Repeat it for several methods.",
        ),
    ],
    gt: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]DIR",
            help="A dataset or a folder of images. Repeat it for several datasets: "
            "each --pred then holds a subfolder for each NAME.",
        ),
    ],
    kind: Annotated[
        Kind | None,
        typer.Option(
            help="What plain folders of images hold. "
            "Default: mask, unless a folder is called Fix, fixation or rank."
        ),
    ] = None,
    points: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Images that are white on each fixated pixel, per --gt."),
    ] = None,
    ranks: Annotated[
        int, typer.Option(min=1, max=255, help="The number of ranks in a plain --gt folder.")
    ] = DEFAULT_NUM_RANKS,
    metrics: Annotated[
        str, typer.Option(metavar="S,wF,...", help="Only these figures, in this order.")
    ] = "",
    bootstrap: Annotated[
        bool,
        typer.Option(
            "--bootstrap", help="Add 95% intervals, and compare each method with the first."
        ),
    ] = False,
    json: Annotated[Path | None, _file("the table as JSON")] = None,
    csv: Annotated[Path | None, _file("the table as CSV")] = None,
    markdown: Annotated[Path | None, _file("the table as Markdown")] = None,
    latex: Annotated[Path | None, _file("the table as LaTeX")] = None,
    per_image: Annotated[Path | None, _file("each image's scores as CSV")] = None,
    curves: Annotated[Path | None, _file("precision, recall, F and E by threshold as CSV")] = None,
    plot: Annotated[Path | None, _file("the precision-recall and F curves: PNG, PDF, SVG")] = None,
    confusion: Annotated[Path | None, _file("the rank confusion matrix as CSV")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one per core.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier files.")] = False,
) -> None:
    """Score masks, ranks, search times, fixation maps and uncertainty against ground truth."""
    from ..metrics import details
    from ..metrics.plan import named_folders, plan
    from ..metrics.runner import run
    from ..metrics.tables import Table

    if plot and plot.suffix.lower() not in details.PLOT_SUFFIXES:
        raise CamrankError(f"{plot}: end --plot in one of {', '.join(details.PLOT_SUFFIXES)}")
    methods, datasets = named_folders(pred), named_folders(gt)
    chosen = metrics.replace(",", " ").split()
    held = kind.value if kind else None
    jobs = plan(methods, datasets, kind=held, num_ranks=ranks, points=points or (), metrics=chosen)
    # With each file, what shows that an earlier one of that name is ours to replace.
    table_mark = rb"\A(\xef\xbb\xbf)?method,dataset,(images?|threshold|true_rank)\b"
    outputs = [
        (json, rb'\A(\[\s+\{\s+"method": .*\s+"dataset": .*|\{)\s+"images": \d'),
        *((path, table_mark) for path in (csv, per_image, curves, confusion)),
        (markdown, rb"\A\| Dataset +\| Method +\| +images \|"),
        (latex, rb"\A\\begin\{tabular\}.*\s+\\toprule\s+Dataset & Method & images"),
        (plot, details.PLOT_CREATOR.encode()),
    ]
    sources = [*methods.values(), *datasets.values(), *(points or ())]
    _claim([(path, mark) for path, mark in outputs if path], overwrite, sources)

    results = [run(job, workers, bootstrap) for job in jobs]
    table = Table(results, chosen)
    print(table.terminal(), *details.confusion_texts(results), sep="\n\n")
    for path, text in ((json, table.json), (markdown, table.markdown), (latex, table.latex)):
        if path:
            with atomic_write(path) as partial:
                partial.write_text(text() + "\n", encoding="utf-8")
    if csv:
        table.write_csv(csv)
    for path, write in (
        (per_image, details.write_per_image),
        (curves, details.write_curves),
        (plot, details.plot_curves),
        (confusion, details.write_confusion),
    ):
        if path:
            write(path, results)


def _claim(outputs: Sequence[tuple[Path, bytes]], overwrite: bool, sources: Sequence[Path]) -> None:
    """Refuse before the work, not after it. Even --overwrite spares what is being scored."""
    from ..io.dataset import ANNOTATIONS
    from ..io.predictions import INSTANCES, MANIFEST
    from ..media.photos import IMAGE_SUFFIXES
    from ..results.tables import TABLE

    taken = set()
    for path, mark in outputs:
        real = path.resolve()
        if real in taken:
            raise CamrankError(f"{path} is given for two outputs; give each its own file")
        taken.add(real)
        is_data = real.name in (ANNOTATIONS, INSTANCES, MANIFEST, TABLE)
        is_data |= real.suffix.lower() in IMAGE_SUFFIXES
        if is_data and any(real.is_relative_to(source.resolve()) for source in sources):
            raise CamrankError(f"{path} would be among the inputs; write it somewhere else")
        claim_file(path, overwrite, sources, mark=mark)
