"""`report.html`: a prediction folder as a page that opens offline.

The page holds every photo's figures and outlines as JSON, and draws one screenful at a time. Its
pictures are the folder's own previews, so it outlives the photos and moves with the folder.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..io.decisions import LONGEST_LABEL, Decisions
from ..io.predictions import PredictionFolder
from ..metrics.catalogue import COUNTS
from ..visualization.drawing import RAMPS, UNRANKED, rank_colours
from ..visualization.pages import REPORT, css, write_page
from .previews import DOUBTFUL, LEAST_SCORE
from .report_rows import Fields, describe, describe_unread, layers_of

_CHUNK = 200  # photos whose outlines the page parses at once


class Score(NamedTuple):
    label: str
    meaning: str
    higher_is_better: bool


# The scores that are shown for each photo, and that the page can sort by.
PHOTO_SCORES = {
    "S": Score("S", "How like the true mask the mask is in structure, from 0 to 1", True),
    "MAE": Score("MAE", "The mask's mean error over the pixels", False),
    "r_MAE": Score("r_MAE", "The rank map's mean error over the pixels", False),
    "CC": Score("CC", "The fixation map's correlation with people's gaze", True),
    "false_alarm_pixels": Score(
        "false alarms", "The share of an empty photo that is marked", False
    ),
}
HEADLINE_SCORES = PHOTO_SCORES | {
    "AP": Score("AP", "The objects' average precision, from 0 to 100", True),
    "error_AUROC": Score("error_AUROC", "How well uncertainty picks out the wrong pixels", True),
}
BASELINES = {
    "r_MAE": ("Predicting nothing", "r_MAE_background"),
    "error_AUROC": ("The mask's own probability", "error_AUROC_baseline"),
}
LAYERS = {
    "instances": ("Outlines", "Each object on its own. One that a person rejected is dashed."),
    "mask": ("Mask", "A dashed white line round all pixels that seem part of a hidden object."),
    "fixation": ("Fixation", "Where people's eyes are likely to land. Brighter is likelier."),
    "uncertainty": ("Uncertainty", "Where the mask is likely to be wrong. Brighter is likelier."),
}
_OUTPUTS = {kind: title for kind, (title, _) in LAYERS.items()}
_OUTPUTS |= {"rank": "Rank", "search_time": "Search time"}


def write_report(
    root: Path,
    per_image_scores: Mapping[str, Mapping[str, float]] | None = None,
    summary: Mapping[str, float] | None = None,
) -> Path:
    """Write `report.html` into a finished prediction folder, and return its path.

    `per_image_scores` is keyed by the entries' names; `summary` holds the scores of the whole set.
    """
    folder = PredictionFolder(root)
    context = page_context(folder, Decisions(root), per_image_scores or {}, summary or {})
    write_page(folder.root / REPORT, REPORT, **context)
    return folder.root / REPORT


def page_context(
    folder: PredictionFolder,
    decisions: Decisions,
    per_image_scores: Mapping[str, Mapping[str, float]],
    summary: Mapping[str, float],
    editing: bool = False,
) -> dict[str, Any]:
    """What the template needs. The photos are read from the disk as the page is written."""
    present = {"instances"} if editing else set()  # whole once the photos have been read
    shorten = path_shortener(folder)

    def photos() -> Iterator[tuple[Fields, Fields]]:
        for entry in folder:
            present.update(layers_of(entry))
            scores = _finite(per_image_scores.get(entry.name, {}))
            shown = {key: scores[key] for key in PHOTO_SCORES if key in scores}
            yield describe(entry, shorten(entry.path), decisions.of(entry), shown)
        for omitted in folder.omitted:
            yield describe_unread(omitted, shorten(folder.relative(omitted.source)))

    about = folder.about
    ranks = [("object", UNRANKED)]
    ranks += zip(about.rank_names, rank_colours(len(about.rank_names)), strict=True)
    values = [
        (key, score.label, f"Worst {score.label} first", 1 if score.higher_is_better else -1)
        for key, score in PHOTO_SCORES.items()
    ]
    values.append(("uncertainty", "mean uncertainty", "Least certain first", -1))
    return {
        "about": about,
        "editing": editing,
        "chunks": _chunks(photos()),
        "present": present,
        "settings": {
            "editing": editing,
            "since": decisions.actions,
            "longestLabel": LONGEST_LABEL,
            "chunk": _CHUNK,
            "doubtful": DOUBTFUL,
            "threshold": about.score_threshold,
            "ranks": [{"name": name, "colour": css(colour)} for name, colour in ranks],
            "values": [
                dict(zip(("key", "label", "order", "sign"), v, strict=True)) for v in values
            ],
        },
        "least_score": min(LEAST_SCORE, math.floor(100 * about.score_threshold) / 100),
        "layers": LAYERS,
        "outputs": _OUTPUTS,
        "ramps": RAMPS,
        "summary": {key: _figure(key, value) for key, value in _finite(summary).items()},
        "headlines": HEADLINE_SCORES,
        "baselines": BASELINES,
    }


def path_shortener(folder: PredictionFolder) -> Callable[[str], str]:
    """Inputs on two disks share no folder, so their paths are full ones. The page cuts those."""
    if folder.inputs != "." and Path(folder.inputs).name:
        return str
    shared: dict[str, list[str]] = {}
    for path in (*(e.path for e in folder if e.source), *(o.source for o in folder.omitted)):
        parts = folder.relative(path).split("/")[:-1]
        top = "".join(parts[:1])
        shared[top] = list(os.path.commonprefix([shared.get(top, parts), parts]))
    return lambda path: path.split("/", max(len(shared.get(path.split("/")[0], ())) - 1, 0))[-1]


def _chunks(photos: Iterator[tuple[Fields, Fields]]) -> Iterator[Iterable[tuple[Fields, ...]]]:
    """Rows and details, for some photos at a time."""
    while chunk := list(islice(photos, _CHUNK)):
        yield zip(*chunk, strict=True)


def _finite(scores: Mapping[str, float]) -> dict[str, float]:
    return {k: float(v) for k, v in scores.items() if v is not None and math.isfinite(v)}


def _figure(key: str, value: float) -> str:
    if key.startswith("AP"):
        return f"{value:.1f}"
    return f"{value:,.0f}" if key in COUNTS else f"{value:.3f}"
