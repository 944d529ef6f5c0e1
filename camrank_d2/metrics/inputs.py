"""Opening ground truth and predictions, and pairing their files by name."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..datasets.layouts import find_folders, pair_files
from ..errors import CamrankError
from ..io.dataset import ANNOTATIONS, Dataset, Sample, load_dataset
from ..io.predictions import PredictionFolder
from ..media.images import image_size, on_its_side, read_grey, read_labels, require_fit
from ..media.photos import fold, images_under
from ..structures.prediction import MAPS, Prediction
from ..structures.ranks import rank_names
from ..utils.findings import Findings
from ..utils.folders import is_prediction_folder
from .rank import is_ranked, read_ranks

KINDS = ("mask", "fixation", "rank")
_MISSING_SHOWN = 50


class GroundTruth:
    """A dataset, a folder with Imgs/ and GT/ or the like, or a plain folder of one `kind`.

    `points` is a folder of images that are white on each fixated pixel.
    """

    def __init__(self, root: Path, kind: str | None, num_ranks: int, points: Path | None) -> None:
        self.root = root
        self.rank_files: dict[str, Path] = {}  # by name, for ranks that come without instances
        self.without_photo: set[Path] = set()  # the label files that stand in for one
        if root.suffix.lower() == ".json" or (root / ANNOTATIONS).is_file():
            self.dataset = load_dataset(root)
        else:
            samples = []
            for number, files in enumerate(_label_files(root, kind or "mask"), 1):
                image, labels = files.pop("image"), (files.get("mask"), files.get("fixation"))
                size = image_size(next(iter(files.values())))
                samples.append(Sample(number, image.stem, image, *size, None, *labels))
                self.rank_files |= {image.stem: files["rank"]} if "rank" in files else {}
                self.without_photo |= {image} & set(files.values())
            names = rank_names(num_ranks) if self.rank_files else ()
            self.dataset = Dataset(root, tuple(samples), names)
        if points is not None:
            every = self.dataset.samples
            files = _pair(every, every, _images(points), points, "fixation points")
            with_points = (_with_points(sample, files[sample.name]) for sample in every)
            self.dataset = replace(self.dataset, samples=tuple(with_points))
        self.kind = kind or next(filter(self.labelled, KINDS), "mask")

    def labelled(self, kind: str) -> list[Sample]:
        """The samples that a predicted map of this kind can be scored on."""
        samples, ranked = self.dataset.samples, self.dataset.rank_names
        if kind == "fixation":
            return [s for s in samples if s.fixation_file or s.fixation_points]
        if kind == "rank":
            return [s for s in samples if s.name in self.rank_files or (ranked and is_ranked(s))]
        return [s for s in samples if s.has_mask]


class Predictions:
    """One method's predictions for every labelled image of `truth`; a missing one is an error.

    `root` is a prediction folder, a folder with any of mask/ fixation/ uncertainty/ rank/, or a
    plain folder of images of the truth's `kind`.
    """

    def __init__(self, root: Path, truth: GroundTruth) -> None:
        self.root, self._num_ranks = root, len(truth.dataset.rank_names)
        self.folder = PredictionFolder(root) if is_prediction_folder(root) else None
        samples = truth.dataset.samples
        if self.folder:
            self._names = _pair(samples, samples, {Path(n): n for n in self.folder.names}, root)
            return
        folders = {kind: root / kind for kind in (*MAPS, "rank") if (root / kind).is_dir()}
        self._maps = {
            kind: _pair(labelled, samples, _images(folder), folder)
            for kind, folder in (folders or {truth.kind: root}).items()
            if (labelled := truth.labelled(kind))
        }

    def read(self, sample: Sample) -> Prediction:
        if self.folder:
            name = self._names[sample.name]
            prediction = self.folder.read(name.as_posix())
            _require_upright(self.root / name, (prediction.height, prediction.width), sample)
            return prediction
        files = {kind: of[sample.name] for kind, of in self._maps.items() if sample.name in of}
        maps: dict[str, Any] = {}
        for kind, file in files.items():
            maps[kind] = read_ranks(file, self._num_ranks) if kind == "rank" else read_grey(file)
            _require_upright(file, maps[kind].shape, sample)
        return Prediction(sample.height, sample.width, rank_image=maps.pop("rank", None), **maps)


def _require_upright(file: Path, shape: tuple[int, ...], sample: Sample) -> None:
    """A map is stretched to its labels, as square ones must be, but never from its side."""
    if on_its_side(shape, (sample.height, sample.width)):
        raise CamrankError(
            f"{file} is {shape[1]}x{shape[0]}, but the labels of {sample.image} are "
            f"{sample.width}x{sample.height}; one of them is on its side, so rotate it"
        )


def _images(folder: Path) -> dict[Path, str]:
    """Each image's path, and its name: the path within the folder, without the extension."""
    if not folder.is_dir():
        raise CamrankError(f"{folder} is not a folder: give the folder that holds the images")
    if not (files := images_under(folder)):
        raise CamrankError(f"{folder} holds no images: give the folder that does")
    return {file: file.relative_to(folder).with_suffix("").as_posix() for file in files}


