"""The report that `label` leaves in a dataset: one file, with its pictures inside."""

from collections import Counter
from typing import Any

import cv2
import numpy as np

from ..errors import CamrankError
from ..io.dataset import Dataset, Sample
from ..media.images import read_photo
from ..structures.prediction import Instance, Prediction
from ..visualization.drawing import rank_colours, views
from ..visualization.pages import REPORT, css, data_uri, write_page
from .charts import delay_histogram, observer_histogram
from .experiment import Summary
from .experiment.agreement import SPLITS
from .experiment.study import Viewing

_SPREAD, _WORST = 4, 2  # pictures from across the dataset, and those with most gaze off the image
_LONGEST, _MARGIN = 560, 28  # pixels
_MOST_DOTS = 300


def write_label_report(dataset: Dataset, summary: Summary) -> None:
    viewings = summary.study.viewings
    colours = [css(colour) for colour in rank_colours(len(dataset.rank_names))]
    viewers = Counter(len(viewing.observers) for viewing in viewings.values())
    viewers += Counter({0: summary.images - len(viewings)})
    delays = None
    if summary.scale is not None and summary.instances:
        delays = data_uri("svg+xml", delay_histogram(summary.delays, summary.scale, colours))
    write_page(
        dataset.root / REPORT,
        "label.html",
        summary=summary,
        splits=SPLITS,
        points="clicks" if summary.timed else "fixations",
        has_points=any(len(v.points) + len(v.off_image) for v in viewings.values()),
        most_dots=_MOST_DOTS,
        ranks=list(zip(dataset.rank_names, colours, strict=True)),
        delays=delays,
        viewers=data_uri("svg+xml", observer_histogram(viewers)),
        pictures=[_picture(s, viewings[s.name], dataset) for s in _examples(dataset, summary)],
    )


def _examples(dataset: Dataset, summary: Summary) -> list[Sample]:
    viewings = summary.study.viewings
    seen = [sample for sample in dataset.samples if sample.name in viewings]

    def share_off(sample: Sample) -> float:
        viewing = viewings[sample.name]
        return len(viewing.off_image) / max(len(viewing.off_image) + len(viewing.points), 1)

    worst = [s for s in sorted(seen, key=share_off, reverse=True)[:_WORST] if share_off(s)]
    rest = [sample for sample in seen if sample not in worst]
    rest = [sample for sample in rest if sample.annotations] or rest
    count = min(len(rest), _SPREAD + _WORST - len(worst))
    return [rest[step * len(rest) // count] for step in range(count)] + worst


def _picture(sample: Sample, viewing: Viewing, dataset: Dataset) -> dict[str, Any]:
    """Outlines by rank, and a dot per position. Those off the image are crosses in the margin."""
    ranks = range(1, len(dataset.rank_names) + 1)
    instances = tuple(
        Instance(a.segmentation, (0, 0, 0, 0), 1, tuple(float(k == a.rank) for k in ranks))
        for a in sample.annotations or ()
        if a.rank
    )
    outputs = Prediction(
        sample.height, sample.width, instances=instances, rank_names=dataset.rank_names
    )
    try:
        photo = read_photo(sample.image, _LONGEST)
    except CamrankError as error:  # name the user's photo, not its copy in the staging folder
        raise CamrankError(f"the photo {sample.name} is damaged; replace it") from error
    outlined = views(photo, outputs, _LONGEST)["outline"]
    canvas = np.pad(outlined, ((_MARGIN,) * 2, (_MARGIN,) * 2, (0, 0)), constant_values=225)
    scale = _LONGEST / max(sample.height, sample.width)
    limit = np.array(canvas.shape[1::-1]) - 6

    def places(points: np.ndarray) -> list[list[int]]:
        chosen = np.random.default_rng(0).permutation(points)[:_MOST_DOTS]
        return np.clip(chosen * scale + _MARGIN, 6, limit).astype(int).tolist()

    for x, y in places(viewing.points):
        cv2.circle(canvas, (x, y), 4, (20, 20, 20), -1, cv2.LINE_AA)
        cv2.circle(canvas, (x, y), 2, (255, 255, 255), -1, cv2.LINE_AA)
    for x, y in places(viewing.off_image):
        cv2.drawMarker(canvas, (x, y), (200, 0, 40), cv2.MARKER_TILTED_CROSS, 9, 2, cv2.LINE_AA)
    return {
        "name": sample.name,
        "uri": data_uri("jpeg", cv2.imencode(".jpg", canvas[..., ::-1])[1].tobytes()),
        "observers": len(viewing.observers),
        "points": len(viewing.points),
        "off_image": len(viewing.off_image),
    }
