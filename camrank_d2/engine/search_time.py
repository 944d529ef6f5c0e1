"""Fitting search times: a ridge regression on cues, fitted apart from all other training.

N is the number of timed objects, C the number of cues and K the number of ranks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from scipy.optimize import lsq_linear, minimize_scalar
from scipy.stats import norm

from ..checkpoint.loading import Loaded, load_model
from ..checkpoint.model_file import Header
from ..config.merging import get_value
from ..data.splits import Source
from ..errors import CamrankError
from ..io.dataset import Annotation, Sample
from ..media.images import read_photo
from ..modeling import CamRankRCNN
from ..modeling.looks import cues_of
from ..modeling.roi_heads.rank_head import SearchTimeHead
from ..modeling.roi_heads.time_cues import CUES
from ..structures import rle
from ..structures.ranks import rank_names
from ..utils.progress import track

FEWEST = 20  # found objects; with fewer, no interval can be stated
_SIZE_PRIOR, _SIZE_LEAST = 0.35, 0.2  # the search goes as area to the power of minus this
_PENALTY, _PRIOR_OBJECTS = (
    0.3,
    20,
)  # for each object, and as if so many more had borne out the prior


class Timed(NamedTuple):
    cues: np.ndarray  # (N, C)
    seconds: np.ndarray  # (N,)
    timed_out: np.ndarray  # (N,) bool: the time is only a lower bound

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
    local = ("MODEL.DEVICE", "MODEL.PRECISION", "MODEL.BACKBONE.PRETRAINED")
    loaded = load_model(start, {key: get_value(cfg, key) for key in local})
    samples = [sample for source in sources for sample in source.dataset.samples]
    cue_head(loaded.model)  # refuse before the work
    return loaded.model, give_timer(loaded, sources, measure(loaded.model, samples))


def cue_head(model: CamRankRCNN) -> torch.nn.Module:
    if model.ranking is None or model.ranking.roi_heads.rank_head is None:
        raise CamrankError(
            "the model has no cue head to learn search times; "
            "start from `small`, or train it with MODEL.RANKING.CUES True"
        )
    return model.ranking.roi_heads.rank_head


def measure(model: CamRankRCNN, samples: Sequence[Sample]) -> Timed:
    """The samples' `timed_objects`, in order, measured as `rate` does."""
    cues = []
    for sample in track([s for s in samples if timed_objects([s])], "Measuring cues"):
        objects = sample.annotations or ()
        masks = (rle.decode(one.segmentation) for one in objects)
        cues.append(cues_of(model, read_photo(sample.image), masks)[[*map(is_timed, objects)]])
    return with_times(np.concatenate(cues), samples)


def with_times(cues: np.ndarray, samples: Sequence[Sample]) -> Timed:
    objects = timed_objects(samples)
    seconds, timed_out = zip(*((one.search_time_s, one.timed_out) for one in objects), strict=True)
    return Timed(cues, np.array(seconds), np.array(timed_out))


def give_timer(loaded: Loaded, sources: Sequence[Source], timed: Timed) -> Header:
    """Fit the loaded model's timer, and return the header that it now needs."""
    model, header, count = loaded.model, loaded.header, loaded.cfg.MODEL.ROI_HEADS.NUM_CLASSES
    # The study's own cuts, if there is one study; else ranks of equal size.
    cuts, *others = {tuple(s.dataset.info.get("times", {}).get("cuts_s", ())) for s in sources}
    own = not others and len(cuts) == count - 1
    timer = fit(timed, cuts if own else equal_cuts(timed.seconds, count), model.timer)
    cue_head(model).timer = timer.to(model.device)
    names = [source.name for source in sources]
    ranks = sources[0].dataset.rank_names
    return replace(
        header,
        config={**header.config, "MODEL.RANKING.SEARCH_TIME": True},
        trained_on={**header.trained_on, "rank": names, "search_time": names},
        rank_names=list(ranks if len(ranks) == count else rank_names(count)),
    )


def equal_cuts(seconds: np.ndarray, num_ranks: int) -> list[float]:
    return np.quantile(seconds, np.arange(1, num_ranks) / num_ranks).tolist()


def fit(
    timed: Timed, cuts: Sequence[float], earlier: SearchTimeHead | None = None
) -> SearchTimeHead:
    """Weights are shrunk towards those of `earlier`, or else towards an equal say for each cue."""
    cues, seconds, timed_out = timed
    floor = 0.75 * seconds.min()
    bound = np.log(seconds - floor)
    search = bound
    for _ in range(30 if timed_out.any() else 1):
        weights, offset = _ridge(cues, search, earlier)
        expected = offset - cues @ weights
        if timed_out.any():  # each time-out becomes its expected time, given that it is that long
            spread = max(float(np.std(search - expected)), 0.05)
            past = (bound - expected) / spread
            beyond = expected + spread * np.exp(norm.logpdf(past) - norm.logsf(past))
            search = np.where(timed_out, beyond, bound)

    errors = np.log((floor + np.exp(search)) / (floor + np.exp(expected)))
    # Errors on new objects are larger than on those that were fitted.
    wider = np.sqrt((len(cues) + len(CUES)) / max(len(cues) - len(CUES) / 2, 1))
    low, high = wider * np.quantile(errors, [0.1, 0.9])
    timer = SearchTimeHead(len(cuts) + 1)
    values = {"weights": weights, "offset": offset, "floor": floor, "cuts": cuts}
    for name, value in (values | {"factors": np.exp([min(low, 0), max(high, 0)])}).items():
        timer.get_buffer(name).copy_(torch.tensor(value))

    ranks = np.where(timed_out, 0, len(cuts) - np.searchsorted(cuts, seconds))

    def surprise(steepness: float) -> float:
        timer.steepness.fill_(steepness)
        probs = timer(torch.from_numpy(cues)).rank_probs.numpy()
        return float(-np.log(probs[np.arange(len(ranks)), ranks] + 1e-9).mean())

    timer.steepness.fill_(minimize_scalar(surprise, bounds=(0.5, 20)).x)
    return timer


def _ridge(
    cues: np.ndarray, search: np.ndarray, earlier: SearchTimeHead | None
) -> tuple[np.ndarray, float]:
    """Weights (C,), none negative, and the offset, so that `search` is offset - cues @ weights."""
    size = np.array(CUES) == "size"
    centred, saved = cues - cues.mean(0), search.mean() - search
    # Size keeps its prior unless the data has objects of really different sizes.
    units = np.where(size, 1, np.hypot(cues.std(0), 0.1))
    start = 1 / units if earlier is None else earlier.weights.cpu().numpy()
    direction, prior = np.where(size, 0, start), size * _SIZE_PRIOR
    along = centred @ direction
    prior = prior + direction * max(along @ (saved - centred @ prior) / (along @ along + 1e-9), 0)
    penalty = np.sqrt(_PENALTY * len(cues) + _PRIOR_OBJECTS) * units
    design, wanted = np.vstack([centred, np.diag(penalty)]), np.r_[saved, penalty * prior]
    weights = lsq_linear(design, wanted, (size * _SIZE_LEAST, np.inf), "bvls").x
    return weights, float(search.mean() + cues.mean(0) @ weights)
