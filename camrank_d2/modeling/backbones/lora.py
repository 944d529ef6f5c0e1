"""Low-rank updates (LoRA, Hu et al. 2022) of a frozen trunk's linear layers.

They are kept apart from the trunk, so that a model file holds only the difference.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LowRankUpdate(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))
        self._layer = (layer,)  # in a tuple, or it would become a child
        self._hook = layer.register_forward_hook(self._add)

    def _add(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        low = F.linear(inputs[0], self.down).flatten(0, -2)
        return output.flatten(0, -2).addmm(low, self.up.T).view_as(output)

    @torch.no_grad()
    def merge(self) -> None:
        """Into the layer's own weights, where it costs no time."""
        self._layer[0].weight += self.up @ self.down
        self.up.zero_()
        self._hook.remove()
