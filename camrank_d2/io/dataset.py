"""The dataset format: a folder with a plain COCO `annotations.json`. Every label is optional."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CamrankError
from ..media.decoding import MAX_PIXELS
from ..media.images import image_size, read_grey, read_mask, require_fit
from ..media.photos import fold, unique_names
from ..structures import ranks, rle
from ..utils.findings import Findings
from ..utils.folders import atomic_write
from . import coco
from .coco_photos import locate_photos

ANNOTATIONS = "annotations.json"
INFO_KEYS = ("gaze", "times")  # the kinds of study, and keys in a dataset's `info`
FORMAT_VERSION = 1
MAX_RANK = 255  # rank maps are 8-bit
_LONGEST_SIDE = 2**20

_FILE_KEYS = {"info", "images", "annotations", "categories"}
_IMAGE_KEYS = {"id", "file_name", "height", "width", "output_name", "instances_labelled"}
_IMAGE_KEYS |= {"mask_file", "fixation_file", "fixation_points", "rejected_boxes"}
_Categories = dict[int | str, tuple[int | None, str]]  # rank and name, by id
_ANNOTATION_KEYS = {"id", "image_id", "category_id", "segmentation", "bbox", "area", "iscrowd"}
_ANNOTATION_KEYS |= {"delay_ms", "search_time_s", "timed_out"}


@dataclass(frozen=True)
class Annotation:
    segmentation: rle.Rle
    rank: int | None = None  # 1..K, or None for an object of unknown rank
    delay_ms: float | None = None
    crowd: bool = False
    extra: coco.Entry = field(default_factory=dict, compare=False)  # other tools' fields, kept
    search_time_s: float | None = None  # how long people took to find it
    timed_out: bool = False  # the time is then only a lower bound
    box: tuple[float, ...] | None = None  # x0, y0, x1, y1, if that is all the outline there is
    fault: str | None = None  # why a target that is to be rated has no outline


@dataclass(frozen=True)
class Sample:
    """One image and its labels. None means unlabelled; `annotations=()` means nothing is there."""

    id: int
    name: str  # unique in the dataset, and may hold "/"; prediction files are <name>.png
    image: Path
    height: int
    width: int
    annotations: tuple[Annotation, ...] | None = None
    mask_file: Path | None = None
    fixation_file: Path | None = None
    fixation_points: tuple[tuple[float, float], ...] | None = None  # x, y in pixels
    extra: coco.Entry = field(default_factory=dict, compare=False)
    text_id: str | None = field(default=None, compare=False)  # where the file's id is text
    rejected: tuple[tuple[float, ...], ...] = ()  # x, y, width, height of look-alikes

    @property
    def coco_id(self) -> int | str:
        return self.id if self.text_id is None else self.text_id

    @property
    def has_mask(self) -> bool:
        return self.mask_file is not None or self.annotations is not None

    @property
    def files(self) -> tuple[Path, ...]:
        """The photo, then its label files."""
        return tuple(filter(None, (self.image, self.mask_file, self.fixation_file)))

    def mask(self) -> np.ndarray | None:
        """(H, W) bool: the mask file, or else the union of the instances."""
        if self.mask_file is not None:
            return self._fitting(self.mask_file, read_mask(self.mask_file))
        if self.annotations is None:
            return None
        union = np.zeros((self.height, self.width), bool)
        for annotation in self.annotations:
            union |= rle.decode(annotation.segmentation)
        return union

    def fixation(self) -> np.ndarray | None:
        """(H, W) uint8."""
        if self.fixation_file is None:
            return None
        return self._fitting(self.fixation_file, read_grey(self.fixation_file))

    def _fitting(self, file: Path, label: np.ndarray) -> np.ndarray:
        require_fit(str(file), label.shape, self.image, (self.height, self.width))
        return label


@dataclass(frozen=True)
class Dataset:
    root: Path
    samples: tuple[Sample, ...]
    rank_names: tuple[str, ...] = ()  # of ranks 1..K; empty when nothing is ranked
    info: dict[str, Any] = field(default_factory=dict)  # COCO's `info`; cut points live here
    extra: coco.Entry = field(default_factory=dict, compare=False)
    categories: Mapping[int | str, int | None] = field(default_factory=dict, compare=False)

    def category_ids(self, rank_names: Sequence[str]) -> list[int | str] | None:
        """The file's id for an unranked object and for each of a model's ranks, if it has them.

        Categories without a `rank` field are ranks in the order of their ids, as in Detectron2.
        """
        count, ids = (
            len(rank_names),
            sorted(self.categories, key=lambda key: (len(str(key)), str(key))),
        )
        if len(ids) <= 1:
            return ids * (count + 1) or [count + 1, *range(1, count + 1)]
        by_rank = {rank: key for key, rank in self.categories.items()}
        ranked = [by_rank[rank] for rank in sorted(filter(None, by_rank))] or ids
        fits = len(ranked) == count or (not count and self.rank_names and None in by_rank)
        return [by_rank.get(None, ids[-1]), *ranked] if fits else None


def given_dataset(inputs: Sequence[Path]) -> Dataset | None:
    """The photos of the one dataset or COCO file among `inputs`, without their annotations."""
    files = [path / ANNOTATIONS if path.is_dir() else path for path in inputs]
    files = [file for file in files if file.suffix.lower() == ".json" and file.is_file()]
    if files and len(inputs) > 1:
        raise CamrankError(f"{files[0]} brings its own image ids; give it as the only input")
    return load_dataset(files[0], annotations=False) if files else None


def load_dataset(
    root: Path,
    *,
    images: Path | None = None,
    rank_map: Mapping[str, int] | None = None,
    findings: Findings | None = None,
    annotations: bool = True,
    as_targets: bool = False,
) -> Dataset:
    """Open a dataset folder, or any COCO file.

    `images` is the folder that file names start from. `rank_map` gives ranks to categories, by
    name or id. With `findings`, an image with a fault is recorded and left out, not raised.
    `as_targets` lets an annotation have a box, or else a `fault`, in place of an outline.
    """
    path = root if root.is_file() else root / ANNOTATIONS
    if not path.is_file():
        remedy = "make one with `camrank convert`" if root.is_dir() else "there is no such folder"
        raise CamrankError(f"{root} is not a dataset (it has no {ANNOTATIONS}); {remedy}")
    found = findings or Findings()
    content = coco.read_json(path)
    try:
        dataset = parse_coco(content, path, images, rank_map or {}, found, as_targets, annotations)
    except CamrankError as error:
        raise CamrankError(f"{path}: {error}") from error
    if findings is None:
        found.raise_faults()
    return dataset


def crowds_as_objects(dataset: Dataset) -> Dataset:
    samples = (
        replace(
            s, annotations=s.annotations and tuple(replace(a, crowd=False) for a in s.annotations)
        )
        for s in dataset.samples
    )
    return replace(dataset, samples=tuple(samples))


def save_dataset(dataset: Dataset) -> None:
    """Write `annotations.json`. The files that the samples name must already be under the root."""
    unranked = len(dataset.rank_names) + 1
    annotations: list[coco.Entry] = []
    for sample in dataset.samples:
        for annotation in sample.annotations or ():
            if annotation.rank is not None and not 0 < annotation.rank < unranked:
                raise ValueError(f"rank {annotation.rank} has no name in {dataset.rank_names}")
            entry = {
                "id": len(annotations) + 1,  # pycocotools takes an id of 0 for "no match"
                "image_id": sample.id,
                "category_id": int(annotation.rank or unranked),
                "segmentation": annotation.segmentation,
                "bbox": rle.bbox(annotation.segmentation),
                "area": rle.area(annotation.segmentation),
                "iscrowd": int(annotation.crowd),
            }
            if annotation.delay_ms is not None:
                entry["delay_ms"] = float(annotation.delay_ms)
            if annotation.search_time_s is not None:
                entry["search_time_s"] = float(annotation.search_time_s)
                entry["timed_out"] = annotation.timed_out
            annotations.append(annotation.extra | entry)
    categories = [{"id": k, "name": n, "rank": k} for k, n in enumerate(dataset.rank_names, 1)]
    content = dataset.extra | {
        "info": {**dataset.info, "camrank_format": FORMAT_VERSION},
        "images": [_image_entry(sample, dataset.root) for sample in dataset.samples],
        "annotations": annotations,
        "categories": [*categories, {"id": unranked, "name": "unranked"}],
    }
    with atomic_write(dataset.root / ANNOTATIONS) as partial:
        partial.write_text(json.dumps(content), encoding="ascii")


def _image_entry(sample: Sample, root: Path) -> coco.Entry:
    entry: coco.Entry = {"id": sample.id, "height": sample.height, "width": sample.width}
    files = {
        "file_name": sample.image,
        "mask_file": sample.mask_file,
        "fixation_file": sample.fixation_file,
    }
    entry |= {key: file.relative_to(root).as_posix() for key, file in files.items() if file}
    if sample.name != sample.image.stem:
        entry["output_name"] = sample.name
    entry["instances_labelled"] = sample.annotations is not None
    if sample.fixation_points is not None:
        entry["fixation_points"] = sample.fixation_points
    if sample.rejected:
        entry["rejected_boxes"] = sample.rejected
    return sample.extra | entry


def parse_coco(
    content: Any,
    path: Path,
    images: Path | None,
    rank_map: Mapping[str, int],
    found: Findings,
    as_targets: bool,
    annotations: bool = True,
) -> Dataset:
    """`path` is the COCO file, or else the folder whose labels the `content` was made from."""
    if not isinstance(content, dict) or "images" not in content:
        raise CamrankError('not a COCO dataset: it has no "images"')
    info = content["info"] if isinstance(content.get("info"), dict) else {}
    version = coco.whole(info, "camrank_format", 1, 2**31) if "camrank_format" in info else None
    if version and version > FORMAT_VERSION:
        raise CamrankError(
            f"its format is {version}, and this camrank reads up to {FORMAT_VERSION}; "
            "upgrade camrank"
        )
    listed = coco.entries(content, "images")
    if not listed:
        raise CamrankError("it lists no images")
    categories, rank_names = _categories(coco.entries(content, "categories"), rank_map)
    root = path if path.is_dir() else path.parent
    exact = path.is_dir() or (version and not images)  # our own paths need no search
    photos = {} if exact else locate_photos(path, _file_names(listed), images)
    labelled = annotations and content.get("annotations") is not None

    samples: dict[int | str, Sample] = {}
    faulty: set[int | str] = set()
    for position, entry in enumerate(listed, 1):
        with found.collect(f"{path}: image {entry.get('file_name') or position}"):
            key = coco.identifier(entry, "id")
            repeated = key in samples or key in faulty
            faulty.add(key)
            if repeated:
                raise CamrankError(f"another image has the same id, {key}")
            name = coco.file_name(entry, "file_name")
            image = root / name if exact else photos[name]
            samples[key] = _sample(entry, root, image, labelled)
            faulty.remove(key)

    objects: dict[int | str, list[Annotation]] = {key: [] for key in samples}
    for position, entry in enumerate(
        coco.entries(content, "annotations") if annotations else (), 1
    ):
        with found.collect(f"{path}: annotation {position} (id {entry.get('id')})"):
            key = coco.identifier(entry, "image_id")
            if key not in samples and key not in faulty:
                raise CamrankError(f"no image has its image_id, {key}")
            try:
                if key in samples:
                    read = _target if as_targets else _annotation
                    objects[key].append(read(entry, samples[key], categories))
            except CamrankError:
                faulty.add(key)  # without this object the image would say that it is background
                raise

    numbered = all(isinstance(key, int) for key in samples)
    kept = [
        replace(
            sample,
            id=int(key) if numbered else position,
            annotations=tuple(objects[key]) or sample.annotations,
        )
        for position, (key, sample) in enumerate(samples.items(), 1)
        if key not in faulty
    ]
    others = _others(content, _FILE_KEYS)
    parents = _unused_parents(content)
    ranks_by_id = {key: rank for key, (rank, _) in categories.items() if key not in parents}
    dataset = Dataset(root, _named(kept), rank_names, info, others, ranks_by_id)
    # CVAT marks every brush mask as a crowd. Nobody labels crowds and nothing else.
    all_crowds = all(annotation.crowd for group in objects.values() for annotation in group)
    return crowds_as_objects(dataset) if all_crowds else dataset


def _categories(
    listed: list[coco.Entry], rank_map: Mapping[str, int]
) -> tuple[_Categories, tuple[str, ...]]:
    """Each category's rank and name by its id, and the names of ranks 1..K.

    A rank comes from the `rank` field alone, so it never depends on which others the file holds.
    """
    categories: dict[int | str, tuple[int | None, str]] = {}
    names: dict[int, str] = {}
    for entry in listed:
        key, name = coco.identifier(entry, "id"), coco.text(entry, "name")
        if key in categories:
            raise CamrankError(f"two categories have the id {key}")
        rank = rank_map.get(name, rank_map.get(str(key)))
        if rank is None and entry.get("rank") is not None:
            rank = coco.whole(entry, "rank", 1, MAX_RANK)
            names.setdefault(rank, name)
        categories[key] = (rank or None, name)
    known = {word for key, (_, name) in categories.items() for word in (str(key), name)}
    if unknown := sorted(set(rank_map) - known):
        have = ", ".join(name for _, name in categories.values())
        raise CamrankError(f"--rank-map names {', '.join(unknown)}; the categories are {have}")
    defaults = ranks.rank_names(max((rank or 0 for rank, _ in categories.values()), default=0))
    return categories, tuple(names.get(rank) or name for rank, name in enumerate(defaults, 1))


def _unused_parents(content: coco.Entry) -> set[int | str]:
    """Roboflow lists the supercategory as a category too."""
    listed = coco.entries(content, "categories")
    above = [(entry.get("supercategory"), entry.get("id")) for entry in listed]
    parents = [
        entry
        for entry in listed
        if any(name and name == entry.get("name") and key != entry["id"] for name, key in above)
        and entry.get("supercategory") != entry["name"]
    ]
    used = parents and {str(a.get("category_id")) for a in coco.entries(content, "annotations")}
    return {coco.identifier(entry, "id") for entry in parents if str(entry["id"]) not in used}


def _file_names(listed: list[coco.Entry]) -> list[Path]:
    names = []
    for entry in listed:
        with suppress(CamrankError):  # reported with its image
            names.append(coco.file_name(entry, "file_name"))
    return names


def _size(entry: coco.Entry, image: Path) -> tuple[int, int]:
    """Height and width. Tools that do not know them write -1, 0 or nothing."""
    sides = ("height", "width")
    if any(entry.get(side) in (None, "") or coco.number(entry[side], side) <= 0 for side in sides):
        return image_size(image)
    height, width = (coco.whole(entry, side, 1, _LONGEST_SIDE) for side in sides)
    if height * width > MAX_PIXELS:
        raise CamrankError(f"{width}x{height} is more than {MAX_PIXELS // 10**6} megapixels")
    return height, width


def _sample(entry: coco.Entry, root: Path, image: Path, labelled: bool) -> Sample:
    height, width = _size(entry, image)
    mask, fixation = (
        root / coco.file_name(entry, key) if entry.get(key) else None
        for key in ("mask_file", "fixation_file")
    )
    points = None
    if entry.get("fixation_points") is not None:
        points = tuple(
            map(tuple, coco.points(entry["fixation_points"], "fixation_points").tolist())
        )
    name = coco.file_name(entry, "output_name") if entry.get("output_name") else None
    if name and (name.is_absolute() or ".." in name.parts):
        raise CamrankError(f'"output_name" must stay inside a folder, and {name} does not')
    # An image that names a mask and no instances has not said that nothing is there.
    annotations = () if coco.flag(entry, "instances_labelled", labelled and not mask) else None
    return Sample(
        id=0,
        name=name.as_posix() if name else "",
        image=image,
        height=height,
        width=width,
        annotations=annotations,
        mask_file=mask,
        fixation_file=fixation,
        fixation_points=points,
        extra=_others(entry, _IMAGE_KEYS),
        text_id=entry["id"] if isinstance(entry["id"], str) else None,
        rejected=_rejected(entry.get("rejected_boxes") or []),
    )


def _rejected(boxes: Any) -> tuple[tuple[float, ...], ...]:
    if not isinstance(boxes, list):
        raise CamrankError('"rejected_boxes" must be a list of boxes')
    corners = (coco.box(box, "rejected_boxes") for box in boxes)
    return tuple((x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in corners)


def _target(entry: coco.Entry, sample: Sample, categories: _Categories) -> Annotation:
    """Its fault stays with it, so that the image's other targets are still rated."""
    box, extra = None, {"id": entry.get("id", "")}
    with suppress(CamrankError):
        extra["id"] = coco.identifier(entry, "id")
    try:
        if not entry.get("segmentation") and entry.get("bbox") is not None:
            x0, y0, x1, y1 = box = coco.box(entry["bbox"])
            entry = entry | {"segmentation": [x0, y0, x1, y0, x1, y1, x0, y1]}
        found = _annotation(entry, sample, categories)
        return replace(found, box=box, extra=found.extra | extra)
    except CamrankError as error:
        nothing = coco.segmentation([[]], sample.height, sample.width)
        return Annotation(nothing, extra=extra, fault=str(error))


