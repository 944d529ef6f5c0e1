"""Augmentations, which draw from numpy's global generator as Detectron2's do."""

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import transforms as T
from PIL import Image, ImageEnhance

_STRETCH = 1.15  # the most that a view at its own shape is stretched


class RandomWindow(T.Augmentation):
    """Keeps at least `scale` of each side, less up to `border` pixels, at a random place."""

    def __init__(self, scale: float, border: int) -> None:
        self.scale = scale
        self.border = border

    def get_transform(self, image: np.ndarray) -> T.Transform:
        full = np.array(image.shape[:2])
        kept = full * np.random.uniform(self.scale, 1, 2) - np.random.randint(
            self.border + 1, size=2
        )
        height, width = np.maximum(np.ceil(kept), (full + 3) // 4).astype(int).tolist()
        top, left = np.random.randint(full - (height, width) + 1).tolist()
        return T.CropTransform(left, top, width, height)


def geometry(cfg: CfgNode) -> list[T.Augmentation]:
    """What moves the image and its labels together, before they are resized."""
    keys = cfg.INPUT
    steps: list[T.Augmentation] = [RandomWindow(keys.CROP_SCALE, keys.CROP_BORDER)]
    if keys.RANDOM_FLIP != "none":
        vertical = keys.RANDOM_FLIP == "vertical"
        steps.append(T.RandomFlip(horizontal=not vertical, vertical=vertical))
    if keys.ROTATION_PROB:
        turn = T.RandomRotation([-keys.ROTATION, keys.ROTATION], expand=False)
        steps.append(T.RandomApply(turn, keys.ROTATION_PROB))
    return steps


def crop_to_shape(
    image: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> T.Transform:
    """The largest window, at a random place, that resizing to `shape` hardly stretches."""
    full = np.array(image.shape[:2])
    kept = np.minimum(full, np.ceil(_STRETCH * (full / shape).min() * np.array(shape))).astype(int)
    top, left = rng.integers(full - kept + 1).tolist()
    return T.CropTransform(left, top, *kept[::-1].tolist())


def jitter_colour(photo: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Scale the brightness, contrast and saturation of (H, W, 3) uint8 by three factors."""
    image = Image.fromarray(photo)
    kinds = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    for kind, factor in zip(kinds, factors, strict=True):
        image = kind(image).enhance(factor) if factor != 1 else image
    return np.asarray(image)


def salt_and_pepper(mask: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    noisy = mask.copy()
    count = int(share * mask.size)
    noisy.flat[rng.integers(mask.size, size=count)] = 255 * rng.integers(2, size=count)
    return noisy
