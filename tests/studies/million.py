"""Writes a generated study of a million fixations: million.py FOLDER [FORMAT...]

2,280 images of 800x600 (as many as CAM-FR has), three instances in each, 20 observers.
FOLDER/source has the images; FOLDER/<format> has the gaze.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from support import vendors

IMAGES, OBSERVERS, LOOKS, SIZE = 2280, 20, 22, (800, 600)


def main(root, formats):
    labels = np.zeros(SIZE[::-1], np.uint8)
    labels[50:250, 50:300], labels[300:500, 100:250], labels[200:300, 500:640] = 1, 2, 3
    for folder, suffix in (("Imgs", "jpg"), ("Instance", "png")):
        (root / "source" / folder).mkdir(parents=True)
        first = root / "source" / folder / f"0.{suffix}"
        Image.fromarray(labels).save(first)
        for image in range(1, IMAGES):
            first.with_stem(str(image)).write_bytes(first.read_bytes())
    rng = np.random.default_rng(0)
    fixations = []
    for observer in range(OBSERVERS):
        for image in range(IMAGES):
            x, y = (rng.integers(0, 10 * side, LOOKS) / 10 for side in SIZE)
            duration = rng.integers(100, 400, LOOKS)
            columns = (column.tolist() for column in (x, y, duration.cumsum() - duration, duration))
            fixations += [(f"p{observer}", f"{image}.jpg", *c) for c in zip(*columns, strict=True)]
    for writer in (vendors.plain, *vendors.VENDORS):
        if formats and writer.__name__ not in formats:
            continue
        (folder := root / writer.__name__).mkdir()
        print(folder, *writer(folder, fixations, SIZE))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
