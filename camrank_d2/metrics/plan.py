"""From what the user typed to the jobs to run, checked before any image is scored."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import CamrankError
from ..io.dataset import Dataset
from ..io.predictions import MANIFEST, PredictionFolder
from ..utils.folders import common_folder
from .catalogue import FAMILIES, METRICS, SLOW, family_of
from .inputs import GroundTruth, Predictions
from .runner import Job
from .scoring import Scorer

RUN_RESULTS = "inference"  # in a run's folder, with a prediction folder for each test set
_KINDS = dict.fromkeys(("fix", "fixation", "fixations", "fixationmaps"), "fixation")
_KINDS |= {"rank": "rank", "ranks": "rank"}
# Folders that say what they hold, not whose it is: CAMO/test/GT is called CAMO.
_GENERIC = {"gt", "gt_object", "mask", "masks", "fix", "fixation", "rank", "test", RUN_RESULTS}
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
        name = name or next(p for p in reversed(path.absolute().parts) if p.lower() not in _GENERIC)
        if name in folders:
            raise CamrankError(
                f"{folders[name]} and {path} would both be called {name!r}: give each as NAME=DIR"
            )
        folders[name] = path
    return folders


def plan(
    methods: dict[str, Path],
    datasets: dict[str, Path],
    kind: str | None,
    num_ranks: int,
    points: Sequence[Path],
    metrics: Sequence[str],
) -> list[Job]:
    """Every method on every dataset."""
    if unknown := [name for name in metrics if family_of(name) is None]:
        raise CamrankError(f"no metric is named {unknown[0]!r}; there are: {' '.join(METRICS)}")
    families = [f for f in FAMILIES if not metrics or f in map(family_of, metrics)]
    quick = bool(metrics) and not set(metrics) & set(SLOW)
    if points and len(points) != len(datasets):
        raise CamrankError("give one --points for each --gt, in the same order")

    jobs = []
    for index, (dataset, root) in enumerate(datasets.items()):
        named = (_KINDS.get(path.absolute().name.lower()) for path in (root, *methods.values()))
        held = kind or ("fixation" if points else next(filter(None, named), None))
        truth = GroundTruth(root, held, num_ranks, points[index] if points else None)
        scorer = Scorer(truth.dataset, families, quick=quick, rank_files=truth.rank_files)
        for method, folder in methods.items():
            folder = _folder_for(folder, dataset, truth.dataset, only=len(datasets) == 1)
            predictions = Predictions(folder, truth)
            scorer.check_ranks(predictions.folder.about.rank_names if predictions.folder else ())
            jobs.append(Job(method, dataset, predictions, truth, scorer))
    return jobs


def _folder_for(method: Path, name: str, dataset: Dataset, only: bool) -> Path:
    """Where a method keeps its predictions for one dataset, which may be the `only` one."""
    results = method if method.absolute().name == RUN_RESULTS else method / RUN_RESULTS
    found = sorted(results.glob(f"*/{MANIFEST}"), key=lambda m: (m.stat().st_mtime, m))
    # A run numbers a folder whose name is taken, so a test set is known by where its photos were.
    if photos := {m.parent.name: Path(PredictionFolder(m.parent).inputs).resolve() for m in found}:
        ours = common_folder({s.image.absolute().parent for s in dataset.samples}).resolve()
        sole = next(iter(photos.values())) if only and len(set(photos.values())) == 1 else None
        for place in (ours, photos.get(f"{name}_test"), photos.get(name), sole):
            if same := [test_set for test_set in photos if photos[test_set] == place]:
                named = [s for s in same if re.fullmatch(rf"{re.escape(name)}(_test)?(-\d+)?", s)]
                return results / (named or same)[-1]  # the newest
        raise CamrankError(
            f"{results} has no predictions for {dataset.root}: evaluate on it, or say which of "
            f"{', '.join(sorted(photos))} it is with --gt NAME=DIR"
        )
    if not (method / name).is_dir() and not only:
        raise CamrankError(
            f"{method} has no folder {name}: with several --gt, each --pred holds one "
            "per dataset; name the datasets after them with --gt NAME=DIR"
        )
    return method / name if (method / name).is_dir() else method
