"""Dataset folders in Detectron2's catalogues, and finding the one that a config names."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..errors import CamrankError
from ..io import coco
from ..io.dataset import ANNOTATIONS, MAX_RANK, Annotation, Dataset, Sample, load_dataset
from ..media.images import image_size
from ..structures import rle

BUILTIN = ("CAM-FR", "CAMO", "CAMO-instances", "COD10K", "CHAMELEON", "NC4K", "OSIE")
# The shipped models' other training sets.
_FIELD = ("Butterflies", "Field/CAMO-instances", "Field/pasted-scenes") + tuple(
    f"Field/{name}/train"
    for name in ("Fish-outlined", "Deer-outlined", "TrailCams", "ImageNet", "Woodland")
)


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def register_dataset(name: str, folder: str | Path) -> None:
    """Make a dataset folder known to Detectron2, and so to configs, as `name`."""
    DatasetCatalog.register(name, lambda: _load(name))
    MetadataCatalog.get(name).set(
        json_file=str(Path(folder) / ANNOTATIONS), camrank_folder=str(folder)
    )


def register_builtin_datasets() -> None:
    splits = {f"{name}_{part}": f"{name}/{part}" for name in BUILTIN for part in ("train", "test")}
    for name, place in (splits | {name: name for name in _FIELD}).items():
        DatasetCatalog.register(name, lambda n=name: _load(n))
        MetadataCatalog.get(name).set(json_file=str(datasets_root() / place / ANNOTATIONS))


def without_split(name: str) -> str:
    """OSIE for OSIE_train and OSIE_test. Any other name stays."""
    base, _, suffix = name.rpartition("_")
    return base if base in BUILTIN and suffix in ("train", "test") else name


def find_dataset(name: str, split: str) -> Path:
    """The folder for a registered name, a built-in name (its `split`), or a path."""
    if name in MetadataCatalog and (folder := MetadataCatalog.get(name).get("camrank_folder")):
        places = [Path(folder)]
    elif (base := without_split(name)) in BUILTIN:
        places = [datasets_root() / base / (name[len(base) + 1 :] or split)]
    else:
        path = Path(name).expanduser()
        places = [path.parent if path.name == ANNOTATIONS else path, datasets_root() / path]
    for place in places:
        if (place / ANNOTATIONS).is_file():
            return place
    raise CamrankError(
        f"unknown dataset {name!r}: there is no {places[0] / ANNOTATIONS}; "
        "make it with `camrank convert` or `camrank label`, or set DETECTRON2_DATASETS"
    )


def to_records(dataset: Dataset) -> list[dict[str, Any]]:
    """Detectron2's dataset dicts. A rank's class is rank - 1, and K is for unranked objects."""
    records = []
    for sample in dataset.samples:
        record: dict[str, Any] = {
            "file_name": str(sample.image),
            "image_id": sample.id,
            "height": sample.height,
            "width": sample.width,
            "sample": sample,
        }
        if sample.annotations is not None:
            record["annotations"] = [
                {
                    "segmentation": annotation.segmentation,
                    "bbox": rle.bbox(annotation.segmentation),
                    "bbox_mode": BoxMode.XYWH_ABS,
                    "category_id": (annotation.rank or len(dataset.rank_names) + 1) - 1,
                    "iscrowd": int(annotation.crowd),
                }
                for annotation in sample.annotations
            ]
        records.append(record)
    return records


def to_sample(record: dict[str, Any], classes: Sequence[str] | None = None) -> Sample:
    """Any Detectron2 dataset dict. Its classes are ranks, but for one named "unranked"."""
    if "sample" in record:
        return record["sample"]
    image = Path(record["file_name"])
    height, width = (record["height"], record["width"]) if "height" in record else image_size(image)
    ranks = len(rank_classes(classes)) if classes else MAX_RANK

    def annotation(entry: dict[str, Any]) -> Annotation:
        if isinstance(outline := entry.get("segmentation"), dict):
            outline = rle.encode(rle.decode(outline))  # Detectron2 leaves its counts as bytes
        rank = entry["category_id"] + 1
        outline = coco.segmentation(outline, height, width)
        return Annotation(
            outline, rank if rank <= ranks else None, crowd=bool(entry.get("iscrowd"))
        )

    found = tuple(map(annotation, record["annotations"])) if "annotations" in record else None
    return Sample(0, image.stem, image, height, width, found)


def rank_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """The names of ranks 1..K. A single class is no scale."""
    ranks = tuple(name for name in classes if name != "unranked")
    return ranks if len(ranks) > 1 else ()


def registered_dataset(name: str) -> tuple[Dataset, list[Any]]:
    """Any dataset in Detectron2's catalogue, and its samples' `image_id`s."""
    records = DatasetCatalog.get(name)
    classes = MetadataCatalog.get(name).get("thing_classes", [])
    samples = (replace(to_sample(record, classes), id=n) for n, record in enumerate(records))
    dataset = Dataset(Path(name), tuple(samples), rank_classes(classes))
    return dataset, [record["image_id"] for record in records]


def _load(name: str) -> list[dict[str, Any]]:
    dataset = load_dataset(find_dataset(name, "train"))
    classes = [*dataset.rank_names, "unranked"]
    ids = {index + 1: index for index in range(len(classes))}
    MetadataCatalog.get(name).set(thing_classes=classes, thing_dataset_id_to_contiguous_id=ids)
    return [record | {"dataset": name} for record in to_records(dataset)]
