"""Fitting the scores and the doubt on held-out photos, from the candidates that inference makes."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from pycocotools.mask import iou
from torch import Tensor, nn
from torch.nn import functional as F

from ..io.dataset import Annotation, Sample
from ..io.decisions import ADDED
from ..modeling import CamRankRCNN
from ..modeling.postprocessing import Output
from ..structures import rle
from ..structures.prediction import Prediction

MASK_IOU, BOX_IOU = 0.5, 0.3  # of a match; the latter where people gave only a box
SCORE_HEAD = "ranking.roi_heads.evidence."  # how its keys begin
_STRAY = 0.25  # a false object has less of itself on the animals
_PRIOR = 4.0  # the precision of a Gaussian round the earlier weights, so few photos move little


class Outcome(NamedTuple):
    """One photo's R candidates, and how they fared."""

    evidence: Tensor | None  # (R, 5), if the dense mask has a say in the score
    own: Tensor  # (R, 3) the doubt's cues
    rest: Tensor  # (3,)
    matches: Tensor  # (R, G) bool, with its G animals
    stray: Tensor  # (R,) bool: reporting it would be a false object


def outcome_of(output: Output, prediction: Prediction, sample: Sample) -> Outcome | None:
    """None if the photo has no instance labels."""
    found = [one.segmentation for one in (*(prediction.instances or ()), *prediction.candidates)]
    if (
        sample.annotations is None
        or "doubt" not in output
        or len(found) != len(output["instances"])
    ):
        return None
    truth = [one.segmentation for one in sample.annotations]
    boxed = np.array([*map(_given_as_box, sample.annotations)], bool)
    by_mask, stray = compare(found, truth, MASK_IOU)
    by_box = compare([*map(rle.bbox, found)], [*map(rle.bbox, truth)], BOX_IOU)[0]
    single = np.array([not one.crowd for one in sample.annotations], bool)
    matches = np.where(boxed, by_box, by_mask)
    return with_matches(output, matches[:, single], stray & ~matches.any(1))


def _given_as_box(animal: Annotation) -> bool:
    return "outline" in animal.extra or animal.extra.get("review") == ADDED


def count_errors(outcomes: Sequence[Outcome], threshold: float) -> dict[str, float]:
    """Missed animals and false objects, per photo."""
    shown = [(one, one.own[:, 0].sigmoid() >= threshold) for one in outcomes]
    return {
        "missed_objects": fmean(int((~one.matches[rows].any(0)).sum()) for one, rows in shown),
        "false_objects": fmean(int(one.stray[rows].sum()) for one, rows in shown),
    }


def compare(found: list, truth: list, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Of R and G masks or boxes: (R, G) whose IoU is `least`, and (R,) that lie off every one."""
    overlap, inside = (
        np.reshape(iou(found, truth, [crowd] * len(truth)), (len(found), len(truth)))
        for crowd in (False, True)  # against a crowd, it gives the share that lies inside
    )
    return overlap >= least, inside.sum(1) < _STRAY


def with_matches(output: Output, matches: np.ndarray, stray: np.ndarray) -> Outcome:
    found = output["instances"]
    evidence = found.evidence.clone() if found.has("evidence") else None
    cues = found.doubt_cues.clone(), output["doubt_cues"].clone()
    return Outcome(evidence, *cues, torch.from_numpy(matches), torch.from_numpy(stray))


def score_shift(head: nn.Module, outcomes: Sequence[Outcome], threshold: float) -> float:
    """What to add to the log odds of the score's `head`, to make the fewest errors at one site.

    One part fits them to its candidates, under a unit Gaussian prior. The other lifts even odds to
    the `threshold`. Neither is negative, or empty photos would hide animals that were not reviewed.
    """
    from scipy.optimize import brentq  # slow to import, and predict needs none of it

    evidence = torch.cat([o.evidence for o in outcomes if o.evidence is not None])
    odds = deepcopy(head).cpu()(evidence)
    real = sum(int(o.matches.any(1).sum()) for o in outcomes)

    def slope(shift: float) -> float:
        return float((odds + shift).sigmoid().sum()) - real + shift

    fitted = brentq(slope, 0, real) if slope(0) < 0 else 0.0
    return fitted + max(float(torch.tensor(threshold).logit(1e-4)), 0)


def calibrate(model: CamRankRCNN, outcomes: Sequence[Outcome], scores: bool) -> dict[str, Tensor]:
    """New weights, by their keys, for the doubt and maybe the `scores`. The model is unchanged."""
    if not outcomes or model.doubt is None:
        return {}
    own, rest = torch.cat([o.own for o in outcomes]), torch.stack([o.rest for o in outcomes])
    counts, fitted = [len(o.own) for o in outcomes], dict[str, Tensor]()
    if scores and len(own) and (earlier := model.score_head) is not None:
        evidence = torch.cat([o.evidence for o in outcomes if o.evidence is not None])
        real = torch.cat([o.matches.any(1) for o in outcomes])
        # Parts of an animal are left out: as real ones, they teach that a low box score is good.
        clear = real | torch.cat([o.stray for o in outcomes])
        layer = _fit(earlier, lambda head: head(evidence[clear]).sigmoid(), real[clear].float())
        own[:, 0] = layer(evidence).sigmoid().logit(1e-4)
        fitted |= layer.state_dict(prefix=SCORE_HEAD)
    reported = own[:, 0].sigmoid() >= model.score_threshold
    wrong = [
        bool(o.stray[kept].any() or not o.matches[kept].any(0).all())
        for o, kept in zip(outcomes, reported.split(counts), strict=True)
    ]
    image = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    doubt = _fit(
        model.doubt, lambda head: head(own, rest, image, reported)[0], torch.tensor(wrong).float()
    )
    return fitted | doubt.state_dict(prefix="doubt.")


@torch.enable_grad()
def _fit(earlier: nn.Module, predict: Callable[[nn.Module], Tensor], truth: Tensor) -> nn.Module:
    """A copy whose probabilities fit the `truth` best."""
    head = deepcopy(earlier).cpu().requires_grad_(True)
    start = nn.utils.parameters_to_vector(head.parameters()).detach()
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        moved = nn.utils.parameters_to_vector(head.parameters()) - start
        total = F.binary_cross_entropy(predict(head), truth, reduction="sum")
        (total := total + _PRIOR / 2 * moved.square().sum()).backward()
        return total.detach()

    optimizer.step(loss)
    return head.requires_grad_(False)
