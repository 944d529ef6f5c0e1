"""What labelling from gaze and from reaction times share.

files -> `sheets` (rows) -> `table` (columns, named by `headers`) -> `log` (one frame, on the
images) -> `geometry` (positions, checked by `alignment`) -> `study` -> `scale` (ranks) -> `output`
"""

from .display import Display
from .options import LogOptions
from .overview import Summary

__all__ = ["Display", "LogOptions", "Summary"]
