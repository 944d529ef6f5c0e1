"""From click or reaction times to a dataset with search times and ranks.

`responses` (rows, in ms) -> `timing` (checks) -> `trials` (who found what) -> `survival` (a time
for each object) -> `time_labels`
"""

from .time_labels import label_times

__all__ = ["label_times"]
