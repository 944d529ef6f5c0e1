"""Look, then look closer: the road from a photo to the network's output, for every caller.

A model with INPUT.CLOSE_UP_SIZE sees the whole photo once, at its own shape. If that shows nothing,
it is done. What is large then gets a second look, and faint spots and small regions get close-ups.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from scipy.special import expit

from ..data.edits import window_at
from ..data.mapper import fit_photo, own_shape
from ..structures.prediction import MAPS
from . import CamRankRCNN
from .instances import Region, divide_mask, doubt, faint_spots, regions_of
from .meta_arch import Encoded
from .postprocessing import Output
from .roi_heads.roi_heads import set_ranks

Window = tuple[slice, slice]  # rows and columns of the canvas

ENOUGH_PIXELS = 1400  # on a photo's shorter side: no close-up gains from more
_CANVAS, _THOROUGH_CANVAS = 1536, 6000  # the most that the longer side of the maps has
_FAINT, _LIKELY = -3.5, -1.0  # logits that earn a spot, and a region, a closer look
_SPOT, _NARROWEST = 0.28, 0.1  # of the frame: a look at a faint spot, and the least of any
_MARGIN, _AROUND = 1.3, 2.0  # a second look's and a close-up's size, against its object's
_SMALL = 1 / 3  # of the frame's longer side
_FAINT_LOOKS, _MOST_LOOKS = 2, 8  # close-ups of faint spots, and of likely regions
_CLOSE_WEIGHT, _SECOND_WEIGHT = 0.65, 0.6  # of a later look's logits
_TILE, _OVERLAP = 640, 96  # pixels of the photo, in which an animal of 30 is large enough


@torch.inference_mode()
def look(
    model: CamRankRCNN, photo: np.ndarray, wanted: Collection[str], thorough: bool = False
) -> Output:
    """The `wanted` outputs for an (H, W, 3) uint8 photo, at a size of their own, and "doubt"."""
    if model.timer and is_mirrored(photo):
        return _mirror(look(model, cv2.flip(photo, 1), wanted, thorough))
    if not model.close_up_size or set(wanted) == {"fixation"}:
        output = model.infer(_first_view(model, photo), wanted)[0]
        if "mask" in output and "instances" in output:
            output["doubt"] = doubt(output, model.score_threshold)
        return output
    canvas = _search(model, photo, "uncertainty" in wanted, thorough)
    output = _output(canvas, wanted)
    model.set_times(output, canvas.first)
    return output


@torch.inference_mode()
def find(model: CamRankRCNN, photo: np.ndarray, thorough: bool) -> tuple[Encoded, Output]:
    """The first look at a photo that is not `is_mirrored`, and the instances that `look` gives."""
    if not model.close_up_size:
        seen = model.encode(_first_view(model, photo), fixation=True, mask=True)
        return seen, {"instances": model.detect(seen)[0]}
    canvas = _search(model, photo, False, thorough)
    return canvas.first, _output(canvas, ["instances"])


@torch.inference_mode()
def cues_of(model: CamRankRCNN, photo: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
    """(R, C) time cues of (H, W) bool masks, from the trunk's first look alone."""
    if is_mirrored(photo):
        photo, masks = cv2.flip(photo, 1), (mask[:, ::-1] for mask in masks)
    seen = model.encode(_first_view(model, photo), fixation=False, mask=False)
    return model.time_cues(seen, masks).cues


def is_mirrored(photo: np.ndarray) -> bool:
    """A timed model sees each photo with its lighter half left, so mirroring changes nothing."""
    half = photo.shape[1] // 2
    return half > 0 and sum(cv2.sumElems(photo[:, :half])) < sum(cv2.sumElems(photo[:, -half:]))


def _mirror(output: Output) -> Output:
    output |= {name: output[name].flip(-1) for name in MAPS if name in output}
    if "owners" in output:
        output["owners"] = tuple(values.flip(-1) for values in output["owners"])
    if (found := output.get("instances")) is not None:
        boxes = found.pred_boxes.tensor
        boxes[:, [0, 2]] = found.image_size[1] - boxes[:, [2, 0]]
        if found.has("pred_masks"):
            found.pred_masks = found.pred_masks.flip(-1)
    return output


def _first_view(model: CamRankRCNN, photo: np.ndarray) -> torch.Tensor:
    size = own_shape(photo, model.size) if model.close_up_size else model.size
    return fit_photo(photo, size)[None]


