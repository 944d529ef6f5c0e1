"""Image filters and statistics on tensors (N, C, H, W), none of which waits for the device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .batching import to_device

# From linear sRGB to XYZ, relative to the white of D65.
_XYZ = ((0.43395, 0.37622, 0.18983), (0.21267, 0.71516, 0.07217), (0.01776, 0.10948, 0.87276))
_RANGE, _STEPS = 16, 256  # of `quantile`: its largest magnitude, and its bins to a unit


def rgb_to_lab(rgb: Tensor) -> Tensor:
    """From sRGB in 0..1 to CIELAB."""
    linear = torch.where(rgb > 0.04045, (2.4 * ((rgb + 0.055) / 1.055).log()).exp(), rgb / 12.92)
    xyz = (to_device(_XYZ, rgb) @ linear.flatten(2)).unflatten(2, rgb.shape[2:])
    root = (xyz.clamp(min=1e-3).log() / 3).exp()  # several times quicker than a power
    x, y, z = torch.where(xyz > 0.008856, root, 7.787 * xyz + 16 / 116).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 1)


def halve(values: Tensor) -> Tensor:
    rows = values[..., 0::2, :] + values[..., 1::2, :]
    return (rows[..., 0::2] + rows[..., 1::2]) / 4


def blur(values: Tensor, sigma: float) -> Tensor:
    return _separable(values, _bell(sigma), _bell(sigma))


def gradients(values: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """Sobel's slopes along x and y, after a blur."""
    slope, smooth = (np.convolve(_bell(sigma), k) for k in ([-0.5, 0, 0.5], [0.25, 0.5, 0.25]))
    return _separable(values, smooth, slope), _separable(values, slope, smooth)


def variable_blur(values: Tensor, sigmas: Tensor) -> Tensor:
    """Each of the N has its own sigma (N,)."""

    def matrix(side: int) -> Tensor:
        at = torch.arange(side, device=values.device)
        steps = ((at[:, None] - at) / sigmas[:, None, None, None]).abs()
        bell = (-steps.clamp(max=4).square() / 2).exp() * (steps < 4)
        return bell / bell.sum(3, keepdim=True)

    return matrix(values.shape[2]) @ values @ matrix(values.shape[3]).mT


def quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """(N,): the weighted quantile of each row (N, P), to 1/256. A histogram spares the sorting."""
    bins = ((values + _RANGE) * _STEPS).clamp(0, 2 * _RANGE * _STEPS - 1).long()
    below = (
        weights.new_zeros(len(values), 2 * _RANGE * _STEPS).scatter_add(1, bins, weights).cumsum(1)
    )
    return ((below < share * below[:, -1:]).sum(1) + 0.5) / _STEPS - _RANGE


def _bell(sigma: float) -> np.ndarray:
    bell = np.exp(-((np.arange(-round(4 * sigma), round(4 * sigma) + 1) / sigma) ** 2) / 2)
    return bell / bell.sum()


def _separable(values: Tensor, down: np.ndarray, across: np.ndarray) -> Tensor:
    """The edges repeat."""
    planes = F.pad(values.flatten(0, 1)[None], [len(down) // 2] * 4, "replicate")
    for kernel in (down[:, None], across[None]):
        weight = to_device(kernel.astype(np.float32), values).expand(planes.shape[1], 1, -1, -1)
        planes = F.conv2d(planes, weight, groups=planes.shape[1])
    return planes.reshape(values.shape)
