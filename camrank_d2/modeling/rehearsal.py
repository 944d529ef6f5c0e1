"""What a model keeps of its training photos, so that fine-tuning does not forget them.

Fine-tuning changes only the two linear layers that read the trunk's tokens. The mean squared change
of such a layer's output, over all the old tokens, follows from their second moments. So every step
can rehearse them all, at the cost of one matrix product. C is the trunk's width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

WINDOW = 6  # tokens along a side of a stored animal and its ground
_RIDGE = 0.02  # of the mean moment: no direction is free, even if no old token lay along it


class Rehearsal(nn.Module):
    roots: Tensor  # (4, C, C): for each stage, L with L L' = the tokens' second moments
    anchors: Tensor  # the layers' weights when those were measured, in one row
    animals: Tensor  # (A, 4C, WINDOW, WINDOW) int8 tokens, kept only to check for forgetting
    steps: Tensor  # (4C,) what 1 stands for in each channel

    def __init__(self, layers: Sequence[nn.Conv2d], channels: int, animals: int) -> None:
        super().__init__()
        self.weights = [layer.weight for layer in layers]  # in a list, as they are not its own
        self.register_buffer("roots", torch.zeros(4, channels, channels))
        self.register_buffer("anchors", nn.utils.parameters_to_vector(self.weights).detach())
        self.register_buffer("animals", torch.zeros(animals, 4 * channels, WINDOW, WINDOW).char())
        self.register_buffer("steps", torch.ones(4 * channels))

    def store(self, moments: Tensor, animals: Sequence[Tensor]) -> None:
        ridge = _RIDGE * moments.diagonal(0, 1, 2).mean(1)[:, None, None]
        self.roots = torch.linalg.cholesky(moments + ridge * torch.eye(moments.shape[1]))
        if animals:
            tokens = torch.stack([*animals])
            self.steps = tokens.abs().amax((0, 2, 3)) / 127
            self.animals = (tokens / self.steps[:, None, None]).round().char()

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        """The layers' squared change, as a share of their old output.

        It is taken on the old tokens, and on these `stages` (N, C, h, w) too. Most of those are
        ground, so it is cheaper to change what is rare at a site than to mute or raise all of it.
        """
        tokens = torch.cat([stage[..., ::2, ::2] for stage in stages], 1).movedim(1, 3).float()
        total, sizes = self.roots.new_zeros(()), [weight.numel() for weight in self.weights]
        for weight, anchor in zip(self.weights, self.anchors.split(sizes), strict=True):
            anchor = anchor.view(len(weight), -1)
            change, read = weight.flatten(1) - anchor, anchor.shape[1]
            new = (tokens[..., -read:] @ change.T).square().sum(3).mean()
            total = total + (self._on_old(change) + new) / self._on_old(anchor)
        return total

    def _on_old(self, weight: Tensor) -> Tensor:
        """The mean square of its output for the last stages, each on its own."""
        parts = weight.unflatten(1, (-1, self.roots.shape[1])).transpose(0, 1)
        return (parts @ self.roots[-len(parts) :]).square().sum()
