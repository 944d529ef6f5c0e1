"""The label report's charts, as SVG."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .experiment.scale import TIMES, RankScale

_BINS = 30
_MOST_LABELLED_CUTS = 6
_INK = "#1e2421"


def delay_histogram(delays: np.ndarray, scale: RankScale, colours: Sequence[str]) -> bytes:
    """(N,) delays, stacked by rank, with the cut points. Hard samples (NaN) have their own axis."""
    figure = Figure(figsize=(7.2, 3), layout="constrained")
    found, hard = figure.subplots(1, 2, width_ratios=(9, 1))
    missed, ranks = np.isnan(delays), scale.ranks(delays)
    unit, measure, rest = 1, "delay (ms)", "hard\nsamples"
    if scale.kind == TIMES:
        unit, measure, rest = 1000, "mean search time (s)", "timed\nout"
    delays, cuts = delays / unit, sorted({cut / unit for cut in scale.cuts_ms})
    end = max(delays[~missed].max(initial=1), *cuts)
    counts, edges = np.zeros(_BINS), np.linspace(0, end, _BINS + 1)
    for rank in np.unique(ranks[~missed])[::-1]:
        above = counts + np.histogram(delays[~missed & (ranks == rank)], edges)[0]
        found.stairs(above, edges, baseline=counts, fill=True, color=colours[rank - 1])
        counts = above
    for cut in cuts:
        found.axvline(cut, color=_INK, linestyle="--", linewidth=1)
    if len(cuts) <= _MOST_LABELLED_CUTS:
        top = found.secondary_xaxis("top")
        top.set_xticks(cuts, [f"{cut:.4g}" for cut in cuts])
        top.spines["top"].set_visible(False)
    found.set(xlabel=measure, ylabel="instances", xlim=(0, end * 1.04))
    found.set_ylim(0, max(counts.max(), 1) * 1.05)
    hard.bar_label(hard.bar([rest], [missed.sum()], color=colours[0]))
    hard.set(yticks=[], ylim=(0, len(delays)))
    hard.spines[["left", "top", "right"]].set_visible(False)
    return _svg(figure, found)


def observer_histogram(images_by_viewers: Mapping[int, int]) -> bytes:
    figure = Figure(figsize=(3.6, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar(list(images_by_viewers), list(images_by_viewers.values()), color="#5c655f")
    axes.set(xlabel="observers", ylabel="images", xlim=(-0.7, max(images_by_viewers) + 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _svg(figure, axes)


def _svg(figure: Figure, counts: Axes) -> bytes:
    counts.spines[["top", "right"]].set_visible(False)
    counts.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "camrank"}):  # the same study, the same bytes
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
