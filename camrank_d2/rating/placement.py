"""Scenes for comparing cut-outs: each one at the same seeded places and angles on a ground."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..datasets.cutouts import place, read_cutout
from ..errors import CamrankError
from ..media.images import image_size, read_photo
from ..visualization.drawing import shrink

SIZE = 0.05  # that of the butterflies whose times the shipped models learnt
_LONGEST = 1200  # of a ground or a cut-out; the model sees less
_PER_SCENE, _APART = 5, 0.2  # copies share a pass of the trunk; of the ground's longer side


class Design(NamedTuple):
    name: str
    cutout: np.ndarray
    width: int  # in its own file

    @classmethod
    def read(cls, name: str, path: Path) -> "Design":
        whole = read_cutout(path)
        picture = Image.fromarray(whole)
        picture.thumbnail((_LONGEST, _LONGEST))
        return cls(name, np.asarray(picture), whole.shape[1])


class Sizing(NamedTuple):
    size: float = SIZE  # every target has the area of a square this share of the ground's width
    scale: float | None = None  # or else a pixel of a cut-out is this many of the ground's

    def widths(self, designs: list[Design], ground: Path) -> np.ndarray:
        """(T,) as shares of the ground's width. A target that cannot be shown is refused."""
        height, width = image_size(ground)
        shares = []
        for name, cutout, own_width in designs:
            share = self.size * cutout.shape[1] / np.sqrt(cutout[..., 3].sum() / 255)
            share = share if self.scale is None else self.scale * own_width / width
            across = share * width * np.hypot(*cutout.shape[:2]) / cutout.shape[1]
            fraction = across / min(height, width)
            if not (fraction <= 0.9 and across >= max(4, max(height, width) / 200)):
                raise CamrankError(
                    f"{name} would be {across:.0f} pixels across on {ground} ({width}x{height}), "
                    f"which is too {'large' if fraction > 0.9 else 'small'}; "
                    f"change {'--size' if self.scale is None else '--scale'}"
                )
            shares.append(share)
        return np.array(shares)


class Layout:
    """One ground's places. They are far enough from its edge for every design."""

    def __init__(
        self, ground: Path, designs: list[Design], sizing: Sizing, places: int, seed: list[int]
    ) -> None:
        self.ground, self.designs = shrink(read_photo(ground, _LONGEST), _LONGEST), designs
        frame = np.array(self.ground.shape[1::-1])
        self.widths = sizing.widths(designs, ground) * frame[0]
        diagonals = [np.hypot(*d.cutout.shape[:2]) / d.cutout.shape[1] for d in designs]
        across = (self.widths * diagonals).max()
        drawn = np.random.default_rng(seed).random((places, 3))
        self.centres, self.angles = across / 2 + drawn[:, :2] * (frame - across), 360 * drawn[:, 2]
        self.groups: list[list[int]] = []
        apart = max(1.8 * across, _APART * frame.max())
        for index, centre in enumerate(self.centres):
            for group in self.groups:
                gaps = np.linalg.norm(self.centres[group] - centre, axis=1)
                if len(group) < _PER_SCENE and gaps.min() > apart:
                    group.append(index)
                    break
            else:
                self.groups.append([index])

    def scenes(self, design: int) -> Iterator[tuple[list[int], np.ndarray, list[np.ndarray]]]:
        """Some places, the ground with a copy of the design at each, and the copies' masks."""
        cutout, width = self.designs[design].cutout, self.widths[design]
        for group in self.groups:
            scene, masks = self.ground, []
            for index in group:
                scene, mask = place(scene, cutout, self.centres[index], width, self.angles[index])
                masks.append(mask)
            yield group, scene, masks
