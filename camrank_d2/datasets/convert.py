"""Turning a source into a self-contained dataset folder."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..errors import CamrankError
from ..io.dataset import Annotation, Dataset, Sample, load_dataset, save_dataset
from ..media.images import read_photo
from ..structures import rle
from ..structures.prediction import Outliner
from ..utils.findings import Findings
from ..utils.folders import new_folder
from ..utils.progress import track
from .faults import header_faults, inspect_files, inversion, sound_annotations
from .negatives import read_negatives
from .pieces import split_objects
from .readers import SourceOptions, read_source


def convert(
    src: Path | None,
    output: Path,
    options: SourceOptions,
    *,
    instances_from_masks: bool = False,
    outliner: Outliner | None = None,
    negatives: Sequence[Path] = (),
    skip_empty: bool = False,
    skip_faulty: bool = False,
    overwrite: bool = False,
) -> tuple[Dataset, list[str]]:
    """Write `src` and the photos of nothing as a dataset. Returns it, and warnings for the user."""
    inputs = [*filter(None, [src, options.images]), *negatives]
    with new_folder(output, overwrite, inputs, command="convert") as staging:
        findings = Findings()
        options = replace(options, scratch=staging, as_targets=outliner is not None)
        dataset = read_source(src, options, findings) if src else Dataset(staging, ())
        given = (*dataset.samples, *read_negatives(negatives, dataset.samples, findings))
        samples, derived = [], False
        for position, sample in enumerate(track(given, "Checking")):
            before = len(findings.faults)
            with findings.collect():
                sample = _outlined(sample, outliner) if outliner else sample
            if len(findings.faults) > before:
                continue
            sample = _tidied(sample, findings)
            if faults := header_faults(sample):
                findings.faults += faults
                continue
            mask = inspect_files(sample, findings)
            findings.warnings += inversion(sample, mask)
            empty = mask is not None and not mask.any()
            if len(findings.faults) > before or (
                skip_empty and empty and position < len(dataset.samples)
            ):
                continue
            if sample.annotations is None and empty:
                sample = replace(sample, annotations=())
            elif sample.annotations is None and mask is not None and instances_from_masks:
                # A mask of specks alone is no proof that nothing is there.
                found = tuple(map(Annotation, split_objects(mask))) or None
                sample, derived = replace(sample, annotations=found), True
            samples.append(sample)
        if not skip_faulty or not samples:
            findings.raise_faults(
                "--skip-faulty leaves out images with a fault." if samples else ""
            )
        if not any(s.has_mask or s.fixation_file or s.fixation_points for s in samples):
            raise CamrankError(
                f"{src} has no labelled images (in GT, Fix, Instance or Rank) or label files; "
                "photos with nothing in them are given with --negatives"
            )
        info = dataset.info | ({"instances_derived_from": "masks"} if derived else {})
        info |= (
            {"model_labelled": "the outlines of objects that had only a box"} if outliner else {}
        )
        dataset = replace(dataset, samples=tuple(samples), info=info)
        # A COCO file elsewhere may name photos that an earlier result holds.
        read = (file.resolve() for sample in samples for file in sample.files)
        if any(
            file.is_relative_to(output.resolve()) for file in read if staging not in file.parents
        ):
            raise CamrankError(f"{output} holds the source's photos; choose another output")
        write_dataset(dataset, staging)
    return load_dataset(output), findings.warnings + [f"left out: {f}" for f in findings.faults]


def _outlined(sample: Sample, outliner: Outliner) -> Sample:
    """Each object that has only a box gets a model's outline, and is marked so."""
    photo, objects = cache(lambda: read_photo(sample.image)), []
    for found in sample.annotations or ():
        if found.fault:
            raise CamrankError(f"{sample.image}: {found.fault}")
        if found.box:
            x, y, width, height = rle.bbox(found.segmentation)  # the part that is on the photo
            mask, guessed = outliner(photo(), (x, y, x + width, y + height))
            extra = found.extra | {"outline": "ellipse" if guessed else "model-labelled"}
            found = replace(found, segmentation=rle.encode(mask), box=None, extra=extra)
        objects.append(replace(found, extra={k: v for k, v in found.extra.items() if k != "id"}))
    return replace(sample, annotations=tuple(objects)) if objects else sample


def _tidied(sample: Sample, findings: Findings) -> Sample:
    """Without the empty and repeated annotations that stray clicks leave."""
    kept = sound_annotations(sample.annotations or ())
    if dropped := len(sample.annotations or ()) - len(kept):
        findings.warnings.append(f"{sample.image}: dropped {dropped} empty or repeated annotations")
        return replace(sample, annotations=kept or None)
    return sample


def write_dataset(dataset: Dataset, output: Path) -> Dataset:
    """Copy the samples' files under `output`, byte for byte, and write `annotations.json`.

    Files that are already under `output` stay where they are.
    """
    output.mkdir(parents=True, exist_ok=True)
    root = output.resolve()

    def bring(file: Path, folder: str, name: str) -> Path:
        place = file.parent.resolve() / file.name
        if place.is_relative_to(root):
            return output / place.relative_to(root)
        copy = output / folder / f"{name}{file.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        return copy

    samples = tuple(
        replace(
            sample,
            image=bring(sample.image, "images", sample.name),
            mask_file=sample.mask_file and bring(sample.mask_file, "masks", sample.name),
            fixation_file=sample.fixation_file
            and bring(sample.fixation_file, "fixations", sample.name),
        )
        for sample in track(dataset.samples, "Copying")
    )
    written = replace(dataset, root=output, samples=samples)
    save_dataset(written)
    return written