def _search(model: CamRankRCNN, photo: np.ndarray, uncertain: bool, thorough: bool) -> "_Canvas":
    canvas = _Canvas(model, photo, uncertain)
    if thorough or canvas.maps[..., 0].max() > _FAINT:
        canvas.enlarge(_THOROUGH_CANVAS if thorough else _CANVAS)
        tiles = list(_tiles(canvas.shape, canvas.scale)) if thorough else []
        for tile in tiles:
            canvas.add_tile(tile)
        _look_closer(canvas, 1 + len(tiles))
    return canvas


@torch.inference_mode()
def outline(model: CamRankRCNN, photo: np.ndarray, box: Sequence[float]) -> np.ndarray:
    """(H, W) bool: the object in a box x0, y0, x1, y1, or the box's ellipse if none is seen."""
    x0, y0, x1, y1 = box
    shape, mask = np.array(photo.shape[:2]), np.zeros(photo.shape[:2], bool)
    side = 1.6 * max(x1 - x0, y1 - y0)
    rows, columns = window = window_at(np.array([y0 + y1, x0 + x1]) / 2, np.full(2, side), shape)
    across = (2 * np.arange(columns.start, columns.stop) + 1 - x0 - x1) / max(x1 - x0, 1)
    down = (2 * np.arange(rows.start, rows.stop)[:, None] + 1 - y0 - y1) / max(y1 - y0, 1)
    mask[window] = across**2 + down**2 <= 1
    if "mask" in model.output_names:
        logits = _see(model, photo[window], model.close_up_size or model.size, False)[1]
        logits = cv2.resize(logits[..., 0], (len(across), len(down)))
        boxed = (abs(across) <= 1) & (abs(down) <= 1)
        # A person has said that something is there, so fainter evidence will do.
        seen = boxed & (logits > np.clip(logits.max(where=boxed, initial=-99) - 3, -5, 0))
        if seen.sum() > 0.1 * boxed.sum():
            mask[window] = seen
    return mask


def _see(
    model: CamRankRCNN, view: np.ndarray, size: int | tuple[int, int], uncertain: bool
) -> tuple[Encoded, np.ndarray]:
    """One pass: (h, w, 2) holds the mask's logits and, if asked for, its uncertainty."""
    seen = model.encode(fit_photo(view, size)[None], fixation=True, mask=True)
    logits = seen.dense.masks[-1]
    second = model.uncertainty(seen) if uncertain else torch.zeros_like(logits)
    return seen, torch.stack([logits[0, 0], second[0, 0]], 2).cpu().numpy()


class _Canvas:
    """What the looks so far say of the whole photo."""

    def __init__(self, model: CamRankRCNN, photo: np.ndarray, uncertain: bool) -> None:
        self.model, self.photo = model, photo
        self.uncertain = uncertain and model.unet is not None
        self.first, self.maps = _see(model, photo, own_shape(photo, model.size), self.uncertain)

    @property
    def shape(self) -> np.ndarray:
        return np.array(self.maps.shape[:2])

    @property
    def scale(self) -> np.ndarray:
        """The photo's pixels to one of the canvas, down and across."""
        return self.photo.shape[:2] / self.shape

    def enlarge(self, longest: int) -> None:
        shape = np.multiply(self.photo.shape[:2], min(longest / max(self.photo.shape[:2]), 1))
        height, width = np.maximum(np.rint(shape), self.shape).astype(int).tolist()
        self.maps = cv2.resize(self.maps, (width, height))

    def view(self, window: Window, size: int, mirrored: bool = False) -> np.ndarray:
        """A look at that part of the photo, as a square like those of training, at its own size."""
        rows, columns = (
            slice(
                int(part.start * scale), max(round(part.stop * scale), int(part.start * scale) + 1)
            )
            for part, scale in zip(window, self.scale, strict=True)
        )
        step = -1 if mirrored else 1
        maps = _see(self.model, self.photo[rows, columns][:, ::step], size, self.uncertain)[1]
        size_here = self.maps[window].shape[1::-1]
        return cv2.resize(np.ascontiguousarray(maps[:, ::step]), size_here)

    def blend(self, window: Window, maps: np.ndarray, weight: float) -> None:
        self.maps[window] += weight * self._inside(window)[..., None] * (maps - self.maps[window])

    def add_tile(self, window: Window) -> None:
        """A tile can add an object, but sees too little of a large one to take it away."""
        maps, known = self.view(window, self.model.size), self.maps[window]
        better = (maps[..., 0] > known[..., 0]) & (self._inside(window) > 0.5)
        known[better] = maps[better]

    def _inside(self, window: Window) -> np.ndarray:
        """(h, w): 1, but fading out at each edge of the window that is not the photo's own."""
        ramps = []
        for part, whole in zip(window, self.shape, strict=True):
            at, rim = np.arange(part.start, part.stop) + 0.5, 0.06 * (part.stop - part.start)
            start, stop = part.start or -np.inf, part.stop if part.stop < whole else np.inf
            ramps.append(np.minimum(np.minimum(at - start, stop - at) / rim, 1).astype(np.float32))
        return np.outer(*ramps)


