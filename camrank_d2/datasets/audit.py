"""Every check, over the splits of a dataset together."""

from collections.abc import Sequence
from pathlib import Path

from ..io.dataset import ANNOTATIONS, INFO_KEYS, Dataset
from ..utils.findings import Findings
from ..utils.progress import track
from .duplicates import SAME_PICTURE, duplicate_pairs
from .faults import header_faults, inspect_files, inversion
from .layouts import find_splits
from .readers import SourceOptions, read_source


def audit(paths: Sequence[Path], options: SourceOptions) -> tuple[dict[Path, Dataset], Findings]:
    """Check datasets or sources. A folder that holds `train` and `test` stands for both."""
    findings = Findings()
    datasets = {}
    splits = {split.resolve(): split for path in paths for split in _splits(path)}
    for split in splits.values():
        with findings.collect():
            datasets[split] = read_source(split, options, findings)
            _inspect(datasets[split], findings)
    _compare_scales(datasets, findings)
    _compare_pictures(datasets, findings)
    return datasets, findings


def _splits(path: Path) -> list[Path]:
    if not path.is_dir() or (path / ANNOTATIONS).is_file():
        return [path]
    return find_splits(path) or [path]


def _inspect(dataset: Dataset, findings: Findings) -> None:
    for sample in track(dataset.samples, "Checking"):
        if faults := header_faults(sample):
            findings.faults += faults
            continue
        findings.faults += inversion(sample, inspect_files(sample, findings))


def _compare_scales(datasets: dict[Path, Dataset], findings: Findings) -> None:
    scales = {path: len(d.rank_names) for path, d in datasets.items() if d.rank_names}
    if len(set(scales.values())) > 1:
        counts = ", ".join(f"{path} has {count}" for path, count in scales.items())
        findings.faults.append(f"the number of ranks differs: {counts}; set --num-ranks")
    studies = {
        path: [d.info.get(key) for key in INFO_KEYS]
        for path, d in datasets.items()
        if set(INFO_KEYS) & set(d.info)
    }
    if any(study != next(iter(studies.values())) for study in studies.values()):
        findings.faults.append(
            f"{' and '.join(map(str, studies))} were ranked with different cut points; "
            "label the test split with --cuts-from"
        )


def _compare_pictures(datasets: dict[Path, Dataset], findings: Findings) -> None:
    homes = [path for path, dataset in datasets.items() for _ in dataset.samples]
    samples = [sample for dataset in datasets.values() for sample in dataset.samples]
    closest: dict[tuple[int, Path], tuple[float, int]] = {}  # a line per photo, not per pair
    for first, second, likeness in duplicate_pairs(samples):
        key = (second, homes[first])
        closest[key] = max(closest.get(key, (0, 0)), (likeness, first))
    for (second, home), (likeness, first) in closest.items():
        both = f"{samples[first].image} and {samples[second].image}"
        if home == homes[second]:
            if likeness > SAME_PICTURE:
                findings.warnings.append(f"{both} are the same picture")
        elif likeness > SAME_PICTURE:
            findings.faults.append(f"{both} are the same picture, in two splits; remove one")
        else:
            findings.warnings.append(f"{both} show the same scene, in two splits")