def _label_files(root: Path, kind: str) -> list[dict[str, Path]]:
    """Each image's files by kind. Its "image" is the photo or, where there is none, a label."""
    try:
        layout = find_folders(root) if root.is_dir() else {}
    except CamrankError:  # its remedy is an option of `convert`
        raise CamrankError(f"{root} has two folders of one kind: give the one to score") from None
    labels = {each: layout[each] for each in KINDS if each in layout}
    photos = images_under(layout["image"]) if labels and "image" in layout else []
    images: dict[str, dict[str, Path]] = {}
    for each, folder in (labels or {kind: root}).items():
        files, findings, photo_of = list(_images(folder)), Findings(), {}
        if photos:
            pairs, _ = pair_files(photos, layout["image"], files, folder, findings)
            photo_of = {label: photo for photo, label in pairs.items()}
            findings.raise_faults()
        for file in files:
            image = photo_of.get(file, file)
            first = images.setdefault(fold(image.stem), {"image": image}).setdefault(each, file)
            if first != file:
                raise CamrankError(
                    f"{first} and {file} have one stem: give a folder with one label per image, "
                    "one with Imgs and GT, or a dataset made by `camrank convert`"
                )
    return list(images.values())


def _pair(
    wanted: Sequence[Sample],
    every: Sequence[Sample],
    offered: Mapping[Path, str],
    folder: Path,
    what: str = "prediction",
) -> dict[str, Path]:
    """Each wanted sample's file: by its whole name, or else by a stem that no other sample has."""
    by_name, by_stem = defaultdict(list), defaultdict(list)
    for file, name in offered.items():
        by_name[fold(name)].append(file)
        by_stem[fold(PurePosixPath(name).name)].append(file)
    stems = {sample.name: fold(PurePosixPath(sample.name).name) for sample in every}
    uses = Counter(stems.values())
    paired: dict[str, Path] = {}
    for name in (sample.name for sample in wanted):
        files = by_name[fold(name)] or (by_stem[stems[name]] if uses[stems[name]] == 1 else [])
        if len(files) > 1:
            raise CamrankError(f"{files[0]} and {files[1]} both stand for {name!r}: keep one")
        paired |= {name: files[0]} if files else {}
    if missing := [sample.name for sample in wanted if sample.name not in paired]:
        rest = len(missing) - _MISSING_SHOWN
        raise CamrankError(
            f"{folder} has no {what} for {len(missing)} of {len(wanted)} images; add files with "
            f"these stems: {', '.join(missing[:_MISSING_SHOWN])}"
            + (f" and {rest} more" if rest > 0 else "")
        )
    return paired


def _with_points(sample: Sample, file: Path) -> Sample:
    image = read_labels(file)
    require_fit(str(file), image.shape, sample.image, (sample.height, sample.width))
    rows, columns = np.nonzero(image)
    if len(np.unique(image[rows, columns])) > 1 or len(rows) > image.size / 2:
        raise CamrankError(f"{file} is not white points on black: give the unblurred fixations")
    return replace(sample, fixation_points=tuple(zip(columns.tolist(), rows.tolist(), strict=True)))
