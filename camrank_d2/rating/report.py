"""What `camrank rate` writes: a table, a picture of each target, and a page."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..structures import rle
from ..structures.prediction import ModelInfo
from ..structures.rating import GIVEAWAYS, Rating
from ..utils.tables import write_csv
from ..visualization.drawing import RAMPS, rank_colours, resize, shrink
from ..visualization.pages import REPORT, write_page
from .statistics import told_apart
from .targets import Outlined

TIME_COLUMNS = ("search_time_s", "search_time_low_s", "search_time_high_s")
COLUMNS = (
    *("file_name", "instance", "name", "rank", "expected_rank", *TIME_COLUMNS),
    *("found", "score", "iou", "gabrat", "gabrat_a", "gabrat_b"),
    *("colour_distance", "luminance_distance", *(f"{kind}_share" for kind in GIVEAWAYS)),
    *("given_as", "area", "x0", "y0", "x1", "y1", "picture", "error"),
    *("time_is_lower_bound", "outline_guessed"),
)
_SIDE = 240  # of each half of a picture
_OVERVIEW_SIDE = 480
_MOST_CARDS, _MOST_NAMED = 600, 3


class RatedPhoto(NamedTuple):
    given: Outlined
    pixels: np.ndarray | None = None
    ratings: Sequence[Rating] = ()
    error: str | None = None  # of the whole photo, which then has no ratings


def write_ratings(
    folder: Path,
    photos: Iterable[RatedPhoto],
    about: ModelInfo,
    cuts: Sequence[float],
    sigma: float,
    faults: Sequence[str],
) -> list[str]:
    """Returns an error for each target that was not rated."""
    rows: list[dict[str, Any]] = []
    (folder / "giveaways").mkdir()
    for given, pixels, ratings, error in photos:
        if pixels is not None:
            overview = shrink(pixels, _OVERVIEW_SIDE)
        for index, target in enumerate(given.targets):
            row = {"file_name": given.file_name, "instance": index + 1, "name": target.name}
            row["given_as"] = "box" if target.box else "outline"
            if pixels is None or ratings[index].error:
                row["error"] = ratings[index].error if ratings else f"target {index + 1}: {error}"
            else:
                row["picture"] = f"giveaways/{len(rows) + 1:04}_{given.photo.stem[:50]}.jpg"
                picture = Image.fromarray(draw_giveaway(pixels, ratings[index]))
                picture.save(folder / str(row["picture"]), quality=90)
                row["place"] = str(row["picture"]).replace(".jpg", "_place.jpg")
                place = Image.fromarray(draw_place(overview, ratings, index, pixels.shape[1]))
                place.save(folder / str(row["place"]), quality=80)
                row |= _fields(ratings[index])
            rows.append(row)
    write_csv(folder / "ratings.csv", COLUMNS, ([row.get(c) for c in COLUMNS] for row in rows))
    errors = [
        f"{row['file_name']}{' (' + row['name'] + ')' if row['name'] else ''}: {row['error']}"
        for row in rows
        if "error" in row
    ]
    rated = sorted((row for row in rows if "error" not in row), key=lambda r: -r["search_time_s"])
    write_page(
        folder / REPORT,
        "ratings.html",
        rated=rated,
        alike=_alike(rated),
        most_named=_MOST_NAMED,
        most=_MOST_CARDS,
        errors=[*faults, *errors],
        about=about,
        cuts=cuts,
        sigma=sigma,
        colours=rank_colours(len(about.rank_names)),
        kinds=GIVEAWAYS,
    )
    return errors


def _alike(rated: Sequence[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """For each target on the page, the others there that it cannot be told apart from."""
    shown = rated[:_MOST_CARDS]
    intervals = np.array(
        [[row[key] or np.inf for key in TIME_COLUMNS[1:]] for row in shown]
    ).reshape(-1, 2)
    return [
        [
            other
            for other, is_apart in zip(shown, apart, strict=True)
            if not is_apart and other is not row
        ]
        for row, apart in zip(shown, told_apart(intervals), strict=True)
    ]


def draw_place(overview: np.ndarray, ratings: Sequence[Rating], own: int, width: int) -> np.ndarray:
    """A reduced photo, `width` wide at first, with its targets' boxes. Target `own` is yellow."""
    canvas = np.array(overview, order="C")
    for index in sorted(range(len(ratings)), key=lambda index: index == own):
        if ratings[index].error:
            continue
        x0, y0, x1, y1 = (round(side * canvas.shape[1] / width) for side in ratings[index].box)
        colour = (255, 230, 0) if index == own else (255, 255, 255)
        corner = max(x0 - 3, 0), y0 - 8 if y0 > 24 else y1 + 20
        for ink, thickness in (((0, 0, 0), 4), (colour, 2 if index == own else 1)):
            cv2.rectangle(canvas, (x0 - 3, y0 - 3), (x1 + 3, y1 + 3), ink, thickness)
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(canvas, str(index + 1), corner, font, 0.7, ink, thickness, cv2.LINE_AA)
    return canvas


