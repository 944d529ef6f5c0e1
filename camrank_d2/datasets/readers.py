"""Reading labelled images in the forms that people keep them in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import CamrankError
from ..io.dataset import ANNOTATIONS, Dataset, Sample, crowds_as_objects, load_dataset, parse_coco
from ..media.images import image_size, read_grey, read_mask
from ..media.label_values import White
from ..media.photos import find_photos, fold, images_under, walk
from ..structures.ranks import DEFAULT_NUM_RANKS, rank_names
from ..utils.findings import Findings
from ..utils.folders import common_folder, is_prediction_folder
from ..utils.progress import track
from . import label_images
from .label_scaling import fitted, fitted_file
from .layouts import FOLDER_NAMES, find_folders, find_splits, pair_files, subfolders, unused_folders
from .outline_files import as_coco, is_outline_file
from .reviewed import read_reviewed


@dataclass(frozen=True)
class SourceOptions:
    images: Path | None = None  # the photos, where they are not in the usual place
    rank_map: Mapping[str, int] = field(default_factory=dict)  # by grey value, colour or category
    num_ranks: int | None = None
    allow_missing: bool = False  # a photo without a label file is unlabelled, not a fault
    resize_labels: bool = False  # scale labels to their photos
    white: White | None = None  # what 255 means beside small numbers, where a file does not show it
    crowds_as_objects: bool = False
    folders: Mapping[str, str] = field(default_factory=dict)  # roles, by the folders' names
    as_targets: bool = False  # as `load_dataset` has it
    scratch: Path | None = None  # for the labels and frames that have to be written anew


def read_source(
    src: Path, options: SourceOptions | None = None, findings: Findings | None = None
) -> Dataset:
    """Label folders or files, a COCO file, a dataset or reviewed predictions. No file is copied.

    With `findings`, an image with a fault is recorded and left out, not raised.
    """
    options, found = options or SourceOptions(), findings or Findings()
    if not src.exists():
        raise CamrankError(f"{src}: no such file or folder")
    if is_prediction_folder(src):
        dataset = read_reviewed(src, options.images, options.scratch, found)
    elif coco_file := _coco_file(src, options):
        dataset = load_dataset(
            coco_file,
            images=options.images,
            rank_map=options.rank_map,
            findings=found,
            as_targets=options.as_targets,
        )
        if options.crowds_as_objects:
            dataset = crowds_as_objects(dataset)
        if options.resize_labels or options.white:
            samples = (_with_fitted_files(sample, options) for sample in dataset.samples)
            dataset = replace(dataset, samples=tuple(samples))
    else:
        dataset = _read_folders(src, options, found)
    if options.num_ranks and 0 < len(dataset.rank_names) != options.num_ranks:
        if options.num_ranks < len(dataset.rank_names):
            raise CamrankError(f"{src} has more ranks than --num-ranks allows")
        dataset = replace(dataset, rank_names=rank_names(options.num_ranks))
    is_ours = is_prediction_folder(src) or "camrank_format" in dataset.info
    if dataset.samples and not is_ours and not found.faults and all(map(_is_bare, dataset.samples)):
        raise CamrankError(
            f"{src} marks no object in any photo. If the export lost its masks, export it again; "
            "if the photos show nothing, give their folder to `camrank convert --negatives`"
        )
    if findings is None:
        found.raise_faults()
    return dataset


def _is_bare(sample: Sample) -> bool:
    return sample.annotations == () and not (sample.fixation_file or sample.fixation_points)


def _coco_file(src: Path, options: SourceOptions) -> Path | None:
    if src.is_file():
        if is_outline_file(src) or src.suffix.lower() in (".yaml", ".yml"):
            raise CamrankError(f"{src} is not the whole set; give its folder, {src.parent}")
        return src
    if (src / ANNOTATIONS).is_file():
        return src / ANNOTATIONS
    if set(find_folders(src, options.folders)) - {"image"}:
        return None
    files = [*src.glob("[!.]*.json"), *src.glob("annotations/[!.]*.json")]
    if any(map(is_outline_file, files)):
        return None
    if len(files) > 1:
        raise CamrankError(f"{src} holds several JSON files; name one, such as {min(files)}")
    return files[0] if files else None


def _with_fitted_files(sample: Sample, options: SourceOptions) -> Sample:
    """A file that cannot be made to fit is left as it is, for the checks to report."""
    with suppress(CamrankError):
        if sample.mask_file:
            sample = _with_mask(sample, sample.mask_file, options)[0]
        if sample.fixation_file:
            sample = _with_fixation(sample, sample.fixation_file, options)
    return sample


def _with_mask(sample: Sample, file: Path, options: SourceOptions) -> tuple[Sample, np.ndarray]:
    mask, rewrite = read_mask(file, options.white), options.white is not None
    file = fitted_file(
        sample, mask, file, options.scratch, resize=options.resize_labels, rewrite=rewrite
    )
    return replace(sample, mask_file=file), mask


def _with_fixation(sample: Sample, file: Path, options: SourceOptions) -> Sample:
    file = fitted_file(sample, read_grey(file), file, options.scratch, resize=options.resize_labels)
    return replace(sample, fixation_file=file)


def _photo_folder(src: Path, folders: dict[str, Path], has_outline_files: bool) -> Path:
    if "image" not in folders:
        inner = [str(folder) for folder in subfolders(src) if "image" in find_folders(folder)]
        if inner:
            raise CamrankError(f"{src} holds whole sets; give one at a time: {', '.join(inner)}")
        if has_outline_files:
            return src
        raise CamrankError(
            f"{src} has no COCO file and no photo folder (Imgs, Image or images); "
            "name the photos with --images, or convert photos of nothing with --negatives"
        )
    splits = find_splits(folders["image"])
    if len(splits) > 1:
        raise CamrankError(f"{src} holds several splits; choose one, as in --images {splits[-1]}")
    return folders["image"]


def _read_folders(src: Path, options: SourceOptions, findings: Findings) -> Dataset:
    folders = find_folders(src, options.folders)
    outlines = []
    if set(folders) <= {"image"}:
        outlines = [here / name for here, names in walk(src) for name in sorted(names)]
        outlines = list(filter(is_outline_file, outlines))
    photo_folder = options.images or _photo_folder(src, folders, bool(outlines))
    used = (photo_folder, *folders.values(), *(src / name for name in options.folders))
    folders.pop("image", None)
    if any(f.resolve().is_relative_to(photo_folder.resolve()) for f in folders.values()):
        raise CamrankError(f"{photo_folder} holds the labels too; give the photos their own folder")
    photos = find_photos([photo_folder])
    paths = [path for _, path in photos]
    if len(folders) < len(FOLDER_NAMES) - 1 and photo_folder.resolve() != src.resolve():
        _refuse_unused(src, used, paths, photo_folder)
    if outlines and (
        dataset := _read_outlines(src, outlines, paths, photo_folder, options, findings)
    ):
        return dataset
    if options.rank_map and "rank" not in folders:
        raise CamrankError(f"--rank-map is given, but {src} has no Rank folder")
    pairs = {}
    for role, folder in folders.items():
        pairs[role], spare = pair_files(paths, photo_folder, images_under(folder), folder, findings)
        if not options.images:  # one label folder may serve several splits
            findings.faults += (f"{file} has no photo in {photo_folder}" for file in spare)

    reader = _Reader(folders, options)
    samples = []
    for number, (name, photo) in enumerate(track(photos, "Reading labels"), 1):
        files = {role: paired[photo] for role, paired in pairs.items() if photo in paired}
        if None not in files.values():
            sample = reader.read(
                number, name, photo, {r: f for r, f in files.items() if f}, findings
            )
            samples += [sample] if sample else []
    if reader.values - set(reader.rank_of):
        values = [label_images.value_name(value) for value in sorted(reader.values)]
        findings.faults.insert(
            0,
            f"{folders['rank']} holds the values {', '.join(values[:30])}, which are not all ranks "
            f"0..{reader.num_ranks}. Say what each means with --rank-map VALUE=RANK,... "
            "(1 is the hardest, 0 background), or raise --num-ranks",
        )
        samples = []  # on an unknown scale, even a 1 may not mean rank 1
    if "rank" not in folders:
        return Dataset(src, tuple(samples))
    info = {} if "instance" in folders else {"instances_derived_from": "rank images"}
    return Dataset(src, tuple(samples), rank_names(reader.num_ranks), info)


def _refuse_unused(src: Path, used: Sequence[Path], photos: list[Path], photo_folder: Path) -> None:
    """Images that pair with the photos are labels, which must not be lost to a folder's name."""
    for folder in unused_folders(src, {folder.resolve() for folder in used}):
        if pair_files(photos, photo_folder, images_under(folder), folder, Findings())[0]:
            name = folder.relative_to(src)
            raise CamrankError(
                f"{folder} holds images that pair with the photos. Say what they are with "
                f"--folder ROLE={name}, where ROLE is mask, fixation, instance, rank or ignore"
            )


