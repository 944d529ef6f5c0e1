"""Labels that come as a file for each photo (LabelMe, YOLO, PASCAL VOC's XML), as COCO content."""

import base64
import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco_mask

from ..errors import CamrankError
from ..io import coco
from ..media.images import image_size
from ..structures import rle
from ..utils.findings import Findings

# How each kind starts. A YOLO file is empty where there is nothing.
_STARTS = {".json": rb'"shapes"\s*:', ".txt": rb"\A\W*(\d+\s+[-.\d]|\Z)", ".xml": rb"<annotation"}
_Objects = Iterator[tuple[str, coco.Entry]]  # category, and a segmentation or a bbox


def is_outline_file(path: Path) -> bool:
    if path.suffix.lower() not in _STARTS or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(_STARTS[path.suffix.lower()], file.read(4096).replace(b"\0", b"")))


def as_coco(src: Path, files: Sequence[tuple[Path, Path | None]], findings: Findings) -> coco.Entry:
    """From each photo and its file. A photo without one is unlabelled."""
    images, annotations, categories = [], [], {}
    classes = _yolo_classes(src)
    for number, (photo, file) in enumerate(files, 1):
        with findings.collect():
            image = {"id": number, "file_name": str(photo.absolute())}
            image["instances_labelled"] = file is not None
            objects = _objects(file, image_size(photo), classes) if file else []
            images.append(image)
            for index, (name, entry) in enumerate(objects, 1):
                categories[name] = {"id": name, "name": name}
                ids = {"id": f"{file and file.name} #{index}", "image_id": number}
                annotations.append(entry | ids | {"category_id": name})
    return {"images": images, "annotations": annotations, "categories": [*categories.values()]}


def _objects(file: Path, size: tuple[int, int], classes: dict[str, str]) -> list[Any]:
    try:
        if file.suffix.lower() == ".txt":
            return [(classes.get(key, key), entry) for key, entry in _yolo(file, size)]
        return list((_labelme if file.suffix.lower() == ".json" else _voc)(file, size))
    except CamrankError as error:
        raise CamrankError(f"{file}: {error}") from error
    except (LookupError, TypeError, ValueError, OSError, ElementTree.ParseError) as error:
        raise CamrankError(f"{file} is damaged ({error!r}); export it again") from error


def _yolo_classes(src: Path) -> dict[str, str]:
    for file in sorted(src.glob("[!.]*.y*ml")):
        try:
            names = yaml.safe_load(file.read_bytes())["names"]
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(key): str(name) for key, name in pairs}
        except (yaml.YAMLError, LookupError, TypeError):
            continue
    return {}


def _yolo(file: Path, size: tuple[int, int]) -> _Objects:
    for key, *numbers in filter(None, map(str.split, file.read_text("utf-8-sig").splitlines())):
        points = coco.points(numbers, "a line")
        if np.abs(points).max() > 2:
            raise CamrankError("YOLO's numbers must be fractions of the photo, and these are not")
        points = points * size[::-1]
        if len(points) == 2:  # the centre and the size
            yield key, _box(points[0] + [[-0.5], [0.5]] * points[1])
        else:
            yield key, {"segmentation": [points.tolist()]}


def _voc(file: Path, size: tuple[int, int]) -> _Objects:
    root = ElementTree.parse(file).getroot()
    _check_size(root.findtext("size/height"), root.findtext("size/width"), size)
    for found in root.findall("object"):
        name, polygon = found.findtext("name", ""), [at.text for at in found.findall("polygon/*")]
        corners = [found.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
        yield name, {"segmentation": [polygon]} if polygon else _box(coco.points(corners, "bndbox"))


def _labelme(file: Path, size: tuple[int, int]) -> _Objects:
    """Shapes with the same label and group_id are the parts of one object."""
    content = coco.read_json(file)
    groups: dict[tuple[str, object], list[coco.Entry]] = {}
    _check_size(content.get("imageHeight"), content.get("imageWidth"), size)
    for index, shape in enumerate(coco.entries(content, "shapes")):
        group = (index,) if shape.get("group_id") is None else shape["group_id"]
        groups.setdefault((coco.text(shape, "label"), group), []).append(shape)
    for (label, _), shapes in groups.items():
        # A box or a key point that is grouped with an outline adds nothing to it.
        if areas := [area for shape in shapes if (area := _labelme_area(shape, size))]:
            yield label, {"segmentation": rle.encode(rle.decode(coco_mask.merge(areas)))}
        elif boxes := [shape for shape in shapes if shape["shape_type"] == "rectangle"]:
            yield label, _box(coco.points(boxes[0]["points"], "points"))
        else:
            raise CamrankError(f"{label} is a {shapes[0]['shape_type']}; draw round the object")


def _labelme_area(shape: coco.Entry, size: tuple[int, int]) -> rle.Rle | None:
    kind, points = shape.get("shape_type") or "polygon", coco.points(shape["points"], "points")
    if kind == "mask":  # a PNG, with its top left corner at the first point
        whole, (x, y) = Image.new("L", size[::-1]), points[0].astype(int).tolist()
        whole.paste(Image.open(BytesIO(base64.b64decode(shape["mask"]))), (x, y))
        return rle.encode(np.asarray(whole) > 0)
    if kind == "circle":  # the centre, and a point on the rim
        turn, radius = np.linspace(0, 2 * np.pi, 128), np.linalg.norm(points[1] - points[0])
        points = points[0] + radius * np.c_[np.cos(turn), np.sin(turn)]
    return coco.segmentation([points.tolist()], *size) if kind in ("polygon", "circle") else None


def _box(corners: np.ndarray) -> coco.Entry:
    return {"bbox": [*corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist()]}


def _check_size(height: Any, width: Any, size: tuple[int, int]) -> None:
    if (drawn := (float(height or 0), float(width or 0))) != size and min(drawn) > 0:
        raise CamrankError(
            f"it was drawn on {width}x{height} pixels, and its photo is {size[1]}x{size[0]} as "
            "shown; use the photo that was labelled"
        )