def _annotation(entry: coco.Entry, sample: Sample, categories: _Categories) -> Annotation:
    key = coco.identifier(entry, "category_id")
    if key not in categories:
        raise CamrankError(f"no category has its category_id, {key}")
    rank, name = categories[key]
    extra = _others(entry, _ANNOTATION_KEYS)
    if rank is None and name not in ("", "unranked"):
        extra["source_category"] = name
    delay, time = entry.get("delay_ms"), entry.get("search_time_s")
    return Annotation(
        coco.segmentation(entry.get("segmentation"), sample.height, sample.width),
        rank,
        None if delay is None else coco.number(delay, "delay_ms"),
        coco.flag(entry, "iscrowd", False),
        extra,
        None if time is None else coco.number(time, "search_time_s"),
        coco.flag(entry, "timed_out", False),
    )


def _named(samples: list[Sample]) -> tuple[Sample, ...]:
    names = [sample.name or sample.image.stem for sample in samples]
    if len(set(map(fold, names))) < len(names):
        names = unique_names([sample.image for sample in samples])
    return tuple(replace(sample, name=name) for sample, name in zip(samples, names, strict=True))


def _others(entry: coco.Entry, known: set[str]) -> coco.Entry:
    return {key: value for key, value in entry.items() if key not in known}