def _read_outlines(
    src: Path,
    files: list[Path],
    photos: list[Path],
    photo_folder: Path,
    options: SourceOptions,
    findings: Findings,
) -> Dataset | None:
    """None if the files are not about these photos."""
    # YOLO keeps the labels of images/train in labels/train.
    files = [file for file in files if photo_folder.name in file.relative_to(src).parts] or files
    pairs, spare = pair_files(
        photos, photo_folder, files, common_folder(f.parent for f in files), findings
    )
    if not pairs:
        return None
    if not options.images:
        findings.faults += (
            f"{f} has no photo in {photo_folder}" for f in spare if f.stat().st_size
        )
    if not options.allow_missing:
        findings.faults += (
            f"{photo} has no label file; add one, with no object if it shows nothing, "
            "or pass --allow-missing"
            for photo in photos
            if photo not in pairs
        )
    kept = [p for p in photos if pairs.get(p) or (options.allow_missing and p not in pairs)]
    content = as_coco(src, [(photo, pairs.get(photo)) for photo in kept], findings)
    if not content["images"]:
        return Dataset(src, ())
    return parse_coco(content, src, None, options.rank_map, findings, options.as_targets)


class _Reader:
    """Makes samples from label files, and notes which values the rank images hold."""

    def __init__(self, folders: dict[str, Path], options: SourceOptions) -> None:
        self.folders, self.options = folders, options
        given = {label_images.label_value(name): rank for name, rank in options.rank_map.items()}
        self.num_ranks = options.num_ranks or max(given.values(), default=DEFAULT_NUM_RANKS)
        if max(given.values(), default=0) > self.num_ranks:
            raise CamrankError(f"--rank-map goes above --num-ranks, {self.num_ranks}")
        self.rank_of = {0: 0} | (given or {rank: rank for rank in range(self.num_ranks + 1)})
        self.values: set[int] = set()

    def read(
        self, number: int, name: str, photo: Path, files: dict[str, Path], findings: Findings
    ) -> Sample | None:
        faults = len(findings.faults)
        with findings.collect():
            sample = Sample(number, name, photo, *image_size(photo))
            for role, file in files.items():
                with findings.collect():
                    sample = self._add(sample, role, file)
            # COD10K names its pictures of nothing so, and not every copy has masks for them.
            if "-noncam-" in fold(name) and not sample.has_mask:
                sample = replace(sample, annotations=())
            if sample.annotations != () and not self.options.allow_missing:
                findings.faults += (
                    f"{photo} has no file in {folder}; add it, or pass --allow-missing"
                    for role, folder in self.folders.items()
                    if role not in files
                )
        return sample if len(findings.faults) == faults else None

    def _add(self, sample: Sample, role: str, file: Path) -> Sample:
        if role == "mask":
            sample, mask = _with_mask(sample, file, self.options)
            return replace(sample, annotations=None if mask.any() else ())
        if role == "fixation":
            return _with_fixation(sample, file, self.options)
        # In a rank image, --rank-map says what 255 means.
        labels = label_images.read_regions(file, "object" if role == "rank" else self.options.white)
        labels = fitted(sample, labels, file, resize=self.options.resize_labels)
        if role == "instance":
            return replace(sample, annotations=label_images.instances(labels, file))
        values = set(np.unique(labels).tolist())
        self.values |= values
        if not values <= set(self.rank_of):
            return sample  # reported once every value is known
        ranks = label_images.to_ranks(labels, self.rank_of)
        return replace(sample, annotations=label_images.ranked(sample.annotations, ranks, file))
