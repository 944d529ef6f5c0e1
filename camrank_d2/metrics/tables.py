"""Several methods on several datasets as one table: terminal, JSON, CSV, Markdown or LaTeX."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate  # type: ignore[import-untyped]

from ..errors import CamrankError
from ..utils.folders import atomic_write
from ..utils.tables import write_csv
from .bootstrap import RESAMPLES, interval, paired
from .catalogue import COUNTS, NEED_POINTS, PROTOCOL, SYMBOLS, direction, family_of, in_order
from .plan import RUN_RESULTS
from .runner import Result

Row = Mapping[str, float]

LATEX_MARK = "% camrank score"
_FEW = 30
_ARROWS = {1: r"\,$\uparrow$", 0: "", -1: r"\,$\downarrow$"}
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def save_scores(path: Path, scores: Mapping[str, Row]) -> str:
    """Write a CSV with a row for each test set, and return the table as text for a log."""
    names = in_order(name for row in scores.values() for name in row)
    write_csv(path, ["dataset", *names], ([of, *map(scores[of].get, names)] for of in scores))
    return "\n".join([_by_metric(names, scores), *_without_points(scores.items())])


class Table:
    """`metrics` chooses and orders the columns. Each method is compared with the first."""

    def __init__(self, results: Sequence[Result], metrics: Sequence[str] = ()) -> None:
        self.results = results
        self.names = in_order(name for result in results for name in result.metrics)
        self.notes = _without_points(((r.dataset, r.metrics) for r in results), metrics)
        if absent := [name for name in metrics if name not in self.names]:
            remedy = f"these inputs give no {', '.join(absent)}: leave it out of --metrics"
            raise CamrankError("\n".join([remedy, *self.notes]))
        if metrics:
            families = {None, *map(family_of, metrics)}
            counts = [n for n in self.names if n in COUNTS and family_of(n) in families]
            self.names = list(dict.fromkeys([*counts, *metrics]))
        self._first = {result.dataset: result for result in reversed(results)}
        self._rows = {result: self._row(result) for result in results}
        self._named = [{"method": r.method, "dataset": r.dataset, **self._rows[r]} for r in results]

    def _row(self, result: Result) -> Row:
        first, row = self._first[result.dataset], {}
        for name in filter(result.metrics.__contains__, self.names):
            row[name] = result.metrics[name]
            if name in result.draws:
                row[f"{name}_low"], row[f"{name}_high"] = interval(result.draws[name])
            both = result is not first and name in result.draws and name in first.draws
            if both and (comparison := paired(result.draws[name], first.draws[name])):
                row[f"{name}_diff"] = row[name] - first.metrics[name]
                row[f"{name}_diff_low"], row[f"{name}_diff_high"], row[f"{name}_p"] = comparison
        return row

    def terminal(self) -> str:
        """A row per metric, since there are many; then the comparisons and the protocol."""
        columns = {f"{r.method}\n{r.dataset}": row for r, row in self._rows.items()}
        parts, lines = [_by_metric(self.names, columns)], [*self.notes]
        for result, row in self._rows.items():
            if names := [name for name in self.names if f"{name}_p" in row]:
                cells = [
                    [n, _cell(row, f"{n}_diff", 4, "+"), f"{row[f'{n}_p']:.3f}"] for n in names
                ]
                title = f"{result.method} minus {self._first[result.dataset].method}"
                parts.append(_grid(cells, [result.dataset, title, "p"]))
            if result.predictions.root.parent.name == RUN_RESULTS:
                lines += [f"{result.method} on {result.dataset} is {result.predictions.root}."]
        lines += ["Files pair by stem; predictions are resized to the ground truth where needed."]
        lines += [PROTOCOL[n] for n in PROTOCOL if any(n in r.metrics for r in self.results)]
        if sizes := [result.metrics["images"] for result in self.results if result.draws]:
            lines += [f"Brackets: 95% intervals from {RESAMPLES} resamples of the images."]
            if min(sizes) < _FEW:
                lines += [f"With fewer than {_FEW} images, intervals and p-values are too small."]
        protocol = "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)
        return "\n\n".join([*parts, protocol])

    def write_json(self, path: Path) -> None:
        """One flat object; for several results, a list of them with `method` and `dataset`."""
        content = self._named if len(self.results) > 1 else self._rows[self.results[0]]
        _write(path, [json.dumps(content, indent=2)])

    def write_csv(self, path: Path) -> None:
        header = list(dict.fromkeys(key for row in self._named for key in row))
        write_csv(path, header, (map(row.get, header) for row in self._named))

    def write_markdown(self, path: Path) -> None:
        names = [name for name in self.names if name == "images" or name not in COUNTS]
        cells = [
            [_markdown(r.dataset), _markdown(r.method), *self._cells(r, names, "**%s**")]
            for r in self.results
        ]
        grid = _grid(cells, ["Dataset", "Method", *map(_markdown, names)], "pipe", labels=2)
        _write(path, [grid, *(f"\n{_markdown(note)}" for note in self.notes)])

    def write_latex(self, path: Path) -> None:
        """A row for each method, and a group of columns for each dataset."""
        groups, header, rules = [""], ["Method"], ""
        rows = {result.method: [_latex(result.method)] for result in self.results}
        for dataset in dict.fromkeys(result.dataset for result in self.results):
            group = [result for result in self.results if result.dataset == dataset]
            names = [n for n in self.names if any(n in r.metrics for r in group)]
            if not (names := [name for name in names if name not in COUNTS]):
                continue
            title = f"{_latex(dataset)} ({group[0].metrics['images']})"
            groups.append(rf"\multicolumn{{{len(names)}}}{{c}}{{{title}}}")
            rules += rf"\cmidrule(lr){{{len(header) + 1}-{len(header) + len(names)}}}"
            header += [SYMBOLS.get(name, _latex(name)) + _ARROWS[direction(name)] for name in names]
            for result in group:
                cells = self._cells(result, names, r"\textbf{%s}")
                rows[result.method] += [cell.replace("-", "$-$") for cell in cells]
        top, second, *body = (" & ".join(row) + r" \\" for row in (groups, header, *rows.values()))
        lines = [rf"{LATEX_MARK}; needs \usepackage{{booktabs}}", *(f"% {n}" for n in self.notes)]
        lines += [rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}", r"\toprule", top, rules]
        _write(path, [*lines, second, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])

    def _cells(self, result: Result, names: Sequence[str], bold: str) -> Iterable[str]:
        """The best is judged on the printed digits, so values that look equal are treated alike."""
        for name in names:
            signed = {
                other: direction(name) * round(other.metrics[name], _decimals(name, 3))
                for other in self.results
                if other.dataset == result.dataset and name in other.metrics and direction(name)
            }
            is_best = len(signed) > 1 and signed.get(result) == max(signed.values())
            yield (bold if is_best else "%s") % _cell(self._rows[result], name, 3)


def _without_points(rows: Iterable[tuple[str, Row]], metrics: Sequence[str] = ()) -> list[str]:
    """A note for each dataset that has fixation maps alone, unless `metrics` need no more."""
    names = ", ".join(name for name in NEED_POINTS if not metrics or name in metrics)
    lacking = (of for of, row in rows if "fixation_images" in row and "point_images" not in row)
    note = "{} has fixation maps but no points. These metrics need points: {}."
    return [note.format(" ".join(of.split()), names) for of in dict.fromkeys(lacking) if names]


def _by_metric(names: Sequence[str], columns: Mapping[str, Row]) -> str:
    cells = [[name, *(_cell(row, name, 4) for row in columns.values())] for name in names]
    return _grid(cells, ["", *columns])


def _decimals(name: str, digits: int) -> int:
    return 0 if name in COUNTS else digits - 2 if name.startswith("AP") else digits


def _cell(row: Row, name: str, digits: int, sign: str = "") -> str:
    number = f"{{:{sign}.{_decimals(name, digits)}f}}".format
    ends = ", ".join(number(row[key]) for key in (f"{name}_low", f"{name}_high") if key in row)
    return number(row[name]) + (ends and f" [{ends}]") if name in row else "-"


def _grid(cells: list[list[str]], header: list[str], style: str = "simple", labels: int = 1) -> str:
    align = ["left"] * labels + ["right"] * (len(header) - labels)
    return tabulate(cells, header, style, disable_numparse=True, colalign=align)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in " ".join(text.split()))


def _write(path: Path, lines: Sequence[str]) -> None:
    with atomic_write(path) as partial:
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
