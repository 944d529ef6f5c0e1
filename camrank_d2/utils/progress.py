"""A progress bar for long work."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show progress through `items` on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich import console, progress

    def shown() -> Iterator[Item]:
        columns = ("{task.description}", progress.BarColumn(), progress.MofNCompleteColumn())
        with progress.Progress(
            *columns,
            progress.TimeRemainingColumn(),
            "left",
            console=console.Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,  # one video can take minutes
        ) as bar:
            yield from bar.track(items, total, description=description)

    return shown()
