"""Closer looks: parts of the photos are cut out, seen in one batch, and blended into the maps.

The first round mends large objects and looks at faint spots. The next give each small region a
close-up. Regions are found on the device, and only their boxes come to the host.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from .batching import to_device
from .inputs import resize_pixels
from .regions import find_regions
from .roi_heads.views import Features, Views

# Views (V, 3, S, S) to their maps (V, C, S, S), logits first, and their pyramid if it is asked for.
Network = Callable[[Tensor, bool], tuple[Tensor, Features | None]]
_PIXELS = 128 * 256**2  # of the views in one pass
_LONGEST_MAP = 6000


class Window(NamedTuple):
    """A part of one photo's maps."""

    image: int
    x0: int
    y0: int
    x1: int
    y1: int


class Zoom:
    """Sizes and points are in x, y order. MODEL.ZOOM describes the settings."""

    def __init__(self, cfg: CfgNode) -> None:
        self.keys = cfg.MODEL.ZOOM.clone()
        self.size, self.close_up_size = cfg.INPUT.SIZE_TEST, cfg.INPUT.CLOSE_UP_SIZE
        self.limit = cfg.TEST.DETECTIONS_PER_IMAGE

    def map_size(self, photo: Sequence[int], view: Sequence[int]) -> tuple[int, int]:
        """The maps' height and width, for a photo and its first view."""
        scale = min(_LONGEST_MAP / max(photo), 1) if self.keys.TILES else 0
        height, width = (max(2 * v, round(scale * p)) for p, v in zip(photo, view, strict=True))
        return height, width

    def __call__(
        self, network: Network, photos: Sequence[Tensor], maps: Tensor, detect: bool
    ) -> Views | None:
        """Mend the `maps` (N, C, H, W) of photos (3, H_i, W_i) in place. Returns the close-ups."""
        keys, canvas = self.keys, _Canvas(network, photos, maps, self.keys.FADE)
        tiles = [*self._tiles(canvas)] if keys.TILES else []
        canvas.look(tiles, self.size, weight=None)
        frames = canvas.photo_sizes.max(1)
        tiled = np.bincount([tile.image for tile in tiles], minlength=len(photos))
        frames = np.where(tiled, np.minimum(frames, keys.TILE_SIZE), frames)

        def square(image: int, centre: np.ndarray, side: float) -> Window:
            return canvas.window(
                image, centre, np.full(2, max(side, keys.MIN_SIZE * frames[image]))
            )

        apart = keys.SPOT_SIZE * keys.SPOT_SPACING * frames[0] / canvas.photo_sizes[0].max()
        peaks = self._faint_peaks(maps[:, 0], apart, keys.SPOTS * (1 + int(tiled[0])))
        second, spots = [], []
        for image, (boxes, mass, large, points) in enumerate(self._regions(canvas, peaks)):
            if large.any() and keys.LARGE_WEIGHT:
                boxes = boxes[large | (mass > 0)]
                low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
                second.append(
                    canvas.window(image, (low + high) / 2, keys.LARGE_MARGIN * (high - low))
                )
            if tiled[image] or not large.any():
                spots += [square(image, point, keys.SPOT_SIZE * frames[image]) for point in points]
        canvas.look(second, self.size, keys.LARGE_WEIGHT, mirrored=True)
        canvas.look(spots, self.close_up_size, keys.WEIGHT)

        windows: list[Window] = []
        features, aimed = list[Features](), [np.zeros((0, 2)) for _ in photos]
        for _ in range(keys.ROUNDS):  # in a crowd, one animal's close-up shows the next
            new = []
            for image, (boxes, _, large, _) in enumerate(self._regions(canvas, peaks[:0])):
                centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
                # The second look has seen what lies in a large region's box.
                near = abs(centres[:, None] - centres[large]) <= keys.LARGE_REACH / 2 * sizes[large]
                done = abs(centres[:, None] - aimed[image]) <= sizes[:, None] / 2
                rows = np.flatnonzero(np.hstack([near, done]).prod(2).sum(1) == 0)
                rows = rows[: self.limit - len(aimed[image])]
                aimed[image] = np.vstack([aimed[image], centres[rows]])
                new += [square(image, centres[r], keys.MARGIN * sizes[r].max()) for r in rows]
            if not new:
                break
            features += canvas.look(
                new, self.close_up_size, keys.WEIGHT, detect=detect and keys.DETECT
            )
            windows += new
        if not features:
            return None
        corners = [[*window[1:], *canvas.inner(window)] for window in windows]
        outer, inner = to_device(corners, maps).float().split(4, 1)
        seen_in = to_device([window.image for window in windows], maps)
        return Views(
            features, seen_in, outer, inner, 0 * outer[:, :2] + self.close_up_size, len(photos)
        )

    def _regions(self, canvas: "_Canvas", peaks: Tensor) -> Iterator[tuple[np.ndarray, ...]]:
        """For each photo, in its own pixels: its likely regions, surest first, and its `peaks`.

        Yields boxes (R, 4), their sums of positive logits (R,), which are large (R,), and points.
        """
        logits = canvas.maps[:, 0]
        image, boxes, mass = find_regions(logits > self.keys.LIKELY_LOGIT).table(logits.relu())
        table = torch.cat([image[:, None], boxes, mass[:, None]], 1)
        regions, points = np.split(
            torch.cat([table, F.pad(peaks, (0, 3))]).numpy(force=True), [len(table)]
        )
        regions = regions[regions[:, 3] > regions[:, 1]]
        regions = regions[np.argsort(-regions[:, 5], kind="stable")]
        for row, scale in enumerate(canvas.scales):
            own = regions[regions[:, 0] == row]
            found = own[:, 1:5] * np.tile(scale, 2)
            longest = (found[:, 2:] - found[:, :2]).max(1)
            large = longest >= self.keys.LARGE_SIZE * canvas.photo_sizes[row].max()
            yield found, own[:, 5], large, points[points[:, 0] == row, 1:3] * scale

    def _faint_peaks(self, logits: Tensor, apart: float, count: int) -> Tensor:
        """(N * count, 3): the photo, x and y of the best peaks that are faint but not likely.

        Each is the highest within a share `apart` of the frame. A row with no peak has photo -1.
        """
        step = max(int(apart * max(logits.shape[1:]) / 8), 1)
        coarse = F.max_pool2d(logits[:, None], step, ceil_mode=True)
        highest = F.max_pool2d(F.max_pool2d(coarse, (17, 1), 1, (8, 0)), (1, 17), 1, (0, 8))
        faint = (coarse == highest) & (coarse <= self.keys.LIKELY_LOGIT)
        levels = torch.where(faint, coarse, -torch.inf).flatten(1)
        levels, cell = levels.topk(min(count, levels.shape[1]))
        image = torch.arange(len(logits), device=logits.device)[:, None]
        image = torch.where(levels > self.keys.FAINT_LOGIT, image, -1)
        x, y = (cell % coarse.shape[3] + 0.5) * step, (cell // coarse.shape[3] + 0.5) * step
        return torch.stack([image, x, y], 2).flatten(0, 1)

    def _tiles(self, canvas: "_Canvas") -> Iterator[Window]:
        """Overlapping tiles, and for a very large photo larger ones too, so no size is missed."""
        for image, whole in enumerate(canvas.photo_sizes):
            side = self.keys.TILE_SIZE
            while side < 0.8 * whole.max():
                size = np.minimum(side, whole)
                counts = np.ceil((whole - size) / (side * (1 - self.keys.TILE_OVERLAP))).astype(int)
                xs, ys = map(np.linspace, size / 2, whole - size / 2, counts + 1)
                yield from (canvas.window(image, np.array([x, y]), size) for y in ys for x in xs)
                side *= 4


class _Canvas:
    """What the views so far say of the whole photos."""

    def __init__(
        self, network: Network, photos: Sequence[Tensor], maps: Tensor, fade: float
    ) -> None:
        self.network, self.photos, self.maps, self.fade = network, photos, maps, fade
        self.size = np.array(maps.shape[:1:-1])
        self.photo_sizes = np.array([photo.shape[:0:-1] for photo in photos])
        self.scales = self.photo_sizes / self.size  # a photo's pixels to one of its maps

    def window(self, image: int, centre: np.ndarray, size: np.ndarray) -> Window:
        """From the photo's pixels, moved and cut to lie inside it."""
        size = np.clip(np.rint(size / self.scales[image]), 1, self.size)
        low = np.clip(np.rint(centre / self.scales[image] - size / 2), 0, self.size - size)
        return Window(image, *map(int, (*low, *(low + size))))

    def inner(self, window: Window) -> list[float]:
        """Its box, less the rim that fades at each edge which is not the photo's own."""
        low, high = np.array(window[1:3]), np.array(window[3:])
        rim = self.fade * (high - low)
        return [*(low + rim * (low > 0)), *(high - rim * (high < self.size))]

    def look(
        self,
        windows: Sequence[Window],
        side: int,
        weight: float | None,
        mirrored: bool = False,
        detect: bool = False,
    ) -> list[Features]:
        """See each window as a square, and blend it in by `weight`.

        Without one, a view can add an object but takes none away: a tile sees too little for that.
        """
        pyramids, count = [], max(_PIXELS // side**2, 1)
        for start in range(0, len(windows), count):
            some = windows[start : start + count]
            views = torch.stack([self._cut(window, side) for window in some])
            maps, features = self.network(views.flip(3) if mirrored else views, detect)
            pyramids += [features] if features else []
            for window, seen in zip(some, maps.flip(3) if mirrored else maps, strict=True):
                known = self.maps[window.image, :, window.y0 : window.y1, window.x0 : window.x1]
                seen = F.interpolate(seen[None], known.shape[1:], mode="bilinear")[0]
                inside = self._inside(window)
                better = (
                    (seen[0] > known[0]) & (inside > 0.5) if weight is None else weight * inside
                )
                known.lerp_(seen, better.float())
        return pyramids

    def _cut(self, window: Window, side: int) -> Tensor:
        scale = self.scales[window.image]
        x0, y0 = (window[1:3] * scale).astype(int)
        x1, y1 = np.maximum(np.rint(window[3:] * scale).astype(int), (x0 + 1, y0 + 1))
        return resize_pixels(self.photos[window.image][:, y0:y1, x0:x1], (side, side))

    def _inside(self, window: Window) -> Tensor:
        """(h, w): 1 in the window's `inner` box, and fading to 0 at its edges."""
        ramps = []
        for start, stop, whole in zip(window[1:3], window[3:], self.size, strict=True):
            at = np.arange(start, stop) + 0.5
            edge = np.minimum(at - (start or -np.inf), (stop if stop < whole else np.inf) - at)
            ramp = np.minimum(edge / (self.fade * (stop - start)), 1)
            ramps.append(to_device(ramp.astype(np.float32), self.maps))
        return torch.outer(ramps[1], ramps[0])
