"""Loss functions. Maps are (N, 1, H, W) float32; rank columns are in rank order, 0..K."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..structures.ranks import UNRANKED
from .regions import find_regions

_PIXELS = (1, 2, 3)
_SMALL = (16, 0.02)  # an object's least pixels, and its largest share of the image


def boundary_weight(target: Tensor) -> Tensor:
    """|avgpool31(y) - y|, with zero padding."""
    # From running sums, whose cost does not grow with the window.
    sums = F.pad(target, (16, 15, 16, 15)).cumsum(-1)
    sums = (sums[..., 31:] - sums[..., :-31]).cumsum(-2)
    return ((sums[..., 31:, :] - sums[..., :-31, :]) / 31**2 - target).abs()


def structure_loss(
    logits: Tensor, target: Tensor, weight: Tensor, overlap: str, spare_empty: bool = False
) -> Tensor:
    """Weighted BCE plus weighted "iou" (LSR) or "dice" (CANet eq. 5), normalised per image.

    With `spare_empty`, an empty image has no overlap term. That term is met only by logits under
    -12 everywhere, which trains a network to blank whole scenes, faint animals included.
    """
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    entropy = (weight * entropy).sum(_PIXELS) / weight.sum(_PIXELS)
    weighted = logits.sigmoid() * weight
    shared = (weighted * target).sum(_PIXELS)
    total = weighted.sum(_PIXELS) + (target * weight).sum(_PIXELS)
    if overlap == "iou":
        agreement = (shared + 1) / (total - shared + 1)
    else:
        agreement = (2 * shared + 1) / (total + 1)
    if spare_empty:
        agreement = agreement.masked_fill(target.sum(_PIXELS) == 0, 1)
    return (entropy + 1 - agreement).mean()


def hard_negative_loss(logits: Tensor, target: Tensor, only_empty: bool = True) -> Tensor:
    """BCE on the 32 highest 8 px cells off the objects, as one bright spot is a false alarm."""
    near = F.max_pool2d(F.max_pool2d(target, 8), 3, 1, 1) > 0
    cells = F.avg_pool2d(logits, 8).masked_fill(near, -100).flatten(1)
    each = F.softplus(cells.topk(min(32, cells.shape[1])).values).mean(1)
    return (each * (target.mean(_PIXELS) == 0) if only_empty else each).mean()


def small_object_loss(logits: Tensor, target: Tensor) -> Tensor:
    """The mean over small objects of each one's BCE. Other losses hardly notice one is missed."""
    mask = target[:, 0] > 0.5
    image, row, column, region = find_regions(mask).pixels(mask)
    areas = region.bincount(minlength=1)
    small = (areas >= _SMALL[0]) & (areas < _SMALL[1] * target[0].numel())
    weights = (small / areas.clamp(min=1))[region]
    return (F.softplus(-logits[image, 0, row, column]) * weights).sum() / small.sum().clamp(min=1)


def fixation_loss(logits: Tensor, target: Tensor, kind: str) -> Tensor:
    """L_f: "bce" (LSR's paper), "mse" (its code), or "bce+cc", which adds 1 - correlation."""
    if kind == "mse":
        return F.mse_loss(logits.sigmoid(), target)
    loss = F.binary_cross_entropy_with_logits(logits, target)
    if kind == "bce+cc":
        a, b = (x.flatten(1) - x.mean(_PIXELS)[:, None] for x in (logits.sigmoid(), target))
        loss = loss + 1 - F.cosine_similarity(a, b, eps=1e-3).mean()
    return loss


def dynamic_confidence_loss(logits: Tensor, probability: Tensor, target: Tensor) -> Tensor:
    """CANet eq. 3 and 4, for one mask: BCE against the mask's error."""
    p = probability.detach()
    return F.binary_cross_entropy_with_logits(logits, target * (1 - p) + (1 - target) * p)


def quality_loss(logits: Tensor, probability: Tensor, target: Tensor) -> Tensor:
    """|log ratio| of each image's mean uncertainty to its MAE, since photos are sorted by it."""
    expected, actual = logits.sigmoid().mean(_PIXELS), (probability - target).abs().mean(_PIXELS)
    return torch.log((expected + 2e-3) / (actual.detach() + 2e-3)).abs().mean()


def perturb_labels(target: Tensor) -> Tensor:
    """Into (0, 0.01) and (0.99, 1), so that a discriminator cannot tell truth by its purity."""
    noise = 0.01 * torch.rand_like(target)
    return torch.where(target > 0.5, 1 - noise, noise)


def adversarial_confidence_loss(on_predictions: list[Tensor], on_truth: Tensor) -> Tensor:
    """CANet eq. 6: BCE towards 0 on predicted masks and towards 1 on true ones."""
    fake = torch.stack([F.softplus(logits).mean() for logits in on_predictions]).mean()
    return fake + F.softplus(-on_truth).mean()


def dynamic_lambda(epoch: int) -> float:
    """CANet's lambda_D, with epochs counted from 1."""
    return min(2.0 * max(epoch - 5, 0), 20.0)


def rank_loss(logits: Tensor, ranks: Tensor, prior: Tensor) -> Tensor:
    """Mean of S_p[predicted, true] x cross-entropy, for logits (R, K+1) and ranks (R,).

    An UNRANKED object costs -log(1 - P(0)). It is weighted as a right answer if any rank is
    predicted, and by the mean penalty for a miss if not, which keeps it level with the background.
    """
    log_probs = logits.log_softmax(1)
    predicted, true = logits.argmax(1), ranks.clamp(min=0)
    ranked = -prior[predicted, true] * log_probs.gather(1, true[:, None])[:, 0]
    weight = torch.where(predicted == 0, prior[0, 1:].mean(), prior[predicted, predicted])
    unranked = -weight * log_probs[:, 1:].logsumexp(1)
    return torch.where(ranks == UNRANKED, unranked, ranked).sum() / max(len(ranks), 1)


def known_object_rank_loss(logits: Tensor, ranks: Tensor, prior: Tensor) -> Tensor:
    """`rank_loss` given that each box holds an object: logits (R, K) are of ranks 1..K."""
    return rank_loss(F.pad(logits, (1, 0), value=-1e4), ranks, prior)


def pair_loss(harder: Tensor, easier: Tensor, margin: float) -> Tensor:
    """Asks that expected rank rises by `margin` from one set of logits (R, K) to the other."""
    ranks = torch.arange(harder.shape[1], dtype=harder.dtype, device=harder.device)
    rise = (easier.softmax(1) - harder.softmax(1)) @ ranks
    return F.softplus(margin - rise, beta=8).sum() / max(len(rise), 1)
