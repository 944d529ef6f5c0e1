"""A whole `camrank rate` run."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..datasets.readers import SourceOptions
from ..errors import CamrankError
from ..media.images import read_photo
from ..utils.findings import Findings
from ..utils.folders import check_folder, new_folder
from ..utils.progress import track
from .report import RatedPhoto, write_ratings
from .rois import RoiFrame
from .targets import read_targets

if TYPE_CHECKING:
    from ..predictor import BatchPredictor


def rate_photos(
    load: Callable[[], "BatchPredictor"],
    src: Path,
    options: SourceOptions,
    outlines: list[Path],
    boxes: list[tuple[float, float, float, float]],
    output: Path,
    gabrat_sigma: float,
    overwrite: bool,
    roi_frame: RoiFrame | None = None,
) -> tuple[int, list[str], list[str]]:
    """Returns the number of targets, the source's faults, and an error for each unrated target."""
    inputs, findings = [src, *outlines, *filter(None, [options.images])], Findings()
    check_folder(output, overwrite, inputs, command="rate")
    with tempfile.TemporaryDirectory() as scratch:
        options = replace(options, scratch=Path(scratch))
        given = read_targets(src, options, findings, outlines, boxes, roi_frame)
        photos = [photo for photo in given if photo.targets]
        if not photos:
            findings.raise_faults()
            raise CamrankError(f"{src} outlines no target; give masks, boxes, COCO or ImageJ ROIs")
        from .rate import rate  # torch takes seconds

        predictor = load()
        cuts = predictor.search_time_head.cuts_s

        def rated() -> Iterator[RatedPhoto]:
            for one in track(photos, "Rating"):
                try:
                    pixels = read_photo(one.photo)
                    ratings = rate(predictor, pixels, one.targets, gabrat_sigma)
                    # Its pictures are named after it, and a page's links must be UTF-8.
                    yield RatedPhoto(one._replace(photo=Path(one.file_name)), pixels, ratings)
                except (CamrankError, OSError) as error:
                    yield RatedPhoto(one, error=str(error))

        inputs += [one.photo for one in photos]
        with new_folder(output, overwrite, inputs, command="rate") as folder:
            errors = write_ratings(
                folder, rated(), predictor.about, cuts, gabrat_sigma, findings.faults
            )
    return sum(len(one.targets) for one in photos), findings.faults, errors
