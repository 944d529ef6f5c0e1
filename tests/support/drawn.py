"""Small pictures and labels for the data tests."""

import json

import numpy as np
from PIL import ExifTags, Image

HEIGHT, WIDTH = 48, 64


def photo(seed=0, size=(WIDTH, HEIGHT)):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def blocks(left=255, right=255, dtype=np.uint8):
    """Two objects, of 16 x 16 = 256 and 24 x 16 = 384 pixels."""
    labels = np.zeros((HEIGHT, WIDTH, *np.shape(left)), dtype)
    labels[8:24, 8:24], labels[16:40, 40:56] = left, right
    return labels


def save(path, picture, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(path, **options)
    return path


def paletted(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette([channel for colour in colours for channel in colour])
    return image


def source(root, names="a", seed=0, photos="Imgs", **folders):
    """A photo for each name, with the same label in each of the folders."""
    for number, name in enumerate(names):
        save(root / photos / f"{name}.jpg", photo(seed + number))
        for folder, label in folders.items():
            save(root / folder / f"{name}.png", label)
    return root


def square(x, y, side):
    return [[x, y, x + side, y, x + side, y + side, x, y + side]]


def coco():
    """Another tool's file: one class, polygons, ids from 0, and an image with nothing in it."""
    return {
        "images": [
            {"id": 0, "file_name": "a.jpg", "height": HEIGHT, "width": WIDTH},
            {"id": 7, "file_name": "b.jpg", "height": HEIGHT, "width": WIDTH},
        ],
        "annotations": [
            {"id": 0, "image_id": 0, "category_id": 1, "segmentation": square(8, 8, 16)},
            {"id": 1, "image_id": 0, "category_id": 1, "segmentation": square(40, 20, 10)},
        ],
        "categories": [{"id": 1, "name": "foreground"}],
    }


def write_coco(root, content, photos="images", name="annotations.json"):
    source(root, "ab", photos=photos)
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(json.dumps(content))
    return root / name


def contents(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}
