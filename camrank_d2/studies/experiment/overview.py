"""What `label` found."""

from dataclasses import dataclass

import numpy as np

from ...structures.ranks import rank_names
from .agreement import Agreement
from .scale import TIMES, RankScale
from .study import Study


@dataclass(frozen=True)
class Summary:
    kind: str  # of study: gaze or times
    images: int
    study: Study
    delays: np.ndarray  # (instances,) ms; NaN for a hard sample, or a lower bound
    scale: RankScale | None  # None when there was nothing to rank
    agreement: Agreement | None
    notes: tuple[str, ...]  # what was assumed or left out

    @property
    def instances(self) -> int:
        return len(self.delays)

    @property
    def hard(self) -> int:
        return int(np.isnan(self.delays).sum())

    @property
    def median_delay_ms(self) -> float | None:
        """Of the instances that are not hard samples."""
        return float(np.nanmedian(self.delays)) if self.hard < self.instances else None

    @property
    def timed(self) -> bool:
        """Whether the study gave reaction times, which are shown in seconds."""
        return self.kind == TIMES

    def _times(self, *times_ms: float) -> str:
        if self.timed:
            return ", ".join(f"{time / 1000:.4g}" for time in times_ms) + " s"
        return ", ".join(f"{time:.8g}" for time in times_ms) + " ms"

    def facts(self) -> dict[str, str]:
        """The figures, as the terminal and the report both state them."""
        viewings = self.study.viewings.values()
        facts = {
            "Read": ", ".join(self.study.formats),
            "Observers": f"{len(self.study.observers):,}",
            "Images seen": f"{len(viewings):,} of {self.images:,}",
        }
        if points := sum(len(viewing.points) for viewing in viewings):
            facts["Clicks" if self.timed else "Fixations"] = f"{points:,}"
        facts["Instances"] = (
            f"{self.instances:,}, {self.hard:,} {'timed out' if self.timed else 'hard'}"
        )
        if self.median_delay_ms is not None:
            name, without = ("time", "lower bounds") if self.timed else ("delay", "hard samples")
            facts[f"Median {name}"] = f"{self._times(self.median_delay_ms)}, without the {without}"
        if self.scale is not None:
            ranks = self.scale.ranks(self.delays)
            names = enumerate(rank_names(self.scale.num_ranks), 1)
            facts["Cut points"] = self._times(*self.scale.cuts_ms)
            facts["Ranks"] = ", ".join(f"{name}: {(ranks == k).sum():,}" for k, name in names)
        if agreement := self.agreement:
            facts["Split-half agreement"] = (
                f"same rank {agreement.same_rank:.0%} (chance {agreement.by_chance:.0%})"
                + ("" if agreement.spearman is None else f", Spearman {agreement.spearman:.2f}")
            )
        return facts

    def __str__(self) -> str:
        lines = [f"{name + ':':22}{value}" for name, value in self.facts().items()]
        return "\n".join((*lines, *(f"note: {note}" for note in self.notes)))
