"""The dataset that `label` starts from, and the one that it writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...datasets.convert import write_dataset
from ...datasets.faults import header_faults
from ...datasets.pieces import split_objects
from ...datasets.readers import SourceOptions, read_source
from ...errors import CamrankError
from ...io.dataset import INFO_KEYS, Annotation, Dataset, Sample
from ...structures.ranks import rank_names
from ...utils.findings import Findings
from ...utils.folders import new_folder
from ...utils.progress import track
from .scale import RankScale


@contextmanager
def labelling(
    source: Path,
    inputs: Sequence[Path | None],
    output: Path,
    options: SourceOptions | None,
    instances_from_masks: bool,
    overwrite: bool,
    notes: list[str],
) -> Iterator[tuple[Dataset, Path]]:
    """The source without an earlier study's ranks, and a folder that becomes `output`."""
    with new_folder(output, overwrite, [source, *filter(None, inputs)], command="label") as folder:
        findings = Findings()
        dataset = read_source(source, replace(options or SourceOptions(), scratch=folder), findings)
        findings.faults += (fault for sample in dataset.samples for fault in header_faults(sample))
        findings.raise_faults(
            "`camrank convert` can mend or skip these; then label what it writes."
        )
        target = output.resolve()
        if any(sample.image.resolve().is_relative_to(target) for sample in dataset.samples):
            raise CamrankError(f"{output} holds the source's photos; choose another output")
        notes += findings.warnings
        if crowds := sum(a.crowd for sample in dataset.samples for a in sample.annotations or ()):
            notes.append(
                f"{crowds:,} crowd regions stay unranked. If they are objects, label what "
                "`camrank convert --crowds-as-objects` writes."
            )

        samples = dataset.samples
        info = {key: value for key, value in dataset.info.items() if key not in INFO_KEYS}
        if instances_from_masks and any(s.annotations is None and s.mask_file for s in samples):
            samples = tuple(map(_with_instances, track(samples, "Finding instances")))
            info["instances_derived_from"] = "masks"
        yield replace(dataset, samples=tuple(map(_unranked, samples)), info=info), folder


def _with_instances(sample: Sample) -> Sample:
    if sample.annotations is not None or (mask := sample.mask()) is None:
        return sample
    # A mask of specks alone is no proof that nothing is there.
    found = tuple(map(Annotation, split_objects(mask)))
    return replace(sample, annotations=found or (None if mask.any() else ()))


def _unranked(sample: Sample) -> Sample:
    kept = (
        Annotation(a.segmentation, crowd=a.crowd, extra=a.extra) for a in sample.annotations or ()
    )
    return replace(sample, annotations=sample.annotations and tuple(kept))


def write_ranked(
    dataset: Dataset, scale: RankScale | None, delays: np.ndarray, folder: Path, notes: list[str]
) -> Dataset:
    """Write a dataset whose samples have their ranks, with the scale that made them."""
    if scale is None:
        return write_dataset(replace(dataset, rank_names=()), folder)
    if empty := set(range(1, scale.num_ranks + 1)) - set(scale.ranks(delays).tolist()):
        ranks = ", ".join(map(str, sorted(empty)))
        notes.append(f"No instance has rank {ranks}. --cuts or --num-ranks can change the scale.")
    names, info = rank_names(scale.num_ranks), dataset.info | scale.info()
    return write_dataset(replace(dataset, rank_names=names, info=info), folder)


def file_name(sample: Sample) -> str:
    return sample.name.removesuffix(sample.image.suffix) + sample.image.suffix
