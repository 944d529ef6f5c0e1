"""Fitting the rank head to search times, on cues that are measured once after other training.

N is the number of timed objects, C the number of cues and K the number of ranks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import Tensor

from ..checkpoint.loading import Loaded, load_here
from ..checkpoint.model_file import Header
from ..data.splits import Source
from ..errors import CamrankError
from ..inference import rank_targets
from ..io.dataset import Annotation, Sample
from ..media.images import read_photo
from ..modeling import CamRankRCNN
from ..modeling.losses import known_object_rank_loss
from ..modeling.roi_heads.appearance_cues import CUES
from ..modeling.roi_heads.rank_head import NO_LIMIT, RankHead
from ..structures import rle
from ..structures.ranks import rank_names, similarity_prior
from ..utils.progress import track

FEWEST = 20  # found objects; with fewer, no interval can be stated
_SIZE_PRIOR, _SIZE_LEAST = 0.35, 0.2  # the search goes as area to the power of minus this
_PENALTY = 0.3  # on the weights' distance from their prior
_CONSISTENCY = 20  # on the change that mirroring makes, as the trunk is not symmetric
_PRIOR_OBJECTS = 20  # as if so many more had borne out the prior
_STEPS = 300


class Timed(NamedTuple):
    cues: np.ndarray  # (N, C)
    seconds: np.ndarray  # (N,)
    timed_out: np.ndarray  # (N,) bool: the time is only a lower bound
    mirrored: np.ndarray  # (N, C): the cues in the mirrored photo

    def rows(self, rows: np.ndarray) -> "Timed":
        return Timed(*(values[rows] for values in self))


def is_timed(annotation: Annotation) -> bool:
    usable = not annotation.crowd and rle.area(annotation.segmentation) > 0
    return usable and (annotation.search_time_s or 0) > 0


def timed_objects(samples: Iterable[Sample]) -> list[Annotation]:
    return [one for sample in samples for one in sample.annotations or () if is_timed(one)]


def timed_sources(sources: Sequence[Source]) -> list[Source]:
    """Those that supervise search time. Too few times are refused now, and not after training."""
    timed = [s for s in sources if "search_time" in s.allowed and timed_objects(s.dataset.samples)]
    found = sum(not one.timed_out for s in timed for one in timed_objects(s.dataset.samples))
    if timed and found < FEWEST:
        raise CamrankError(
            f"{timed[0].name} has search times for {found} found objects, and learning them takes "
            f"{FEWEST}; add more, or leave search_time out of its DATASETS.SUPERVISES"
        )
    return timed


def fit_search_time(
    cfg: CfgNode, start: str | Path, sources: Sequence[Source]
) -> tuple[CamRankRCNN, Header]:
    """The model file `start`, with the search times of `timed_sources`."""
    loaded = load_here(cfg, start)
    samples = [sample for source in sources for sample in source.dataset.samples]
    return loaded.model, give_times(loaded, sources, measure(loaded.model, samples))


def measure(model: CamRankRCNN, samples: Sequence[Sample]) -> Timed:
    """The samples' `timed_objects`, in order, measured as `rate` does."""
    if model.ranking is None:
        raise CamrankError("the model has no ranking branch to learn times; start from `small`")
    heads, cues, mirrored = model.ranking.roi_heads, list[np.ndarray](), list[np.ndarray]()
    earlier, heads.rank_head = (
        heads.rank_head,
        RankHead(heads.num_classes, timed=True).to(model.device),
    )
    for sample in track([s for s in samples if timed_objects([s])], "Measuring cues"):
        objects, photo = sample.annotations or (), read_photo(sample.image)
        for step, found in ((1, cues), (-1, mirrored)):
            masks = (rle.decode(one.segmentation)[:, ::step].copy() for one in objects)
            measured = rank_targets(model, photo[:, ::step].copy(), masks)["targets"].cues
            found.append(measured.cpu().numpy()[[*map(is_timed, objects)]])
    heads.rank_head = earlier
    return with_times(np.concatenate(cues), np.concatenate(mirrored), samples)


def with_times(cues: np.ndarray, mirrored: np.ndarray, samples: Sequence[Sample]) -> Timed:
    objects = timed_objects(samples)
    seconds, timed_out = zip(*((one.search_time_s, one.timed_out) for one in objects), strict=True)
    return Timed(cues, np.array(seconds), np.array(timed_out), mirrored)


