"""A whole `camrank compare` run: each cut-out on every ground."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import CamrankError
from ..io.entries import printable
from ..media.images import read_photo
from ..media.photos import find_photos
from ..utils.folders import check_folder, new_folder
from ..utils.progress import track
from .comparison_report import Study, write_comparison
from .placement import Design, Layout, Sizing
from .statistics import compare_times

if TYPE_CHECKING:
    from ..predictor import BatchPredictor

MOST_TARGETS = 200


def compare(
    load: Callable[[], "BatchPredictor"],
    targets: list[Path],
    grounds: Path,
    output: Path,
    sizing: Sizing,
    places: int,
    seed: int,
    overwrite: bool,
) -> str:
    """Write the results and return the verdict. The model loads once the inputs are checked."""
    check_folder(output, overwrite, [*targets, grounds], command="compare")
    files, photos = find_photos(targets), find_photos([grounds])
    if len(files) > MOST_TARGETS:
        raise CamrankError(f"{len(files)} targets are too many; compare up to {MOST_TARGETS}")
    cutouts = {path.resolve() for _, path in files}
    if not (photos := [(name, path) for name, path in photos if path.resolve() not in cutouts]):
        raise CamrankError(f"{grounds} holds only the targets; give a folder of backgrounds")
    designs = [Design.read(printable(name), path) for name, path in files]
    for _, path in photos:  # a fault should not wait until minutes have gone
        read_photo(path, 64)
        sizing.widths(designs, path)
    predictor = load()
    timer = predictor.search_time_head
    times = np.zeros((len(designs), len(photos), places))
    examples = []
    for ground, design in track(list(np.ndindex(len(photos), len(designs))), "Comparing"):
        if design == 0:  # by name, so that another ground in the folder moves no place on this one
            name, path = photos[ground]
            layout = Layout(path, designs, sizing, places, [seed, zlib.crc32(ascii(name).encode())])
        for group, scene, masks in layout.scenes(design):
            times[design, ground, group] = predictor.search_times(scene, masks)
        if ground == 0:
            examples.append(Study.example(scene, masks[0]))

    names = [printable(name) for name, _ in photos]
    paths = [path for _, path in photos]
    study = Study([d.name for d in designs], names, examples, sizing, places, seed, paths)
    inputs = [path for _, path in (*files, *photos)]
    with new_folder(output, overwrite, inputs, command="compare") as folder:
        cuts, factors = timer.cuts_s, timer.factors.tolist()
        return write_comparison(
            folder, study, compare_times(times, seed), predictor.about, cuts, factors
        )
