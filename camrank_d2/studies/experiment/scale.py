"""Cut points that turn detection delays or search times into ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import CamrankError
from ...io.dataset import INFO_KEYS, load_dataset
from ...structures.ranks import DEFAULT_NUM_RANKS

GAZE, TIMES = INFO_KEYS
MOST_RANKS = 255  # a rank map is an 8-bit image
_FASTEST_MS = 100  # nobody responds sooner


@dataclass(frozen=True)
class RankScale:
    cuts_ms: tuple[float, ...]  # K - 1, ascending
    normaliser_ms: float | None  # the training set's largest delay, if it has any
    # How the delays were measured: cut points mean nothing for delays measured another way.
    first_fixation: bool = False
    tolerance: float = 0.0
    limit_ms: float | None = None  # when a trial timed out: infinite for never, None if unsaid
    kind: str = GAZE

    @property
    def num_ranks(self) -> int:
        return len(self.cuts_ms) + 1

    def ranks(self, delays: np.ndarray) -> np.ndarray:
        """(N,) ranks. A hard sample is 1; a delay that equals a cut point takes the easier rank."""
        return self.num_ranks - np.searchsorted(self.cuts_ms, np.nan_to_num(delays, nan=np.inf))

    def info(self) -> dict[str, dict[str, Any]]:
        """As a dataset stores it."""
        if self.kind == GAZE:
            names = ("cuts_ms", "normaliser_ms", "first_fixation", "tolerance")
            return {GAZE: {name: getattr(self, name) for name in names}}
        limit = self.limit_ms / 1000 if self.limit_ms and self.limit_ms < math.inf else None
        cuts = [round(cut / 1000, 9) for cut in self.cuts_ms]
        return {TIMES: {"cuts_s": cuts, "limit_s": limit, "tolerance": self.tolerance}}


def _quantile_cuts(delays: np.ndarray, num_ranks: int) -> tuple[float, ...]:
    """K-quantiles of (N,) delays, where a hard sample (NaN) counts as the largest.

    Normalising only divides by that largest delay, so the quantiles are taken in ms.
    """
    levels = np.arange(1, num_ranks) / num_ranks
    cuts = np.quantile(np.nan_to_num(delays, nan=np.nanmax(delays)), levels)
    return tuple(cuts.round(6).tolist())


def _check_cuts(cuts_ms: Sequence[float]) -> None:
    cuts = np.array(cuts_ms, float)
    usable = 0 < len(cuts) < MOST_RANKS and np.isfinite(cuts).all() and cuts[0] >= 0
    if not usable or (np.diff(cuts) <= 0).any():
        raise CamrankError("--cuts takes rising delays in ms, such as --cuts 800,1600")


def _stored_scale(dataset: Path, kind: str) -> RankScale:
    """The scale that `label` left in a dataset."""
    stored: Any = load_dataset(dataset).info.get(kind)
    try:
        tolerance = float(stored.get("tolerance", 0))
        if kind == TIMES:
            cuts = tuple(sorted(round(1000 * float(cut), 6) for cut in stored["cuts_s"]))
            limit = stored.get("limit_s") and round(1000 * float(stored["limit_s"]), 6)
            return RankScale(cuts, None, False, tolerance, limit, kind)
        cuts = tuple(sorted(map(float, stored["cuts_ms"])))
        first_fixation = stored.get("first_fixation", False)
        return RankScale(cuts, stored["normaliser_ms"], first_fixation, tolerance)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CamrankError(
            f"{dataset} holds no cut points; --cuts-from takes a dataset made by "
            f"`camrank label --{kind}`"
        ) from None


def asked_scale(
    kind: str,
    cuts_from: Path | None,
    cuts_ms: Sequence[float] | None,
    num_ranks: int | None,
    *,
    tolerance: float | None,
    first_fixation: bool | None = None,
    limit_ms: float | None = None,
) -> RankScale:
    """What the options fix of the scale. It has no cut points if the study is to give them."""
    if num_ranks is not None and not 2 <= num_ranks <= MOST_RANKS:
        raise CamrankError(f"--num-ranks {num_ranks}: choose from 2 to {MOST_RANKS}")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise CamrankError(f"--tolerance {tolerance:g}: give a number of pixels, 0 or more")
    if limit_ms is not None and not limit_ms > 0:
        raise CamrankError("--time-limit must be above 0")
    if cuts_ms is not None:
        if cuts_from is not None:
            raise CamrankError("give either --cuts or --cuts-from")
        _check_cuts(cuts_ms)
        if kind == TIMES and cuts_ms[-1] < _FASTEST_MS:
            raise CamrankError(
                "--cuts are in ms unless they say otherwise; write 2s,4s for seconds"
            )
    scale = RankScale(
        tuple(cuts_ms or ()), None, bool(first_fixation), tolerance or 0.0, None, kind
    )
    if cuts_from is not None:
        scale = _stored_scale(cuts_from, kind)
        for flag, given, stored in (
            ("--first-fixation", first_fixation, scale.first_fixation),
            ("--tolerance", tolerance, scale.tolerance),
            ("--time-limit", limit_ms, scale.limit_ms or limit_ms),
        ):
            if given not in (None, stored):
                raise CamrankError(
                    f"{cuts_from} was labelled with another {flag}, so its cut points do not "
                    f"apply; leave out {flag}, or give --cuts"
                )
    if scale.cuts_ms and num_ranks not in (None, scale.num_ranks):
        raise CamrankError(f"the cut points make {scale.num_ranks} ranks; leave out --num-ranks")
    return replace(scale, limit_ms=limit_ms or scale.limit_ms)


def settle_scale(
    asked: RankScale, delays: np.ndarray, num_ranks: int | None, file: Path
) -> RankScale | None:
    largest = None if np.isnan(delays).all() else float(np.nanmax(delays))
    if asked.cuts_ms:
        return replace(asked, normaliser_ms=asked.normaliser_ms or largest)
    if not len(delays):
        return None
    if largest is None:
        raise CamrankError(
            f"{file}: every instance was missed by most observers, so there are no delays to cut; "
            f"check {'--time-limit, ' * (asked.kind == TIMES)}--placement, --origin and "
            "--tolerance, or give --cuts"
        )
    return replace(
        asked, cuts_ms=_quantile_cuts(delays, num_ranks or DEFAULT_NUM_RANKS), normaliser_ms=largest
    )
