"""Opening ground truth and predictions as they lie on the disk, and pairing them by name."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..errors import CamrankError
from ..io.dataset import ANNOTATIONS, Dataset, Sample, load_dataset
from ..io.predictions import PredictionFolder
from ..media.images import image_size, on_its_side, read_grey, read_labels, require_fit
from ..media.photos import fold, images_under
from ..structures.prediction import MAPS, Prediction
from ..structures.ranks import DEFAULT_NUM_RANKS, rank_names
from ..utils.folders import is_prediction_folder
from .truth import Truth

_KIND_BY_FOLDER = {"fix": "fixation", "fixation": "fixation", "fixations": "fixation"}
_KIND_BY_FOLDER |= {"fixationmaps": "fixation", "rank": "rank", "ranks": "rank"}
_MISSING_SHOWN = 50


def kind_of(*folders: Path) -> str:
    """What plain folders of images hold, going by their names: masks, unless one says otherwise."""
    names = (fold(folder.absolute().name) for folder in folders)
    return next((_KIND_BY_FOLDER[name] for name in names if name in _KIND_BY_FOLDER), "mask")


class GroundTruth:
    """A dataset, or a plain folder of images of one `kind`: "mask", "fixation" or "rank".

    `points` is a folder of images that are white on each fixated pixel.
    """

    def __init__(
        self,
        root: Path,
        kind: str = "mask",
        num_ranks: int = DEFAULT_NUM_RANKS,
        points: Path | None = None,
    ) -> None:
        self._rank_images = False
        if root.suffix.lower() == ".json" or (root / ANNOTATIONS).is_file():
            self.dataset = load_dataset(root)
        else:
            self._rank_images = kind == "rank"
            names = rank_names(num_ranks) if self._rank_images else ()
            self.dataset = Dataset(root, _samples(root, kind), names)
        if points is not None:
            samples = self.dataset.samples
            files = _pair(samples, samples, _files(points), points, "fixation points")
            with_points = (_with_points(sample, files[sample.name]) for sample in samples)
            self.dataset = replace(self.dataset, samples=tuple(with_points))

    def read(self, sample: Sample) -> Truth:
        num_ranks = len(self.dataset.rank_names)
        ranks = _read_ranks(sample.image, num_ranks) if self._rank_images else None
        return Truth(sample, num_ranks, ranks)

    def labelled(self, kind: str) -> list[Sample]:
        """The samples that a predicted map of this kind can be scored on."""
        samples = self.dataset.samples
        if kind == "fixation":
            return [s for s in samples if s.fixation_file or s.fixation_points]
        if kind == "rank":
            return [s for s in samples if self._rank_images or self.read(s).has_ranked_instances]
        return [s for s in samples if s.has_mask]


class Predictions:
    """One method's predictions for every labelled image of `truth`; a missing one is an error.

    `root` is a prediction folder, a folder with any of mask/ fixation/ uncertainty/ rank/, or a
    plain folder of images of one `kind`.
    """

    def __init__(self, root: Path, truth: GroundTruth, kind: str = "mask") -> None:
        self.root = root
        self.rank_names: tuple[str, ...] = ()  # known only for a prediction folder
        self._num_ranks = len(truth.dataset.rank_names)
        self._folder: PredictionFolder | None = None
        self._maps: dict[str, dict[str, Path]] = {}
        samples = truth.dataset.samples
        if is_prediction_folder(root):
            self._folder = PredictionFolder(root)
            self.rank_names = self._folder.about.rank_names
            names = {Path(name): name for name in self._folder.names}
            self._names = _pair(samples, samples, names, root)
            return
        folders = {part: root / part for part in (*MAPS, "rank") if (root / part).is_dir()}
        for part, folder in (folders or {kind: root}).items():
            if labelled := truth.labelled(part):
                self._maps[part] = _pair(labelled, samples, _files(folder), folder)

    def read(self, sample: Sample) -> Prediction:
        if self._folder is not None:
            name = self._names[sample.name]
            prediction = self._folder.read(name.as_posix())
            _require_upright(self.root / name, (prediction.height, prediction.width), sample)
            return prediction
        files = {part: of[sample.name] for part, of in self._maps.items() if sample.name in of}
        maps: dict[str, Any] = {}
        for part, file in files.items():
            maps[part] = _read_ranks(file, self._num_ranks) if part == "rank" else read_grey(file)
            _require_upright(file, maps[part].shape, sample)
        rank_image = maps.pop("rank", None)
        return Prediction(sample.height, sample.width, **maps, rank_image=rank_image)


def _require_upright(file: Path, shape: tuple[int, ...], sample: Sample) -> None:
    """A map is stretched to its labels, as square ones must be, but never from its side."""
    if on_its_side(shape, (sample.height, sample.width)):
        raise CamrankError(
            f"{file} is {shape[1]}x{shape[0]}, but {sample.image} is {sample.width}x{sample.height}"
            "; one of them is on its side, so rotate it"
        )


def _files(folder: Path) -> dict[Path, str]:
    """Each image's path, and its name: the path within the folder, without the extension."""
    if not folder.is_dir():
        raise CamrankError(f"{folder} is not a folder: give the folder that holds the images")
    files = images_under(folder)
    if not files:
        raise CamrankError(f"{folder} holds no images: give the folder that does")
    return {file: file.relative_to(folder).with_suffix("").as_posix() for file in files}


