"""Generated scenes whose search times follow a known rule."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from camrank_d2.io.dataset import Annotation, Dataset, Sample, save_dataset
from camrank_d2.structures import rle

STORED = Path(__file__).parents[1] / "stored" / "0.1.0" / "model.safetensors"
SHAPE = (192, 288)


def ground(seed=0, shape=SHAPE):
    """Mottled olive, lighter on the left if the seed is even."""
    noise = np.random.default_rng(seed).normal(size=(*shape, 1)).astype(np.float32)
    mottle = cv2.GaussianBlur(noise, (0, 0), 1.5)[..., None] * 60
    slope = np.linspace(3, -3, shape[1])[:, None] * (-1) ** seed
    return np.clip(mottle + slope + (110, 115, 80), 0, 255).astype(np.uint8)


def disc(x=100, y=90, radius=20, shape=SHAPE):
    rows, columns = np.indices(shape)
    return np.hypot(columns + 0.5 - x, rows + 0.5 - y) < radius


def tinted(photo, mask, red):
    return np.clip(photo + mask[..., None] * np.array([red, 0, 0]), 0, 255).astype(np.uint8)


def write_timed(root, count=6, limit_s=None):
    """Four discs in each scene. The redder one is, the sooner it is found."""
    root.mkdir()
    rng, samples = np.random.default_rng(0), []
    for number in range(count):
        photo, objects = ground(number), []
        for x, y in ((60, 50), (200, 50), (80, 140), (220, 140)):
            red, mask = rng.uniform(0, 60), disc(x, y, 14)
            photo = tinted(photo, mask, red)
            seconds = 1 + 7 * np.exp(-red / 20)
            rank = 3 - int(np.searchsorted([2, 3.5], seconds))
            objects.append(Annotation(rle.encode(mask), rank, search_time_s=seconds))
        Image.fromarray(photo).save(file := root / f"{number}.png")
        samples.append(Sample(number + 1, file.stem, file, *SHAPE, tuple(objects)))
    names = ("hardest", "median", "easiest")
    save_dataset(
        Dataset(root, tuple(samples), names, {"times": {"cuts_s": [2, 3.5], "limit_s": limit_s}})
    )
    return root
