"""The box head's last layer in the joint model: it weighs in what the dense mask says."""

import torch
from torch import Tensor, nn

EVIDENCE = ("box", "mask", "box_and_mask", "size", "undetected")


class MaskEvidence(nn.Linear):
    """From EVIDENCE (R, 5) to the log odds (R,) that the rank is not 0.

    It starts as the product of the two branches' probabilities. It is fitted on held-out photos,
    since the dense mask is seldom wrong on those that it learnt from.
    """

    def __init__(self, start: str = "box_and_mask") -> None:
        super().__init__(len(EVIDENCE), 1)
        self.requires_grad_(False)
        self.weight.copy_(torch.tensor([name == start for name in EVIDENCE]))
        self.bias.zero_()

    def forward(self, evidence: Tensor) -> Tensor:
        return super().forward(evidence)[:, 0]

    @staticmethod
    def measure(box: Tensor, mean: Tensor, area: Tensor, undetected: Tensor) -> Tensor:
        """
        Args:
            box: (R,), the box head's log odds.
            mean: (R,), the dense mask's mean probability in the instance, which is over a half.
            area: (R,), the instance's share of the photo.
            undetected: (R,) bool, whether it is a region of the mask that no detection took.
        """
        odds = torch.stack([2 * mean - 1, box.sigmoid() * mean], 1).logit(1e-6)
        others = torch.stack([(area + 1e-6).log() / 2 + 2, undetected.float()], 1)
        return torch.cat([box[:, None], odds, others], 1)
