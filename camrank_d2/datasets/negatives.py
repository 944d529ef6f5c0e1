"""Photos that the user says have nothing in them, as samples of a dataset."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import CamrankError
from ..io.dataset import ANNOTATIONS, Sample
from ..media.images import image_size
from ..media.photos import find_photos, fold
from ..utils.findings import Findings
from ..utils.folders import is_prediction_folder
from .layouts import find_folders


def read_negatives(
    inputs: Sequence[Path], others: Sequence[Sample], findings: Findings
) -> list[Sample]:
    """A sample with no object for each photo, with an id and a name that `others` do not have."""
    for folder in filter(Path.is_dir, inputs):
        labelled = (folder / ANNOTATIONS).is_file() or set(find_folders(folder)) - {"image"}
        if labelled or is_prediction_folder(folder):
            raise CamrankError(f"{folder} holds labels; --negatives takes a folder of photos alone")
    source_files = {file.resolve() for sample in others for file in sample.files}
    taken = {fold(sample.name).partition("/")[0] for sample in others}
    prefix = "negatives"
    while prefix in taken:
        prefix += "+"
    samples = []
    first = max((sample.id for sample in others), default=0) + 1
    for number, (name, photo) in enumerate(find_photos(inputs), first):
        if photo.resolve() in source_files:
            raise CamrankError(f"{photo} is in the source too; keep the negatives apart from it")
        with findings.collect():
            name = f"{prefix}/{name}" if others else name
            samples.append(Sample(number, name, photo, *image_size(photo), annotations=()))
    return samples
