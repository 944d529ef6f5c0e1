"""The rank scale: 0 is background, 1 the hardest to spot, K the easiest."""

from collections.abc import Sequence

from ..errors import CamrankError

BACKGROUND = 0
UNRANKED = -1  # an object of unknown rank
DEFAULT_NUM_RANKS = 3


def rank_names(num_ranks: int) -> tuple[str, ...]:
    """Names of ranks 1..K."""
    if num_ranks == 3:
        return ("hardest", "median", "easiest")
    inner = (f"rank {rank}" for rank in range(2, num_ranks))
    return ("hardest", *inner, "easiest")[:num_ranks]


def similarity_prior(
    num_ranks: int, given: Sequence[Sequence[float]] | None = None
) -> Sequence[Sequence[float]]:
    """LSR's S_p, (K+1, K+1), indexed [predicted, true]: `given`, or else our own.

    Ours holds the one published entry, S_p(2, 0) = 0.4. It is symmetric, so the paper's two
    index orders agree, and its diagonal is not zero, so right answers keep sharpening.
    """
    ranks = range(num_ranks + 1)
    sides = [len(row) if isinstance(row, Sequence) else 0 for row in given or ()]
    side = len(ranks)
    if given and sides != [side] * side:
        raise CamrankError(f"MODEL.RANKING.PRIOR must be {side} x {side}: background and each rank")
    return given or [[0.2 + 0.1 * abs(predicted - true) for true in ranks] for predicted in ranks]
