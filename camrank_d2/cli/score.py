"""`camrank score`: predictions and ground truth in, a table of metrics out."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import CamrankError
from ..structures.ranks import DEFAULT_NUM_RANKS
from ..utils.folders import claim_file


def _folders(what: str) -> Any:
    return typer.Option(metavar="[NAME=]DIR", help=f"{what} or a folder of images. Repeatable.")


def _file(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"Write {what}.")


def command(
    pred: Annotated[list[str], _folders("A method: a run, a prediction folder")],
    gt: Annotated[list[str], _folders("A dataset, a folder with Imgs and GT,")],
    kind: Annotated[
        Literal["mask", "fixation", "rank"] | None,
        typer.Option(help="What plain folders hold, and --grid shows. Default: by their names."),
    ] = None,
    points: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Images that are white on each fixated pixel, per --gt."),
    ] = None,
    ranks: Annotated[
        int, typer.Option(min=1, max=255, help="The number of ranks in a plain --gt folder.")
    ] = DEFAULT_NUM_RANKS,
    metrics: Annotated[
        str, typer.Option(metavar="S,wF,...", help="Only these metrics, in this order.")
    ] = "",
    bootstrap: Annotated[
        bool, typer.Option("--bootstrap", help="Add 95% intervals; compare with the first method.")
    ] = False,
    json: Annotated[Path | None, _file("the table as JSON")] = None,
    csv: Annotated[Path | None, _file("the table as CSV")] = None,
    markdown: Annotated[Path | None, _file("the table as Markdown")] = None,
    latex: Annotated[Path | None, _file("the table as LaTeX")] = None,
    per_image: Annotated[Path | None, _file("each image's scores as CSV")] = None,
    curves: Annotated[Path | None, _file("precision, recall, F and E by threshold as CSV")] = None,
    plot: Annotated[Path | None, _file("the precision-recall and F curves: PNG, PDF, SVG")] = None,
    grid: Annotated[Path | None, _file("photo, truth and each method in a grid, likewise")] = None,
    grid_images: Annotated[
        str, typer.Option(metavar="STEM,...", help="The grid's rows. Default: six of each dataset.")
    ] = "",
    confusion: Annotated[Path | None, _file("the rank confusion matrix as CSV")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one per core.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier files.")] = False,
) -> None:
    """Score masks, ranks, search times, fixation maps and uncertainty against ground truth."""
    from ..metrics import details, plots
    from ..metrics.plan import named_folders, plan
    from ..metrics.runner import run
    from ..metrics.tables import LATEX_MARK, Table

    for picture in (plot, grid):
        if picture and picture.suffix.lower() not in plots.SUFFIXES:
            raise CamrankError(f"{picture}: end its name in one of {', '.join(plots.SUFFIXES)}")
    if grid_images and not grid:
        raise CamrankError("--grid-images chooses the rows of a grid: give --grid FILE too")
    chosen = metrics.replace(",", " ").split()
    jobs = plan(named_folders(pred), named_folders(gt), kind, ranks, points or (), chosen)
    stems = [stem.strip() for stem in grid_images.split(",") if stem.strip()]
    rows = plots.grid_rows(jobs, stems) if grid else []
    # With each file, what shows that an earlier one of that name is ours to replace.
    csv_mark = rb"\A(\xef\xbb\xbf)?method,dataset,(images?|threshold|true_rank)\b"
    outputs: list[tuple[Path | None, bytes, Callable[[Table, Path], None]]] = [
        (json, rb'\A(\[\s+\{\s+"method": .*\s+"dataset": .*|\{)\s+"images": \d', Table.write_json),
        (markdown, rb"\A\| Dataset +\| Method +\| +images \|", Table.write_markdown),
        (latex, rb"\A" + LATEX_MARK.encode(), Table.write_latex),
        (csv, csv_mark, Table.write_csv),
        (per_image, csv_mark, details.write_per_image),
        (curves, csv_mark, details.write_curves),
        (plot, plots.CREATOR.encode(), plots.plot_curves),
        (grid, plots.CREATOR.encode(), lambda _, path: plots.plot_grid(rows, path)),
        (confusion, csv_mark, details.write_confusion),
    ]
    sources = [root for job in jobs for root in (job.predictions.root, job.truth.root)]
    _claim([(path, mark) for path, mark, _ in outputs if path], overwrite, sources + (points or []))

    table = Table([run(job, workers, bootstrap) for job in jobs], chosen)
    print(table.terminal(), *details.confusion_texts(table), sep="\n\n")
    for path, _, write in outputs:
        if path:
            write(table, path)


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
