"""What `camrank compare` writes: three tables, a chart and a page."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..media.images import read_photo
from ..results.previews import jpeg
from ..structures.prediction import ModelInfo
from ..utils.tables import write_csv
from ..visualization.drawing import rank_colours, shrink
from ..visualization.pages import REPORT, data_uri, write_page
from .placement import Sizing
from .report import TIME_COLUMNS
from .statistics import MARGIN, Comparison, ratio_text

_GROUND_SIDE = 160
_MOST_PAIRS = 66  # on the page; of more, it shows the neighbours in the order


class Study(NamedTuple):
    targets: Sequence[str]
    grounds: Sequence[str]
    examples: Sequence[str]  # of each target on the first ground
    sizing: Sizing
    places: int
    seed: int
    ground_files: Sequence[Path] = ()

    @staticmethod
    def example(scene: np.ndarray, mask: np.ndarray) -> str:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        x, y, reach = x + width // 2, y + height // 2, max(width, height, 8) * 3 // 4
        crop = Image.fromarray(scene).crop((x - reach, y - reach, x + reach, y + reach))
        return data_uri("jpeg", jpeg(np.asarray(crop.resize((128, 128))), 88))


def write_comparison(
    folder: Path,
    study: Study,
    result: Comparison,
    about: ModelInfo,
    cuts: Sequence[float],
    factors: Sequence[float],
) -> str:
    """`cuts` and `factors` are the timer's. Returns the verdict, in a sentence."""
    names, ranks = study.targets, 1 + (result.by_ground[..., None] <= cuts).sum(2)
    each = (result.by_ground[..., None] * [1, *factors]).round(4)
    write_csv(
        folder / "times.csv",
        ("target", "ground", *TIME_COLUMNS, "rank"),
        (
            (names[t], study.grounds[g], *each[t, g], ranks[t, g])
            for t, g in np.ndindex(ranks.shape)
        ),
    )
    overall = np.c_[result.seconds, result.interval].round(4)
    write_csv(
        folder / "order.csv",
        ("position", "target", "search_time_s", "mean_low_s", "mean_high_s", "best", "worst"),
        ((n, names[t], *overall[t], *result.positions[t]) for n, t in enumerate(result.order, 1)),
    )
    write_csv(
        folder / "differences.csv",
        ("slower", "faster", "difference_s", "ratio", "ratio_low", "ratio_high", "told_apart"),
        (
            (
                names[pair.slower],
                names[pair.faster],
                *np.round(
                    [result.seconds[pair.slower] - result.seconds[pair.faster], *pair[2:]], 4
                ),
                pair.is_clear,
            )
            for pair in result.differences
        ),
    )
    chart = _chart(names, result)
    (folder / "chart.svg").write_bytes(chart)
    pairs, verdict = result.differences, _verdict(names, result)
    if len(pairs) > _MOST_PAIRS:
        neighbours = set(zip(result.order, result.order[1:], strict=False))
        pairs = [pair for pair in pairs if pair[:2] in neighbours]
    write_page(
        folder / REPORT,
        "comparison.html",
        study=study,
        result=result,
        verdict=verdict,
        pairs=pairs,
        ranks=ranks,
        colours=rank_colours(len(about.rank_names)),
        chart=data_uri("svg+xml", chart),
        margin=MARGIN,
        ratio=ratio_text,
        pictures=list(map(_thumbnail, study.ground_files)),
        about=about,
    )
    return verdict


def _thumbnail(ground: Path) -> str:
    return data_uri("jpeg", jpeg(shrink(read_photo(ground, _GROUND_SIDE), _GROUND_SIDE), 80))


def _verdict(names: Sequence[str], result: Comparison) -> str:
    best = result.order[0]
    found = f"{names[best]} takes {'longest, ' * (len(names) > 1)}{result.seconds[best]:.1f} s"
    found += " on this one ground" * (result.by_ground.shape[1] == 1)
    others = [pair for pair in result.differences if pair.slower == best]
    if alike := [names[pair.faster] for pair in others if not pair.is_clear]:
        more = f" and {len(alike) - 3} more" if len(alike) > 3 else ""
        return f"{found}, but cannot be told apart from {', '.join(alike[:3])}{more}."
    if others:
        _, second, ratio, low, high = others[0]
        interval = f"{ratio_text(low)} to {ratio_text(high)}"
        return f"{found}: {ratio_text(ratio)} times as long as {names[second]} ({interval})."
    return f"{found}."


def _chart(names: Sequence[str], result: Comparison) -> bytes:
    order, rows = result.order, np.arange(len(names))
    style: Any = {"svg.hashsalt": "camrank", "svg.fonttype": "none", "text.parse_math": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the names
        figure = Figure(figsize=(7.2, 1.2 + 0.3 * len(names)), layout="constrained")
        axes = figure.subplots()
        each = result.by_ground[order]
        down = rows.repeat(each.shape[1])
        if several := each.shape[1] > 1:
            axes.plot(each.ravel(), down, "|", color="#9aa39d", ms=10, label="on one ground")
        low, high = result.interval[order].T
        axes.hlines(rows, low, high, "#0072b2", lw=2.5, label="95% interval")
        mean = "on all grounds" if several else "on all places"
        axes.plot(result.seconds[order], rows, "o", color="#0072b2", label=mean)
        labels = [names[target][:40].encode(errors="replace").decode() for target in order]
        axes.set_yticks(rows, labels)
        axes.set(xlabel="search time (s)", xlim=(0, None), ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()
