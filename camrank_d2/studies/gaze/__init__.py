"""From eye-tracker logs to a ranked dataset.

`logs` (rows on one clock, named by `formats`) -> `tracking` (who was tracked) -> `fixations` (each
once, timed by `clocks`) -> `viewings` (on the images) -> `delays` -> `labelling`
"""

from .labelling import label_dataset

__all__ = ["label_dataset"]
