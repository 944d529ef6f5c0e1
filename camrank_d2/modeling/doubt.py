"""How likely it is that a photo's answer has a miss or a false object.

The answer is right if every reported object is real, every candidate below the threshold is not,
and no animal lacks a candidate. A logistic regression gives each of those risks.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

_CELLS, _NEAR = 112, 3  # along a side of the grid that the maps are read on; round an object


class DoubtHead(nn.Module):
    """It starts by taking the scores at their word, and is fitted on held-out photos."""

    def __init__(self) -> None:
        super().__init__()
        self.candidates, self.elsewhere = nn.Linear(3, 2), nn.Linear(3, 1)
        self.requires_grad_(False)
        self.candidates.weight.copy_(torch.tensor([[-1.0, 0, 0], [1, 0, 0]]))
        self.candidates.bias.zero_()
        self.elsewhere.weight.copy_(torch.tensor([[1.0, 0, 0]]))
        self.elsewhere.bias.fill_(-3)

    @staticmethod
    def measure(
        mask: Tensor, uncertainty: Tensor, rois: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Cues (R, 3) of the candidates, and (N, 3) of the rest of each photo.

        Args:
            mask, uncertainty: (N, H, W) probabilities.
            rois: (R, 5), each candidate's photo and box.
        """
        height, width = mask.shape[1:]
        step = max(round((height * width) ** 0.5 / _CELLS), 1)
        mask, uncertainty = (
            m[:, None, step // 2 :: step, step // 2 :: step] for m in (mask, uncertainty)
        )
        inside = roi_align(uncertainty.contiguous(), rois, 1, 1 / step, 8, True).flatten()
        area = (rois[:, 3:] - rois[:, 1:3]).prod(1) / (height * width)
        own = [scores.logit(1e-4), (inside + 1e-3).log() + 2, (area + 1e-6).log() / 2 + 1]

        away = F.max_pool2d(mask, 2 * _NEAR + 1, 1, _NEAR) <= 0.5
        mask, uncertainty = (mask * away).flatten(1), (uncertainty * away).flatten(1)
        rest = [uncertainty.amax(1).logit(1e-4) + 3]
        rest += [(values.mean(1) + 1e-5).log() + 7 for values in (uncertainty, mask)]
        return torch.stack(own, 1), torch.stack(rest, 1)

    def forward(
        self, own: Tensor, rest: Tensor, image: Tensor, reported: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From what `measure` gave, and each candidate's photo (R,) and side of the threshold.

        Returns:
            (N,): the doubt.
            (R, 2): the risk that a candidate brings if it is reported, and if it is not.
            (N,): the risk of an animal with no candidate.
        """
        risks, unseen = self.candidates(own), self.elsewhere(rest)[:, 0]
        taken = torch.where(reported, risks[:, 0], risks[:, 1])
        log_right = F.logsigmoid(-unseen).index_add(0, image, F.logsigmoid(-taken))
        return -log_right.expm1(), risks.sigmoid(), unseen.sigmoid()