def _tiles(shape: np.ndarray, scale: np.ndarray) -> Iterator[Window]:
    """Overlapping tiles, and for a very large photo larger ones too, so that no size is missed."""
    side = _TILE / scale
    while (side < 0.8 * shape).any():
        size = np.minimum(side, shape)
        counts = np.ceil((shape - size) / (side * (1 - _OVERLAP / _TILE))).astype(int) + 1
        ys, xs = map(np.linspace, size / 2, shape - size / 2, counts)
        yield from (window_at(np.array([y, x]), size, shape) for y in ys for x in xs)
        side = 4 * side


def _look_closer(canvas: _Canvas, views: int) -> None:
    model, shape, logits = canvas.model, canvas.shape, canvas.maps[..., 0]
    frame = min(shape.max(), _TILE) if views > 1 else shape.max()

    def likely() -> tuple[list[Region], list[Region]]:
        regions = regions_of(logits, _LIKELY)
        large = [r for r in regions if r.size.max() >= _SMALL * shape.max()]
        return large, [r for r in regions if r not in large]

    def close_up(centre: np.ndarray, side: float) -> None:
        window = window_at(centre, np.full(2, max(side, _NARROWEST * frame)), shape)
        canvas.blend(window, canvas.view(window, model.close_up_size), _CLOSE_WEIGHT)

    large, small = likely()
    if large:
        both = Region.around(large + [r for r in small if r.peak > 0])
        window = window_at(both.centre, _MARGIN * both.size, shape)
        canvas.blend(window, canvas.view(window, model.size, mirrored=True), _SECOND_WEIGHT)
        large, small = likely()
    if not large or views > 1:
        spots = faint_spots(logits, _FAINT, _LIKELY, 0.35 * _SPOT * frame)
        for spot in spots[: _FAINT_LOOKS * views]:
            close_up(spot, _SPOT * frame)
        if spots:
            small = likely()[1]
    apart = [r for r in small if not any(one.holds(r.centre, 0.1) for one in large)]
    for region in apart[: _MOST_LOOKS * views]:
        close_up(region.centre, _AROUND * region.size.max())


def _output(canvas: _Canvas, wanted: Collection[str]) -> Output:
    model, logits = canvas.model, canvas.maps[..., 0]
    mask = expit(model.sharpness * logits)
    output: Output = {"mask": torch.from_numpy(mask)}
    if canvas.uncertain:
        output["uncertainty"] = torch.from_numpy(canvas.maps[..., 1])
    if (fixation := canvas.first.dense.fixation) is not None:
        output["fixation"] = fixation[0, 0].sigmoid()
    if "instances" in wanted:
        # The detector only says which pieces of the mask belong together, so it can wait for one.
        seeds = model.detect(canvas.first)[0] if logits.max() > 0 else None
        owners, boxes, scores = divide_mask(logits, seeds)
        found = Instances(
            mask.shape, pred_boxes=Boxes(torch.tensor(boxes)), scores=torch.tensor(scores)
        )
        probs = torch.zeros(len(found), len(model.rank_names))
        if probs.numel():
            first_shape = canvas.first.image.shape[-2:]
            seen = found.pred_boxes.clone()
            seen.scale(first_shape[1] / mask.shape[1], first_shape[0] / mask.shape[0])
            probs = model.rank_boxes(canvas.first, [seen.tensor]).cpu()
        output["instances"] = set_ranks(found, probs)
        output["owners"] = (torch.from_numpy(owners), output["mask"])
        output["doubt"] = doubt(output, model.score_threshold)
    return {k: v for k, v in output.items() if k in wanted or k in ("owners", "doubt")}
