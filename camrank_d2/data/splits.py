"""The datasets of one run: what each supervises, and which images are held out."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from detectron2.config import CfgNode

from ..datasets.duplicates import picture_groups
from ..datasets.faults import quick_faults
from ..errors import CamrankError
from ..io.dataset import Dataset, Sample, load_dataset
from .catalog import find_dataset, without_split

OUTPUTS = ("fixation", "mask", "uncertainty", "instances", "rank", "search_time")
_FRAMES = 10  # fewer undated files of one scene may be copies of one picture


@dataclass(frozen=True)
class Source:
    name: str  # for logs and model files, so never a whole path
    dataset: Dataset
    allowed: frozenset[str]  # the outputs that it may supervise and be scored on

    def only(self, samples: Sequence[Sample]) -> "Source":
        return replace(self, dataset=replace(self.dataset, samples=tuple(samples)))


def open_sources(cfg: CfgNode, key: str) -> list[Source]:
    """The datasets of DATASETS.TRAIN, VAL or TEST, once they pass the quick checks."""
    split = "test" if key == "TEST" else "train"
    limits = supervision_limits(cfg)
    sources = []
    for name in map(str, cfg.DATASETS[key]):
        folder = find_dataset(name, split)
        dataset = load_dataset(folder)
        if faults := quick_faults(dataset):
            raise CamrankError(f"{faults[0]} (`camrank check {folder}` lists every fault)")
        if not dataset.samples:
            raise CamrankError(f"{folder} holds no images; remove it from DATASETS.{key}")
        ranks = cfg.MODEL.ROI_HEADS.NUM_CLASSES
        allowed = limits.get(without_split(name), frozenset(OUTPUTS))
        if (
            cfg.MODEL.RANKING.ENABLED
            and "rank" in allowed
            and len(dataset.rank_names) not in (0, ranks)
        ):
            raise CamrankError(
                f"{folder} has {len(dataset.rank_names)} ranks and the model has {ranks}; "
                f"set MODEL.ROI_HEADS.NUM_CLASSES {len(dataset.rank_names)}"
            )
        sources.append(Source(label_of(folder), dataset, allowed))
    return sources


def label_of(folder: Path) -> str:
    folder = folder.resolve()
    is_split = folder.name in ("train", "val", "test")
    return f"{folder.parent.name} {folder.name}" if is_split else folder.name


def training_sources(cfg: CfgNode) -> tuple[list[Source], list[Source]]:
    """The training and the validation images."""
    train, validation = open_sources(cfg, "TRAIN"), open_sources(cfg, "VAL")
    if not train:
        raise CamrankError("DATASETS.TRAIN is empty; name a dataset or give its folder")
    others = {find_dataset(str(name), "test").resolve() for name in cfg.DATASETS.TEST}
    others |= {source.dataset.root.resolve() for source in train}
    for source in validation:
        if source.dataset.root.resolve() in others:
            raise CamrankError(
                f"{source.dataset.root} is in DATASETS.VAL and also in TRAIN or TEST; "
                "leave VAL empty to validate on a part of the training set"
            )
    if validation or not cfg.DATASETS.VAL_FRACTION:
        return train, validation
    parts = split_off(train, cfg.DATASETS.VAL_FRACTION)
    held = {rest.dataset.root: part for rest, part in parts if part.dataset.samples}
    return [rest for rest, _ in parts], [
        replace(part, name=f"{part.name} held-out") for part in held.values()
    ]


def split_off(sources: Sequence[Source], share: float) -> list[tuple[Source, Source]]:
    """Each source as (the rest, about `share` of it). Copies of a picture stay together.

    The choice follows the images' names, so that it is the same for every seed and run. A fixed
    camera gives its latest frames, since every camera has its own clutter.
    """
    samples = [sample for source in sources for sample in source.dataset.samples]
    groups = defaultdict(list)
    for sample, number in zip(samples, picture_groups(samples), strict=True):
        groups[number].append(sample)
    held: set[Path] = set()
    draw_of: dict[Path, int] = {}
    for group in groups.values():
        if len(group) > 1 and (latest := _latest(group, share)):
            held.update(latest)
            continue
        draw = zlib.crc32(f"validation {group[0].name}".encode(errors="replace"))
        draw_of |= {sample.image: draw for sample in group}
    drawn: set[int] = set()
    for source in sources:
        own = sorted({draw_of[s.image] for s in source.dataset.samples if s.image in draw_of})
        drawn.update(own[: min(round(share * len(own)), len(own) - 1)])
    held.update(image for image, draw in draw_of.items() if draw in drawn)
    return [
        (
            source.only([s for s in source.dataset.samples if s.image not in held]),
            source.only([s for s in source.dataset.samples if s.image in held]),
        )
        for source in sources
    ]


def _latest(frames: Sequence[Sample], share: float) -> list[Path]:
    """The last `share` of one scene's frames, by date and name. Equal files are one frame."""
    content = {frame.image: zlib.crc32(frame.image.read_bytes()) for frame in frames}
    distinct = {content[frame.image]: frame for frame in frames}
    taken = {key: str(frame.extra.get("date_captured") or "") for key, frame in distinct.items()}
    if len(taken) >= _FRAMES > len(set(taken.values())):  # cameras number their files
        taken = {key: f"{taken[key]} {frame.name}" for key, frame in distinct.items()}
    dates = sorted(set(taken.values()) - {""}, reverse=True)
    last = set(dates[: min(int(share * len(dates)), len(dates) - 1)])
    return [image for image, key in content.items() if taken[key] in last]


def checksum(samples: Sequence[Sample]) -> str:
    """Of the photos and their labels, wherever they are kept."""
    total = 0
    for sample in samples:
        found = [
            (a.segmentation, a.rank, a.crowd, a.search_time_s) for a in sample.annotations or ()
        ]
        total = zlib.crc32(ascii((sample.name, sample.annotations is None, found)).encode(), total)
        for file in sample.files:
            total = zlib.crc32(file.read_bytes(), total)
    return f"{total:08x}"


def supervision_limits(cfg: CfgNode) -> dict[str, frozenset[str]]:
    """DATASETS.SUPERVISES, by `without_split` of each name."""
    named = {
        without_split(str(name)) for key in ("TRAIN", "VAL", "TEST") for name in cfg.DATASETS[key]
    }
    limits = {}
    for entry in cfg.DATASETS.SUPERVISES:
        match entry:
            case [str(name), [*outputs]] if all(output in OUTPUTS for output in outputs):
                limits[without_split(name)] = frozenset(outputs)
            case _:
                raise CamrankError(
                    f"DATASETS.SUPERVISES has {entry!r}; write [dataset, [outputs]], "
                    f"with outputs from {', '.join(OUTPUTS)}"
                )
        # A mistyped name would let the dataset supervise everything.
        if without_split(name) not in named:
            raise CamrankError(
                f"DATASETS.SUPERVISES names {name!r}, which is not in DATASETS.TRAIN, VAL or TEST; "
                "spell it as it is there, or set DATASETS.SUPERVISES '[]'"
            )
    return limits
