"""The area inside an ImageJ ROI. roifile reads the numbers, and leaves the curves undrawn."""

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

_STEPS = np.linspace(0, 1, 33)  # along each curve
_MOVE, _CLOSE = 0, 4  # Java's path commands. Those between draw a Bézier curve of that degree.


def rings_of(roi: ImagejRoi) -> list[np.ndarray]:
    """Closed (N, 2) x, y paths, along the pixels' edges. A ring inside another is a hole."""
    if roi.multi_coordinates is not None:
        return _path(roi.multi_coordinates.astype(float))
    size = np.array([roi.right - roi.left, roi.bottom - roi.top])
    if roi.roitype == ROI_TYPE.OVAL or (roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size):
        arcs = size if roi.roitype == ROI_TYPE.OVAL else np.minimum(size, roi.rounded_rect_arc_size)
        turn = np.add.outer(range(4), _STEPS).ravel() * np.pi / 2
        corners = np.repeat([[1, 1], [0, 1], [0, 0], [1, 0]], len(_STEPS), 0) * (size - arcs)
        return [corners + (roi.left, roi.top) + (1 + np.c_[np.cos(turn), np.sin(turn)]) * arcs / 2]
    points = np.asarray(roi.coordinates(), float)
    return [_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points]


def _spline(points: np.ndarray) -> np.ndarray:
    """ImageJ spaces its knots by the square root of the distance between points."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([points, points[:1]])
    knots = np.r_[0, np.hypot(*np.diff(closed, axis=0).T).clip(1e-6) ** 0.5].cumsum()
    spline = CubicSpline(knots, closed, bc_type="periodic")
    return spline(np.linspace(0, knots[-1], len(_STEPS) * len(points)))


def _path(numbers: np.ndarray) -> list[np.ndarray]:
    from scipy.interpolate import BPoly

    rings: list[list[np.ndarray]] = []
    while len(numbers):
        if (command := int(numbers[0])) not in range(_CLOSE + 1):
            raise ValueError(command)
        count = 0 if command == _CLOSE else max(command, 1)
        points, numbers = numbers[1 : 1 + 2 * count].reshape(count, 2), numbers[1 + 2 * count :]
        if command == _MOVE:
            rings.append([])
        elif count > 1:
            points = BPoly(np.vstack([rings[-1][-1], points])[:, None], [0, 1])(_STEPS)
        rings[-1].extend(points)
    return [np.array(ring) for ring in rings]
