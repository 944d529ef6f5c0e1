"""Several methods on several datasets as one table: terminal, JSON, CSV, Markdown or LaTeX."""

import json
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from tabulate import tabulate  # type: ignore[import-untyped]

from ..errors import CamrankError
from ..utils.tables import write_csv
from .bootstrap import RESAMPLES, interval, paired
from .catalogue import COUNTS, PROTOCOL, direction, family_of, in_order
from .runner import Result

_FEW = 30
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


class Table:
    """`metrics` chooses and orders the figures. On each dataset, the first method is the one that
    the others are compared with."""

    def __init__(self, results: Sequence[Result], metrics: Sequence[str] = ()) -> None:
        self.results = results
        self.names = in_order(name for result in results for name in result.figures)
        if metrics:
            if absent := [name for name in metrics if name not in self.names]:
                raise CamrankError(
                    f"these inputs give no {', '.join(absent)}: leave it out of --metrics"
                )
            families = {None, *map(family_of, metrics)}
            counts = [n for n in self.names if n in COUNTS and family_of(n) in families]
            self.names = list(dict.fromkeys([*counts, *metrics]))
        self._first = {result.dataset: result for result in reversed(results)}
        self.rows = [self._flat(result) for result in results]

    def _flat(self, result: Result) -> dict[str, float]:
        first, row = self._first[result.dataset], {}
        for name in filter(result.figures.__contains__, self.names):
            row[name] = result.figures[name]
            if name not in result.draws:
                continue
            row[f"{name}_low"], row[f"{name}_high"] = interval(result.draws[name])
            if result is first or name not in first.draws:
                continue
            if comparison := paired(result.draws[name], first.draws[name]):
                row[f"{name}_diff"] = row[name] - first.figures[name]
                row[f"{name}_diff_low"], row[f"{name}_diff_high"], row[f"{name}_p"] = comparison
        return row

    def _labelled(self) -> list[dict[str, str | float]]:
        return [
            {"method": result.method, "dataset": result.dataset, **row}
            for result, row in zip(self.results, self.rows, strict=True)
        ]

    def json(self) -> str:
        """One flat object; for several results, a list of them with `method` and `dataset`."""
        return json.dumps(self.rows[0] if len(self.rows) == 1 else self._labelled(), indent=2)

    def write_csv(self, path: Path) -> None:
        rows = self._labelled()
        header = list(dict.fromkeys(key for row in rows for key in row))
        write_csv(path, header, ([row.get(key) for key in header] for row in rows))

    def terminal(self) -> str:
        """A row per metric, since there are many; then the comparisons and the protocol."""
        header = ["", *(f"{result.method}\n{result.dataset}" for result in self.results)]
        cells = [[name, *(_cell(row, name, 4) for row in self.rows)] for name in self.names]
        parts = [_grid(cells, header, "simple", labels=1)]
        for result, row in zip(self.results, self.rows, strict=True):
            compared = [
                [name, _cell(row, f"{name}_diff", 4, "+"), f"{row[f'{name}_p']:.3f}"]
                for name in self.names
                if f"{name}_p" in row
            ]
            if compared:
                title = f"{result.method} minus {self._first[result.dataset].method}"
                parts.append(_grid(compared, [result.dataset, title, "p"], "simple", labels=1))
        return "\n\n".join([*parts, self._protocol()])

    def _protocol(self) -> str:
        lines = ["Files pair by stem; predictions are resized to the ground truth where needed."]
        computed = {name for result in self.results for name in result.figures}
        lines += [text for name, text in PROTOCOL.items() if name in computed]
        if any(result.draws for result in self.results):
            lines += [f"Brackets: 95% intervals from {RESAMPLES} resamples of the images."]
        if any(result.draws and result.figures["images"] < _FEW for result in self.results):
            lines += [f"With fewer than {_FEW} images, intervals and p-values are too small."]
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

        header, *cells = self._for_paper(escape, "**{}**")
        return _grid(cells, header, "pipe", labels=2)

    def latex(self) -> str:
        """A tabular for the booktabs package."""
        rows = self._for_paper(
            lambda text: "".join(_LATEX.get(c, c) for c in text), r"\textbf{{{}}}"
        )
        header, *lines = (" & ".join(row) + r" \\" for row in rows)
        begin = rf"\begin{{tabular}}{{ll{'r' * (len(rows[0]) - 2)}}}"
        body = [r"\toprule", header, r"\midrule", *lines, r"\bottomrule"]
        return "\n".join([begin, *body, r"\end{tabular}"])

    def _for_paper(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header, then a row per result, with each dataset's best figures in bold."""
        names = [name for name in self.names if name == "images" or name not in COUNTS]
        table = [[escape(name) for name in ("Dataset", "Method", *names)]]
        for result, row in zip(self.results, self.rows, strict=True):
            cells = [escape(" ".join(label.split())) for label in (result.dataset, result.method)]
            for name in names:
                cell = _cell(row, name, 3)
                cells.append(bold.format(cell) if self._is_best(result, name) else cell)
            table.append(cells)
        return table

    def _is_best(self, result: Result, name: str) -> bool:
        """Judged on the printed digits, so that figures which look equal are treated alike."""
        signed = {
            other: direction(name) * round(other.figures[name], _decimals(name, 3))
            for other in self.results
            if other.dataset == result.dataset and name in other.figures
        }
        return (
            bool(direction(name)) and len(signed) > 1 and signed.get(result) == max(signed.values())
        )


def _decimals(name: str, digits: int) -> int:
    return 0 if name in COUNTS else digits - 2 if name.startswith("AP") else digits


def _cell(row: dict[str, float], name: str, digits: int, sign: str = "") -> str:
    if name not in row:
        return "-"
    number = f"{{:{sign}.{_decimals(name, digits)}f}}".format
    if f"{name}_low" not in row:
        return number(row[name])
    return f"{number(row[name])} [{number(row[f'{name}_low'])}, {number(row[f'{name}_high'])}]"


def _grid(cells: list[list[str]], header: list[str], style: str, labels: int) -> str:
    align = ["left"] * labels + ["right"] * (len(header) - labels)
    return tabulate(cells, header, style, disable_numparse=True, colalign=align)
