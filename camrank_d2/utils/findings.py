"""What is wrong with a dataset, gathered so that the user sees all of it at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import CamrankError


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)  # would give wrong results
    warnings: list[str] = field(default_factory=list)  # may be intended

    @contextmanager
    def collect(self, where: str = "") -> Iterator[None]:
        """Record an error as a fault, and carry on after the block."""
        try:
            yield
        except CamrankError as error:
            self.faults.append(f"{where}: {error}" if where else str(error))

    def raise_faults(self, advice: str = "", shown: int = 10) -> None:
        if not self.faults:
            return
        lines = self.faults[:shown]
        if len(self.faults) > shown:
            lines.append(f"and {len(self.faults) - shown} more; `camrank check` lists them all")
        if len(self.faults) > 1:
            lines.insert(0, f"{len(self.faults)} faults")
        raise CamrankError("\n  ".join(lines) + (f"\n{advice}" if advice else ""))