def _samples(folder: Path, kind: str) -> tuple[Sample, ...]:
    seen: dict[str, Path] = {}
    for file in _files(folder):
        if (first := seen.setdefault(fold(file.stem), file)) != file:
            raise CamrankError(
                f"{first} and {file} have one stem: give a folder with one label per image, "
                "or a dataset made by `camrank convert`"
            )
    return tuple(
        Sample(
            number,
            file.stem,
            file,
            *image_size(file),
            mask_file=file if kind == "mask" else None,
            fixation_file=file if kind == "fixation" else None,
        )
        for number, file in enumerate(seen.values(), 1)
    )


def _pair(
    wanted: Sequence[Sample],
    everyone: Sequence[Sample],
    offered: Mapping[Path, str],
    folder: Path,
    what: str = "prediction",
) -> dict[str, Path]:
    """Each wanted sample's file: by its whole name, or else by a stem that no other sample has."""

    def stem(name: str) -> str:
        return fold(PurePosixPath(name).name)

    by_name, by_stem = defaultdict(list), defaultdict(list)
    for file, name in offered.items():
        by_name[fold(name)].append(file)
        by_stem[stem(name)].append(file)
    sharing = Counter(stem(sample.name) for sample in everyone)
    paired, missing = {}, []
    for name in (sample.name for sample in wanted):
        files = by_name[fold(name)] or (by_stem[stem(name)] if sharing[stem(name)] == 1 else [])
        if len(files) > 1:
            raise CamrankError(f"{files[0]} and {files[1]} both stand for {name!r}: keep one")
        if files:
            paired[name] = files[0]
        else:
            missing.append(name)
    if missing:
        rest = len(missing) - _MISSING_SHOWN
        raise CamrankError(
            f"{folder} has no {what} for {len(missing)} of {len(wanted)} images; add files with "
            f"these stems: {', '.join(missing[:_MISSING_SHOWN])}"
            + (f" and {rest} more" if rest > 0 else "")
        )
    return paired


def _read_ranks(file: Path, num_ranks: int) -> np.ndarray:
    ranks = read_labels(file)
    if ranks.min() < 0 or ranks.max() > num_ranks:
        found = ", ".join(map(str, np.unique(ranks)[:10]))
        raise CamrankError(
            f"{file} holds {found}, not ranks 0..{num_ranks}: save the ranks themselves as its "
            "values, or give their number with --ranks"
        )
    return ranks.astype(np.uint8)


def _with_points(sample: Sample, file: Path) -> Sample:
    image = read_labels(file)
    require_fit(str(file), image.shape, sample.image, (sample.height, sample.width))
    rows, columns = np.nonzero(image)
    if len(np.unique(image[rows, columns])) > 1 or len(rows) > image.size / 2:
        raise CamrankError(f"{file} is not white points on black: give the unblurred fixations")
    return replace(sample, fixation_points=tuple(zip(columns.tolist(), rows.tolist(), strict=True)))
