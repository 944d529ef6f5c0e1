"""A small dataset with every kind of label, and a model's imperfect outputs for it."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset, save_dataset
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, ModelInfo, Prediction, to_bytes

RANKS = ("hardest", "median", "easiest")
ABOUT = ModelInfo("test", RANKS, {}, 0.5)
SHAPE = (64, 96)


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def heat(points):
    counts = np.zeros(SHAPE, np.float32)
    np.add.at(counts, tuple(np.array(points, int).T[::-1]), 1)
    blurred = gaussian_filter(counts, 5)
    return blurred / blurred.max()


def make_dataset(root, images=9):
    """Image n holds n % 3 objects."""
    samples = []
    for n in range(images):
        random = np.random.default_rng(n)
        annotations = []
        for left in (5, 50)[: n % 3]:
            mask = np.zeros(SHAPE, bool)
            mask[10 : random.integers(30, 60), left : left + random.integers(20, 40)] = True
            annotations.append(Annotation(rle.encode(mask), int(random.integers(1, 4))))
        points = tuple(map(tuple, (random.random((12, 2)) * SHAPE[::-1]).tolist()))
        photo = save(root / f"images/{n}.png", np.zeros((*SHAPE, 3), np.uint8))
        fixation = save(root / f"fixation/{n}.png", to_bytes(heat(points)))
        samples.append(
            Sample(n + 1, str(n), photo, *SHAPE, tuple(annotations), None, fixation, points)
        )
    save_dataset(Dataset(root, tuple(samples), RANKS))
    return load_dataset(root)


def predict(sample):
    random = np.random.default_rng(100 + sample.id)
    found = [
        Instance(
            rle.encode(np.roll(rle.decode(annotation.segmentation), random.integers(5), 1)),
            (0, 0, 1, 1),
            float(random.uniform(0.4, 1)),
            tuple(random.dirichlet([1, 1, 1]).tolist()),
        )
        for annotation in sample.annotations
    ]
    found.sort(key=lambda instance: -instance.score)
    noise = random.random((2, *SHAPE), np.float32)
    return Prediction(
        *SHAPE,
        mask=0.4 * sample.mask().astype(np.float32) + 0.6 * noise[0],
        fixation=heat(sample.fixation_points[:6]),
        uncertainty=noise[1],
        instances=tuple(instance for instance in found if instance.score >= 0.5),
        candidates=tuple(instance for instance in found if instance.score < 0.5),
        rank_names=RANKS,
    )
