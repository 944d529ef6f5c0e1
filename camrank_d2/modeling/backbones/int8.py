"""A frozen trunk's matrix products in 8-bit integers, which x86 processors do twice as fast."""

from functools import cache, cached_property
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

_BLOCK = 32
_WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which full-range weights would overflow


@cache
def _rotation() -> Tensor:
    return torch.from_numpy(hadamard(_BLOCK) / _BLOCK**0.5).float()


def _rotate(rows: Tensor) -> Tensor:
    """(..., C) to (M, C). It keeps dot products, and spreads a transformer's few huge channels."""
    return nn.functional.linear(rows.reshape(-1, _BLOCK), _rotation()).view(-1, rows.shape[-1])


def _steps(rows: Tensor, levels: int) -> Tensor:
    """(M, 1): each row of (M, C) has its own scale, so no token or image affects another."""
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return largest.clamp_(min=1e-12) / levels


class Int8Linear(nn.Linear):
    """For weights that no longer change. It keeps them in float32 too, for when it is off."""

    enabled = True

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        weight = _rotate(self.weight)
        steps = _steps(weight, _WEIGHT_LEVELS)
        packed = torch.ops.onednn.qlinear_prepack((weight / steps).round().to(torch.int8), None)
        return packed, steps[:, 0], torch.zeros(len(weight), dtype=torch.int64)

    def __getstate__(self) -> dict[str, Any]:
        # oneDNN's tensors can be neither pickled nor copied.
        return {key: value for key, value in super().__getstate__().items() if key != "_packed"}

    def forward(self, x: Tensor) -> Tensor:
        if not self.enabled or x.device.type != "cpu":
            return super().forward(x)
        rows = _rotate(x)
        steps = _steps(rows, 127)
        levels = rows.div_(steps).add_(128.5).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        y = y.mul_(steps) if self.bias is None else torch.addcmul(self.bias, y, steps, out=y)
        return y.view(*x.shape[:-1], -1)


def use_int8(module: nn.Module) -> None:
    """In place, and sharing the weights. Call it again after they change."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear) and layer.in_features % _BLOCK == 0:
            fast = Int8Linear(layer.in_features, layer.out_features, device="meta")
            fast.weight, fast.bias = layer.weight, layer.bias
            module.set_submodule(name, fast.eval())
