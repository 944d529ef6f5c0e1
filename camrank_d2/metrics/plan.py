"""From what the user typed to the jobs to run, checked before any image is scored."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import CamrankError
from .catalogue import FAMILIES, SLOW, family_of, metrics_of
from .on_disk import GroundTruth, Predictions, kind_of
from .runner import Job

# Folders that say what they hold, not whose it is: CAMO/test/GT is called CAMO.
_GENERIC = {"gt", "gt_object", "mask", "masks", "fix", "fixation", "rank", "test", "inference"}
_GENERIC |= {"annotations.json"}


def named_folders(arguments: Sequence[str]) -> dict[str, Path]:
    """Each `DIR` or `NAME=DIR` by its name."""
    folders: dict[str, Path] = {}
    for argument in arguments:
        name, equals, rest = argument.partition("=")
        if Path(argument).exists() or not equals:
            name, rest = "", argument
        path = Path(rest).expanduser()  # the shell leaves a ~ after NAME= alone
        if not rest or not path.exists():
            raise CamrankError(f"{rest or argument}: no such folder")
        parts = reversed(path.absolute().parts)
        name = name or next(part for part in parts if part.lower() not in _GENERIC)
        if name in folders:
            raise CamrankError(
                f"{folders[name]} and {path} would both be called {name!r}: give each as NAME=DIR"
            )
        folders[name] = path
    return folders


def plan(
    methods: dict[str, Path],
    datasets: dict[str, Path],
    *,
    kind: str | None,
    num_ranks: int,
    points: Sequence[Path] = (),
    metrics: Sequence[str] = (),
) -> list[Job]:
    """Every method on every dataset. With several datasets, a method has a subfolder for each."""
    if unknown := [name for name in metrics if family_of(name) is None]:
        known = " ".join(name for family in FAMILIES for name in metrics_of(family))
        raise CamrankError(f"no metric is named {unknown[0]!r}; there are: {known}")
    families = [f for f in FAMILIES if not metrics or f in map(family_of, metrics)]
    quick = bool(metrics) and not set(metrics) & set(SLOW)
    if points and len(points) != len(datasets):
        raise CamrankError("give one --points for each --gt, in the same order")

    jobs = []
    for index, (dataset, root) in enumerate(datasets.items()):
        held = kind or ("fixation" if points else kind_of(root, *methods.values()))
        truth = GroundTruth(root, held, num_ranks, points[index] if points else None)
        for method, folder in methods.items():
            if (folder / dataset).is_dir():
                folder /= dataset
            elif len(datasets) > 1:
                raise CamrankError(
                    f"{folder} has no folder {dataset}: with several --gt, each --pred holds one "
                    "per dataset; name the datasets after them with --gt NAME=DIR"
                )
            predictions = Predictions(folder, truth, held)
            jobs.append(Job(method, dataset, predictions, truth, families, quick))
    return jobs
