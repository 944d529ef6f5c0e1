"""What a user can say about a study's files that the files do not say themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import CamrankError
from .headers import MS_PER_UNIT, unit_name

_CHOICES = {
    "clock": ("stimulus", "first-fixation", "durations"),
    "eye": ("both", "left", "right"),
    "decimal": ("point", "comma"),
    "repeats": ("first", "all"),
}


@dataclass(frozen=True)
class LogOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> column name
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)  # column -> values of its rows
    time_unit: str | None = None  # s, ms, us or ns
    clock: str | None = None  # what times count from, where a file has no stimulus onset
    eye: str = "both"
    decimal: str | None = None
    encoding: str | None = None
    everyone_saw_all: bool = False  # an observer with no row for an image saw it all the same
    leave_out: Sequence[str] = ()  # observers
    trust_positions: bool = False  # even if another geometry fits the objects far better
    repeats: str | None = None  # which showings of one image give reaction times

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise CamrankError(f"--{name} {value}: choose from {', '.join(choices)}")
        if self.time_unit is not None and unit_name(self.time_unit) not in MS_PER_UNIT:
            raise CamrankError(f"--time-unit {self.time_unit}: choose from s, ms, us, ns")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise CamrankError(f"--encoding {self.encoding}: unknown; try cp1252") from None
