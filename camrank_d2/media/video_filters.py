"""A decoded frame as a player shows it."""

import threading
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

# By ITU-T H.273's numbers for PQ and HLG: a line that takes a highlight's signal to that of white.
# FFmpeg would either clip highlights, or darken everything to make room for them.
_HIGHLIGHTS = {16: (0.385, 0.26), 18: (0.464, 0.286)}
_WIDE_PRIMARIES = (9, 11, 12)  # BT.2020 and P3
_TO_SDR = (("scale", "out_transfer=bt709:out_primaries=bt709"), ("format", "rgb24"))
_SHARED_GRAPHS = threading.Lock()


def displayed(frame: Any, pixel_aspect: Fraction | None) -> np.ndarray:
    """(H, W, 3) uint8 RGB: deinterlaced, in standard colours, with square pixels, and upright."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    layout = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
    if frame.interlaced_frame:
        graph = _graph(layout, (("yadif", ""),))
        graph.push(frame)
        graph.push(None)
        frame = graph.pull()
    if frame.color_trc in _HIGHLIGHTS or frame.color_primaries in _WIDE_PRIMARIES:
        lift, slope = _HIGHLIGHTS.get(frame.color_trc, (0, 1))
        knee = ("lutyuv", f"y=min(val,minval+{lift}*(maxval-minval)+{slope}*(val-minval))")
        with _SHARED_GRAPHS:
            graph = _shared_graph(layout, (knee, *_TO_SDR))
            graph.push(frame)
            frame = graph.pull()
    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * (pixel_aspect or 1)))
    if abs(b) > abs(a):  # x is shown at a x + c y, and y at b x + d y
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _graph(layout: tuple[Any, ...], filters: tuple[tuple[str, str], ...]) -> Any:
    from av.filter import Graph

    graph = Graph()
    options = "video_size={}x{}:pix_fmt={}:colorspace={}:range={}:time_base=1/1000"
    source = graph.add("buffer", options.format(*layout))
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink"))
    graph.configure()
    return graph


_shared_graph = lru_cache(4)(_graph)  # FFmpeg takes seconds to make its table of colours