def _fields(rating: Rating) -> dict[str, Any]:
    assert rating.giveaway and rating.search_time_interval_s
    named = ("expected_rank", "score", "iou", "colour_distance", "luminance_distance")
    numbers = {name: getattr(rating, name) for name in named}
    numbers |= zip(
        TIME_COLUMNS, (rating.search_time_s, *rating.search_time_interval_s), strict=True
    )
    numbers |= zip(("gabrat", "gabrat_a", "gabrat_b"), rating.gabrat, strict=True)
    numbers |= {f"{kind}_share": share for kind, share in rating.giveaway.shares.items()}
    numbers |= zip(("x0", "y0", "x1", "y1"), map(int, rating.box), strict=True)
    numbers |= {"rank": rating.rank, "area": rle.area(rating.segmentation), "found": rating.found}
    numbers |= {key: getattr(rating, key) for key in ("time_is_lower_bound", "outline_guessed")}
    if rating.time_is_lower_bound:
        numbers["search_time_high_s"] = None
    return {k: round(v, 4) if isinstance(v, float) else v for k, v in numbers.items()}


def draw_giveaway(photo: np.ndarray, rating: Rating) -> np.ndarray:
    """(S, 2S, 3): the target in its surround, and its outline with the parts that give it away."""
    assert rating.giveaway
    x0, y0, x1, y1 = rating.box
    reach = max(0.8 * max(x1 - x0, y1 - y0), 8)
    size = np.minimum(int(2 * reach), photo.shape[1::-1])
    corner = np.clip(np.array([x0 + x1, y0 + y1]) / 2 - size / 2, 0, photo.shape[1::-1] - size)
    (left, top), (right, bottom) = corner.astype(int), corner.astype(int) + size
    width, height = shown = tuple(np.maximum(size * _SIDE // size.max(), 1).tolist())
    view = resize(photo[top:bottom, left:right], shown)
    inside = resize(rating.mask[top:bottom, left:right] * np.uint8(255), shown) > 127

    parts, (x0, y0, x1, y1) = rating.giveaway.parts, rating.giveaway.box
    zoom = np.divide(shown, size)
    scale = zoom * (x1 - x0, y1 - y0) / parts.shape[::-1]
    move = np.c_[np.diag(scale), zoom * (x0 - left, y0 - top) + (scale - 1) / 2]
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
    painted = RAMPS["fixation"].paint(grey, cv2.warpAffine(parts, move, shown))
    contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(painted, contours, -1, (255, 255, 255), 1, cv2.LINE_AA)
    margins = [((_SIDE - side) // 2, (_SIDE - side + 1) // 2) for side in (height, width)]
    return np.hstack([np.pad(half, [*margins, (0, 0)]) for half in (view, painted)])
