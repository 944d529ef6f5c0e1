"""A reviewed prediction folder as a dataset. Only the photos that a person checked are in it."""

from pathlib import Path

from PIL import Image

from ..errors import CamrankError
from ..io.dataset import Annotation, Dataset, Sample
from ..io.decisions import REJECTED, Decisions, Judged, key_of
from ..io.entries import Entry
from ..io.originals import Originals
from ..io.predictions import PredictionFolder
from ..media.videos import read_pixels
from ..structures import rle
from ..utils.findings import Findings

# Other files, such as videos and RAWs, become pictures that any training code can read.
_COPIED = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}


def read_reviewed(
    src: Path, images: Path | None, scratch: Path | None, findings: Findings
) -> Dataset:
    """`images` is where moved photos are. Pictures that have to be made go under `scratch`."""
    folder, decisions = PredictionFolder(src), Decisions(src)
    originals = Originals(folder, images)
    samples: list[Sample] = []
    seen = set()
    for entry in folder:
        decision = decisions.of(entry)
        if not decision or not decision.checked or key_of(entry) in seen:
            continue
        seen.add(key_of(entry))  # a copy of a photo could land on both sides of a split
        with findings.collect():
            image = _picture(entry, originals.find(entry), scratch)
            objects = tuple(map(_annotation, decision.kept))
            taken = entry.taken_at if entry.camera_time else None
            extra = {"source_path": entry.path, "date_captured": taken}
            size = (entry.height, entry.width)
            extra = {key: value for key, value in extra.items() if value}
            wrong = (one.instance for one in decision.objects if one.verdict == REJECTED)
            boxes = (tuple(rle.bbox(one.segmentation)) for one in wrong)
            rejected = tuple(box for box in boxes if box[2])
            samples.append(
                Sample(len(seen), entry.name, image, *size, objects, extra=extra, rejected=rejected)
            )
    if not seen:
        raise CamrankError(f"no photo in {src} has been checked; run `camrank review` on it first")
    about = f"Outlines by a model, checked in a review of the results of {folder.about.name}"
    return Dataset(src, tuple(samples), info={"description": about})


def _annotation(found: Judged) -> Annotation:
    """It has no rank: the person judged the outline, and the rank is only the model's guess."""
    extra = {"review": found.verdict} | ({"label": found.label} if found.label else {})
    extra |= {"outline": "guessed"} if found.guessed else {}
    return Annotation(found.instance.segmentation, extra=extra)


def _picture(entry: Entry, original: Path, scratch: Path | None) -> Path:
    if entry.frame is None and original.suffix.lower() in _COPIED:
        return original
    if scratch is None:
        raise CamrankError(f"{original} is not a plain picture; run `camrank convert` first")
    path = scratch / "images" / f"{entry.name}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(read_pixels(original, entry.frame_time_s)).save(path, quality=95, subsampling=0)
    return path
