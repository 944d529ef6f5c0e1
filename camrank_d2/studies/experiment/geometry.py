"""Placing logged positions on the images, and refusing those that cannot be meant."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...io.dataset import Sample
from .alignment import check_alignment
from .display import REMEDY, Display, to_image
from .headers import RECTANGLE
from .log import Axes, Log

_MOST_OFF_IMAGE = 0.25  # more, and a table that was taken for image pixels is not in them
_MOST_OFF_FOR_ONE = 0.5  # one observer may stray further than a whole study
_TOO_FEW_TO_TELL = 20  # positions


def place(
    log: Log,
    rows: pd.DataFrame,
    samples: Sequence[Sample],
    display: Display,
    trust: bool,
    notes: list[str],
) -> pd.DataFrame:
    """The rows, which all have positions, with x and y in image pixels, and `inside` the image."""
    points, inside = np.empty((len(rows), 2)), np.empty(len(rows), bool)
    placed = []
    for axes in dict.fromkeys(source.axes for source in log.sources):
        tables = [number for number, source in enumerate(log.sources) if source.axes == axes]
        chosen = rows["source"].isin(tables).to_numpy()
        if not chosen.any():
            continue
        part, settled = rows if chosen.all() else rows[chosen], _settle(display, axes)
        sizes = np.array([(sample.width, sample.height) for sample in samples])[part["sample"]]
        frames = _frames(log, part, samples, settled, axes)
        _check_units(log, part, frames)
        points[chosen] = here = to_image(part[["x", "y"]].to_numpy(), frames, sizes)
        inside[chosen] = ((here >= 0) & (here < sizes)).all(axis=1)
        placed.append((part, here / sizes, settled))
    if not trust:
        for part, fractions, settled in placed:
            check_alignment(log, part, fractions, samples, settled)
    rows = rows.assign(x=points[:, 0], y=points[:, 1], inside=inside)
    _check_off_image(log, rows, display.placement is None and not trust, notes)
    return rows


def on_instance(mask: np.ndarray, points: np.ndarray, tolerance: float) -> np.ndarray:
    """(N,) bool: is a point's pixel within `tolerance` of a pixel of the (H, W) bool mask?"""
    columns, rows = np.floor(points).astype(int).T
    if tolerance < 1 or not mask.any():
        return mask[rows, columns]
    outside = np.ascontiguousarray(~mask, np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distance[rows, columns] <= tolerance + 1e-3  # OpenCV's distances are float32


def _settle(display: Display, axes: Axes) -> Display:
    """What the user said, and for the rest what the table says."""
    if axes.space == "image" and display.units is None and display.placement != "image":
        display = replace(display, placement=None, screen=None)  # the screen plays no part
    origin = "centre" if display.units in ("height", "norm") else axes.origin
    return replace(display, origin=display.origin or origin, units=display.units or axes.units)


def _frames(
    log: Log, rows: pd.DataFrame, samples: Sequence[Sample], display: Display, axes: Axes
) -> np.ndarray:
    """(N, 4) where the image was for each row: as the user says, or else as the table does."""
    frames = np.array([display.frame(s.width, s.height) for s in samples], float)[rows["sample"]]
    if display.placement is not None or (axes.space, display.units) == ("image", "fractions"):
        return frames
    logged = rows.reindex(columns=list(RECTANGLE)).to_numpy(float, copy=True)
    if axes.space == "image":
        logged[:, :2] = 0
    known = ~np.isnan(logged).any(axis=1) & (display.units == "pixels")
    known &= display.origin == "top-left"
    unplaced = ~known & (rows["source"].isin(rows["source"][known]) | (axes.space == "screen"))
    if unplaced.any():
        row = rows[unplaced].iloc[0]
        where = log.place(row) if known.any() else log.sources[row["source"]].name
        raise CamrankError(f"{where} does not say where the image was on the screen; {REMEDY}")
    return np.where(known[:, None], logged, frames)


def _check_units(log: Log, rows: pd.DataFrame, frames: np.ndarray) -> None:
    """Fractions taken for pixels all fall on one spot."""
    positions = rows[["x", "y"]].to_numpy()
    signs = pd.DataFrame(
        {
            "small": (np.abs(positions) < 2).all(axis=1) & (frames[:, 2] > 8),
            "broken": (positions % 1 != 0).any(axis=1),
        }
    ).groupby([rows["source"].to_numpy(), rows["observer"].to_numpy()])
    fractional = (signs["small"].transform("mean") > 0.9) & signs["broken"].transform("any")
    if fractional.any():
        raise CamrankError(
            f"{log.whose(rows[fractional.to_numpy()])}: x and y look like fractions, not pixels. "
            "Pass --units fractions, or PsychoPy's height or norm: with --screen and --placement "
            "if they are of the screen. If other observers are in pixels, convert these rows"
        )


def _check_off_image(log: Log, rows: pd.DataFrame, assumed: bool, notes: list[str]) -> None:
    off = int((~rows["inside"]).sum())
    share = f"{off:,} of {len(rows):,} positions ({off / max(len(rows), 1):.1%}) are off the image"
    suspect = off > max(_MOST_OFF_IMAGE * len(rows), _TOO_FEW_TO_TELL)
    each = (~rows["inside"]).groupby(rows["observer"])
    astray = (each.transform("mean") > _MOST_OFF_FOR_ONE) & (
        each.transform("sum") > _TOO_FEW_TO_TELL
    )
    if assumed and 0 < astray.mean() < 0.5:
        raise CamrankError(
            f"{log.whose(rows[astray])}: most positions are off the image, unlike the others'. "
            "Correct those rows, pass --leave-out NAME, or pass --trust-positions if they are right"
        )
    if off == len(rows) > 0 or (suspect and assumed):
        raise CamrankError(f"{log.sources[0].name}: {share}; {REMEDY}. Check --origin too")
    if off:
        notes.append(f"{share}." + " Check the placement." * suspect)