def give_times(loaded: Loaded, sources: Sequence[Source], timed: Timed) -> Header:
    """Fit the loaded model's rank head, and return the header that it now needs."""
    model, header, count = loaded.model, loaded.header, loaded.cfg.MODEL.ROI_HEADS.NUM_CLASSES
    # The study's own cuts, if there is one study; else ranks of equal size.
    cuts, *others = {tuple(s.dataset.info.get("times", {}).get("cuts_s", ())) for s in sources}
    own = not others and len(cuts) == count - 1
    assert model.ranking is not None
    heads, earlier = model.ranking.roi_heads, model.rank_head
    chosen = cuts if own else equal_cuts(timed.seconds, count)
    heads.rank_head = fit(
        timed, chosen, heads.prior.cpu(), earlier if earlier and earlier.timed else None
    )
    limits = (s.dataset.info.get("times", {}).get("limit_s") or NO_LIMIT for s in sources)
    heads.rank_head.limit.fill_(max(*limits, 1.01 * chosen[-1] if len(chosen) else 0))
    heads.to(model.device)
    names = [source.name for source in sources]
    ranks = sources[0].dataset.rank_names
    return replace(
        header,
        config={**header.config, "MODEL.RANKING.CUES": True, "MODEL.RANKING.SEARCH_TIME": True},
        trained_on={**header.trained_on, "rank": names, "search_time": names},
        rank_names=list(ranks if len(ranks) == count else rank_names(count)),
    )


def equal_cuts(seconds: np.ndarray, num_ranks: int) -> list[float]:
    return np.quantile(seconds, np.arange(1, num_ranks) / num_ranks).tolist()


@torch.enable_grad()
def fit(
    timed: Timed,
    cuts: Sequence[float],
    prior: Tensor | None = None,
    earlier: RankHead | None = None,
) -> RankHead:
    """The times train it through their own loss, and their ranks through the similarity `prior`.

    Its weights are shrunk towards those of `earlier`, or else towards an equal say for each cue.
    """
    cues, seconds = (torch.tensor(values, dtype=torch.float32) for values in timed[:2])
    change = torch.tensor(timed.mirrored, dtype=torch.float32) - cues
    timed_out, floor = torch.tensor(timed.timed_out), 0.75 * seconds.min()
    ranks = torch.tensor(
        np.where(timed.timed_out, 1, len(cuts) + 1 - np.searchsorted(cuts, timed.seconds))
    )
    prior = torch.tensor(similarity_prior(len(cuts) + 1)) if prior is None else prior
    centred, search = cues - cues.mean(0), (seconds - floor).log()

    # Size keeps its own prior unless the data has objects of really different sizes.
    size = torch.tensor([name == "size" for name in CUES])
    units = torch.where(size, 1, (cues.var(0) + 0.01).sqrt())
    direction = ~size * (earlier.state_dict()["ease.weight"][0].cpu() if earlier else 1 / units)
    along, saved = centred @ direction, search.mean() - search - centred @ (size * _SIZE_PRIOR)
    start = size * _SIZE_PRIOR + direction * (along @ saved / (along @ along + 1e-9)).clamp(min=0)

    head = RankHead(len(cuts) + 1, timed=True)
    state = {"ease.weight": start[None], "ease.bias": -search.mean()[None], "floor": floor[None]}
    state |= {"cuts": torch.tensor([*cuts]).flip(0).log(), "steepness": torch.tensor([5.0])}
    head.load_state_dict(state, strict=False)
    (weights, bias), log_spread = head.ease.parameters(), torch.tensor(-0.7, requires_grad=True)
    optimizer = torch.optim.Adam([weights, bias, log_spread], 0.02)
    optimizer.add_param_group({"params": [head.steepness], "lr": 0.1})
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        # A time-out says only that the search takes at least that long.
        error = (search + head.ease(centred)[:, 0]) / log_spread.exp()
        surprise = torch.where(
            timed_out, -torch.special.log_ndtr(-error), error**2 / 2 + log_spread
        )
        loss = 2 * (2 * log_spread.detach()).exp() * surprise.mean()  # as large as a squared error
        loss = loss + known_object_rank_loss(head(centred).logits, ranks, prior)
        loss = loss + _CONSISTENCY * (change @ weights.T).square().mean()
        moved = ((weights - start) * units).square().sum()
        optimizer.zero_grad()
        (loss + (_PENALTY + _PRIOR_OBJECTS / len(cues)) * moved).backward()
        optimizer.step()
        schedule.step()
        weights.data.clamp_(min=size * _SIZE_LEAST)  # a target that stands out more is never slower
        head.steepness.data.clamp_(min=0.5)

    head.requires_grad_(False)
    expected = -head.ease(centred)[:, 0]
    bias.data -= weights @ cues.mean(0)
    # Each time-out counts as its expected time, given that it is that long.
    spread = log_spread.detach().exp()
    past = (search - expected) / spread
    beyond = (
        expected
        + spread * (-(past**2) / 2 - torch.special.log_ndtr(-past)).exp() / (2 * np.pi) ** 0.5
    )
    errors = (
        (floor + torch.where(timed_out, beyond, search).exp()) / (floor + expected.exp())
    ).log()
    # Errors on new objects are larger than on those that were fitted.
    wider = ((len(cues) + len(CUES)) / max(len(cues) - len(CUES) / 2, 1)) ** 0.5
    low, high = wider * errors.quantile(torch.tensor([0.1, 0.9]))
    head.factors.copy_(torch.stack([low.clamp(max=0), high.clamp(min=0)]).exp())
    return head
