"""What draws the eye to a box: the fixation that falls in it, its size, place and contrast."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import roi_align

COUNT = 22
_STRIDE = 4  # of the maps that cues are read from
_BINS, _RIM = 12, 2  # the box is the middle 8 x 8 of a 12 x 12 window
_INNER = _BINS - 2 * _RIM


@torch.no_grad()
def gaze_cues(
    image: Tensor, fixation: Tensor | None, mask: Tensor | None, stage: Tensor, rois: Tensor
) -> Tensor:
    """(R, COUNT + C): cues of order 1, and then the object's mean feature as a unit vector.

    Args:
        image: (N, 3, H, W), normalised.
        fixation, mask: (N, 1, H, W) probabilities, if the model has them.
        stage: (N, C, h, w), the trunk's last.
        rois: (R, 5) as image index, x0, y0, x1, y1.
    """
    red, green, blue = F.avg_pool2d(image, _STRIDE).split(1, 1)
    # Opponent channels, so that a change of hue counts about as much as one of lightness.
    colour = torch.cat([(red + green + blue) / 3, red - green, (red + green) / 2 - blue], 1)
    gaze, mask = (
        torch.zeros_like(red) if m is None else F.avg_pool2d(m, _STRIDE) for m in (fixation, mask)
    )
    # Powers of the map stress its peaks, where the first looks land.
    relative = gaze / (gaze.amax((2, 3), keepdim=True) + 1e-6)
    maps = torch.cat(
        [gaze, relative, relative**2, relative**4, mask, torch.ones_like(red), colour], 1
    )

    row, low, high = rois[:, :1], rois[:, 1:3], rois[:, 3:]
    size, side = (high - low).clamp(min=1), int(image.shape[-1])
    rim = size * _RIM / _INNER
    windows = torch.cat([row, low - rim, high + rim], 1)
    pooled = roi_align(maps.contiguous(), windows, _BINS, 1 / _STRIDE, 3, True)
    gaze, powers, mask, on_image, colour = pooled.split([1, 3, 1, 1, 3], 1)
    axis = (torch.arange(_BINS, device=rois.device) + 0.5 - _BINS / 2) / (_INNER / 2)
    box = torch.outer((axis.abs() < 1).float(), (axis.abs() < 1).float())
    ellipse = (1.2 - axis[:, None] ** 2 - axis**2).clamp(0, 1) * box

    # Features more like the box's middle than its rim outline the object.
    features = F.normalize(stage.float(), dim=1)
    features = roi_align(features, windows, _BINS, int(stage.shape[-1]) / side, 1, True)
    middle, around = (F.normalize(_sum(features * w), dim=1) for w in (ellipse**2, 1 - box))
    likeness = (features * (middle - around)[:, :, None, None]).sum(1, keepdim=True)
    outline = (10 * likeness).sigmoid() * box

    area = size[:, :1] * size[:, 1:] / side**2
    cell, means = area / _INNER**2, maps[:, :4].mean((2, 3))[row[:, 0].long()] + 1e-6
    masses = torch.cat([_sum(gaze * w) for w in (box, ellipse, 1.0)], 1) * cell / means[:, :1]
    peaks = _sum(torch.cat([powers[:, :1] * outline, powers[:, 1:] * box], 1)) * cell / means[:, 1:]
    level = _sum(gaze * ellipse) / ellipse.sum()

    # Where the mask network sees nothing, the box's ellipse stands in for the object.
    mean_in, spread_in = _moments(colour, mask * box + 0.05 * ellipse)
    mean_out, spread_out = _moments(colour, (on_image - mask).clamp(min=0) * (1.05 - ellipse))
    difference = (mean_in - mean_out).norm(dim=1, keepdim=True)
    cues = [
        torch.log(masses + 1e-3) / 2 + 1.5,
        4 * masses[:, 1:2].sqrt() - 1,
        4 * (gaze * box).amax((2, 3)) - 2,
        4 * level - 1,
        torch.log(level + 0.01) + 2,
        torch.log(area) / 2 + 2,
        torch.log(size[:, :1] / size[:, 1:]).abs(),
        3 * ((low + high) / side - 1).norm(dim=1, keepdim=True) - 1.5,
        torch.log(means[:, :1] + 0.01) + 2.5,
        torch.log(difference + 0.05) + 1,
        torch.log(difference / ((spread_in + spread_out) / 2 + 0.1) + 0.05) + 1,
        torch.log((spread_in + 0.05) / (spread_out + 0.05)),
        torch.log(peaks + 1e-3) / 2 + 1.5,
        4 * peaks.sqrt() - 1,
        4 * (powers[:, :1] * box).amax((2, 3)) - 2,
        torch.log(_sum(outline) * cell + 1e-5) / 2 + 2,
    ]
    return torch.cat([*cues, middle], 1)


def _sum(values: Tensor) -> Tensor:
    return values.sum((2, 3))


def _moments(colour: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Mean (R, 3) and spread (R, 1) of colour (R, 3, B, B) under weights (R, 1, B, B)."""
    weight = weight / (weight.sum((2, 3), keepdim=True) + 1e-6)
    mean = _sum(colour * weight)
    return mean, _sum((colour - mean[:, :, None, None]) ** 2 * weight).sum(1, keepdim=True).sqrt()
