"""`report.html`: a prediction folder as a page that opens offline.

The page holds a line of JSON per photo and builds one screenful of rows at a time. Its pictures
are the folder's own previews, so it outlives the photos and moves with the folder.
"""

import math
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..drawing import RAMPS, UNRANKED, VIEWS, Colour, rank_colours
from ..io.folders import atomic_write, new_folder
from ..io.predictions import PREVIEWS, Entry, PredictionFolder, PredictionWriter
from ..metrics.catalogue import COUNTS
from ..prediction import Prediction

REPORT = "report.html"


class Score(NamedTuple):
    label: str
    meaning: str
    higher_is_better: bool


# The scores that are shown for each photo, and that the page can sort by.
PHOTO_SCORES = {
    "S": Score("S", "outline: structure measure", True),
    "MAE": Score("MAE", "outline: mean error", False),
    "r_MAE": Score("r_MAE", "rank map: mean error", False),
    "CC": Score("CC", "fixation: correlation", True),
    "false_alarm_pixels": Score("false alarms", "empty photos: share of pixels marked", False),
}
HEADLINE_SCORES = PHOTO_SCORES | {
    "AP": Score("AP", "objects: average precision", True),
    "error_AUROC": Score("error_AUROC", "uncertainty: finds wrong pixels", True),
}
BASELINES = {
    "r_MAE": ("predicting nothing", "r_MAE_background"),
    "error_AUROC": ("2p(1 − p)", "error_AUROC_baseline"),
}


def write_report(
    root: Path,
    per_image_scores: Mapping[str, Mapping[str, float]] | None = None,
    summary: Mapping[str, float] | None = None,
) -> Path:
    """Write `report.html` into a finished prediction folder, and return its path.

    `per_image_scores` is keyed by the entries' names; `summary` holds the scores of the whole set.
    """
    folder = PredictionFolder(root)
    entries = folder.entries
    scores = {name: _finite(values) for name, values in (per_image_scores or {}).items()}
    photos = [_photo(entry, scores.get(entry.name, {})) for entry in entries]
    counts = Counter(found.rank for entry in entries for found in entry.found)
    names = folder.about.rank_names
    ranks = [("unranked" if names else "object", UNRANKED)]
    ranks += zip(names, rank_colours(len(names)), strict=True)

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"css": _css, "figure": _figure}
    page = environment.get_template(REPORT).render(
        about=folder.about,
        failures=folder.failures,
        photos=photos,
        orders=_orders(photos),
        outputs={kind for entry in entries for kind in entry.outputs},
        views=[view for view in VIEWS if any(view in entry.views for entry in entries)],
        ranks=[
            {"name": name, "colour": _css(colour), "count": counts[rank or None]}
            for rank, (name, colour) in enumerate(ranks)
        ],
        labels=[
            *((key, score.label) for key, score in PHOTO_SCORES.items()),
            ("hardest", "lowest expected rank"),
            ("uncertainty", "mean uncertainty"),
        ],
        ramps=RAMPS,
        previews=PREVIEWS,
        summary=_finite(summary or {}),
        headlines=HEADLINE_SCORES,
        baselines=BASELINES,
    )
    with atomic_write(folder.root / REPORT) as path:
        path.write_text(page, encoding="utf-8", errors="replace")
    return folder.root / REPORT


def _photo(entry: Entry, scores: Mapping[str, float]) -> dict[str, Any]:
    values = {key: scores[key] for key in PHOTO_SCORES if key in scores}
    if entry.mean_uncertainty is not None:
        values["uncertainty"] = entry.mean_uncertainty
    if expected := [found.expected_rank for found in entry.found if found.expected_rank]:
        values["hardest"] = min(expected)
    return {
        "file": entry.file_name,
        "url": quote(os.fsencode(entry.name)),
        "size": (entry.width, entry.height),
        "outputs": entry.outputs,
        "views": entry.views,
        "found": [(found.rank or 0, round(found.score, 2)) for found in entry.found],
        "values": {key: round(value, 6) for key, value in values.items()},
    }


def _orders(photos: list[dict[str, Any]]) -> list[tuple[str, str, int]]:
    """The orders that some photo has a value for: key, label, and 1 if the lowest comes first."""
    orders = [
        (key, f"Worst {score.label} first", 1 if score.higher_is_better else -1)
        for key, score in PHOTO_SCORES.items()
    ]
    orders += [("uncertainty", "Least certain first", -1), ("hardest", "Hardest to spot first", 1)]
    present = {key for photo in photos for key in photo["values"]}
    return [order for order in orders if order[0] in present]


def _finite(scores: Mapping[str, float]) -> dict[str, float]:
    return {k: float(v) for k, v in scores.items() if v is not None and math.isfinite(v)}


def _css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def _figure(value: float, key: str) -> str:
    if key.startswith("AP"):
        return f"{value:.1f}"
    return f"{value:,.0f}" if key in COUNTS else f"{value:.3f}"


def save_prediction(prediction: Prediction, folder: Path, name: str, overwrite: bool) -> None:
    """A prediction folder for one photo, with its report."""
    source = prediction.source
    assert prediction.about is not None
    with new_folder(folder, overwrite, [source] if source else []) as staging:
        writer = PredictionWriter(staging, prediction.about)
        writer.finish([writer.add(name, 1, source, prediction, photo=prediction.photo)])
        write_report(staging)
