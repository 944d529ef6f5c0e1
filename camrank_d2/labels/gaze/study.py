"""A study's fixations, placed on a dataset's images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...io.dataset import Sample
from .delays import Viewing
from .display import REMEDY, Display, to_image
from .fixations import tidy_fixations
from .formats import RECTANGLE
from .logs import Log, read_logs
from .options import LogOptions
from .stimuli import ImageIndex, bare_name
from .table import recode

_MOST_OFF_IMAGE = 0.25  # more, and a table that was taken for image pixels is not in them
_TOO_FEW_TO_TELL = 20  # fixations


@dataclass(frozen=True)
class Study:
    observers: tuple[str, ...]
    viewings: Mapping[str, Viewing]  # by sample name; an image that nobody saw is absent
    formats: tuple[str, ...]


def some(names: Iterable[str], most: int = 3) -> str:
    """A few names for a message."""
    names = list(names)
    return ", ".join(repr(name[:80]) for name in names[:most]) + ", ..." * (len(names) > most)


def read_study(
    files: Sequence[Path],
    samples: Sequence[Sample],
    options: LogOptions,
    display: Display | None,
    notes: list[str],
) -> Study:
    log = _on_samples(read_logs(files, options, notes), samples, notes)
    person, observers = pd.factorize(log.rows["observer"].to_numpy(), sort=True)
    log.rows["viewing"] = log.rows["sample"] * len(observers) + person
    seen_sample, seen_by = np.divmod(np.unique(log.rows["viewing"]), len(observers))
    rows = tidy_fixations(log, options, notes)
    shown = _rectangles(log, rows, display)
    sample_of, person = np.divmod(rows["viewing"].to_numpy(), len(observers))
    positions, onsets = rows[["x", "y"]].to_numpy(), rows["onset"].to_numpy()

    viewings = {}
    inside = np.zeros(len(rows), bool)
    for number in np.unique(seen_sample):
        sample = samples[number]
        size = sample.width, sample.height
        part = slice(*np.searchsorted(sample_of, (number, number + 1)))
        rectangle = np.array((display or Display("image")).rectangle(*size))
        rectangles = np.where(np.isnan(shown[part]), rectangle, shown[part])
        points = to_image(positions[part], rectangles, *size)
        inside[part] = on = ((points >= 0) & (points < size)).all(axis=1)
        saw = seen_by[slice(*np.searchsorted(seen_sample, (number, number + 1)))]
        if options.everyone_saw_all:
            saw = np.arange(len(observers))
        who = np.searchsorted(saw, person[part][on])
        viewings[sample.name] = Viewing(saw, who, points[on], onsets[part][on], points[~on])
    _check_geometry(log, rows, inside, display is None and np.isnan(shown).all(), notes)
    _check_extent(log, viewings.values())
    if unseen := [sample.name for sample in samples if sample.name not in viewings]:
        notes.append(f"Nobody saw {len(unseen):,} images, which stay unranked: {some(unseen)}")
    formats = tuple(dict.fromkeys(source.format for source in log.sources))
    return Study(tuple(observers), viewings, formats)


def _on_samples(log: Log, samples: Sequence[Sample], notes: list[str]) -> Log:
    """The rows about the samples' images, with a `sample` column."""
    rows, index = log.rows, ImageIndex(samples)
    firsts = rows.drop_duplicates("image")
    found = {
        name: index.find(name, log.sources[source].name)
        for name, source in zip(firsts["image"], firsts["source"], strict=True)
    }
    unknown = [name for name, number in found.items() if number < 0]
    if len(unknown) == len(found):
        raise CamrankError(
            f"{log.sources[0].name} names none of the images: it has {some(unknown)}, and the "
            f"images are {some(sample.name for sample in samples)}; check --column image=NAME"
        )
    if unknown:
        notes.append(f"{len(unknown):,} stimuli match no image and are left out: {some(unknown)}")
    rows["sample"] = recode(rows["image"].to_numpy(), found.__getitem__).astype(int)
    rows = rows[rows["sample"] >= 0] if unknown else rows

    named = rows.drop_duplicates(["observer", "image"])
    named = named.assign(folder=[bare_name(name).rpartition("/")[0] for name in named["image"]])
    named = named[named["folder"] != ""].drop_duplicates(["observer", "sample", "folder"])
    repeated = named[named.duplicated(["observer", "sample"], keep=False)]
    if len(repeated):
        first = repeated.iloc[0]
        names = repeated["image"][repeated["sample"] == first["sample"]].unique()
        raise CamrankError(
            f"{log.place(first)}: {some(names)} all match the image "
            f"{samples[first['sample']].name!r}; remove the rows that are about another picture"
        )
    return replace(log, rows=rows)


def _rectangles(log: Log, rows: pd.DataFrame, display: Display | None) -> np.ndarray:
    """(N, 4) where the logs themselves put the image; NaN where they do not, or the user does."""
    shown = rows[list(RECTANGLE)].to_numpy(copy=True)
    unknown = np.isnan(shown).any(axis=1) | (display is not None)
    shown[unknown] = np.nan
    if display is None:
        placed = set(rows["source"][~unknown].unique())
        for _, row in rows[unknown].drop_duplicates("source").iterrows():
            source = log.sources[row["source"]]
            if row["source"] in placed or not source.in_image_pixels:
                where = log.place(row) if row["source"] in placed else source.name
                raise CamrankError(
                    f"{where} does not say where the image was on the screen; {REMEDY}"
                )
    return shown


def _check_geometry(
    log: Log, rows: pd.DataFrame, inside: np.ndarray, assumed: bool, notes: list[str]
) -> None:
    off = int((~inside).sum())
    share = f"{off:,} of {len(rows):,} fixations ({off / max(len(rows), 1):.1%}) are off the image"
    suspect = off > max(_MOST_OFF_IMAGE * len(rows), _TOO_FEW_TO_TELL)
    if not inside.any() or (suspect and assumed):
        raise CamrankError(f"{log.sources[0].name}: {share}; {REMEDY}")
    if off:
        notes.append(f"{share} and are left out." + " Check the placement." * suspect)


def _check_extent(log: Log, viewings: Iterable[Viewing]) -> None:
    points = np.concatenate([viewing.points for viewing in viewings])
    if len(points) > 2 and points.max() < 2:
        raise CamrankError(
            f"{log.sources[0].name}: x and y look like fractions, not pixels; for fractions of "
            "the image pass --screen 1x1 --placement stretch"
        )
