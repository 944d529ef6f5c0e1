"""A study's files as one frame of rows, each about an observer and one of the dataset's images."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...io.dataset import Sample
from ...media.photos import fold, unique_names
from ...utils.progress import track
from .columns import IncompleteTable, chosen_rows, some
from .headers import TableKind
from .options import LogOptions
from .sheets import SUFFIXES, Sheet, read_sheets
from .stimuli import ImageIndex, bare_name
from .table import Table, recode

_UNDECODED = re.compile(r"\\x[89a-f][0-9a-f]")
_GAZEPOINT_SUMMARY = "Data_Summary_export"  # written beside each observer's gaze


@dataclass(frozen=True)
class Axes:
    """What a table says of its x and y. `space` is where they count from:

    screen: the placement must be given. image: they are on the image, however it was shown.
    unstated: they are taken for the image's, unless a placement is given.
    """

    space: str
    units: str = "pixels"
    origin: str = "top-left"

    @classmethod
    def of(cls, sheet: Sheet, options: LogOptions) -> "Axes":
        unit = sheet.header.unit("x") if "x" in sheet.header.matches else ""
        plain = not sheet.header.format.signs and not {"x", "y"} & set(options.columns)
        # MCS is Tobii's Media Coordinate System.
        space = "image" if unit.startswith("mcs") else "unstated" if plain else "screen"
        return cls(space, "fractions" if "norm" in unit else "pixels")


@dataclass(frozen=True)
class Source:
    name: str
    format: str
    axes: Axes
    recording_clock: bool = False  # times never count from the stimulus


@dataclass(frozen=True)
class Log:
    """`rows` has at least source (an index), line, observer, image, x and y."""

    rows: pd.DataFrame
    sources: Sequence[Source]

    @classmethod
    def join(cls, tables: Sequence[tuple[Source, dict[str, np.ndarray]]]) -> "Log":
        """Takes the columns out of `tables`, so that memory holds each only once."""
        sources, parts = zip(*tables, strict=True)
        lengths = [len(part["line"]) for part in parts]
        columns = {name: np.concatenate([p.pop(name) for p in parts]) for name in list(parts[0])}
        columns["source"] = np.repeat(np.arange(len(parts), dtype=np.int32), lengths)
        series = {name: pd.Series(c, dtype=c.dtype, copy=False) for name, c in columns.items()}
        return cls(pd.DataFrame(series, copy=False), sources)

    def place(self, row: pd.Series) -> str:
        return f"{self.sources[int(row['source'])].name}, line {int(row['line'])}"

    def whose(self, rows: pd.DataFrame) -> str:
        """The first row's file, and the rows' observers, to start a message."""
        names = rows["observer"].unique()
        file = self.sources[int(rows["source"].iloc[0])].name
        return f"{file}, observer{'s' * (len(names) > 1)} {some(names, 12)}"


def find_logs(paths: Sequence[Path], what: str) -> list[Path]:
    """The files, and the tables at any depth in the folders, each once."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise CamrankError(f"{path}: no such {what} file or folder")
        found = [path]
        if path.is_dir():
            held = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and not file.name.startswith(_GAZEPOINT_SUMMARY)
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            ]
            found = [file for file in held if file.suffix.lower() in SUFFIXES]
            # Reading one of these says what to export in its place.
            found = found or [file for file in held if file.suffix.lower() in (".asc", ".edf")]
        if not found:
            raise CamrankError(f"{path} holds no {what} tables ({', '.join(SUFFIXES)})")
        for file in found:
            files.setdefault(file.resolve(), file)
    if not files:
        raise CamrankError(f"no {what} files were given")
    return list(files.values())


def named_sheets(
    files: Sequence[Path], kind: TableKind, options: LogOptions
) -> Iterator[tuple[Sheet, str]]:
    """Each table, with a name for its observer in case no column has one."""
    for role in options.columns:
        if role not in kind.roles:
            raise CamrankError(f"--column {role}=...: the roles are {', '.join(kind.roles)}")
    for file, stem in track(list(zip(files, unique_names(files), strict=True)), "Reading tables"):
        for sheet in read_sheets(file, kind, options):
            yield replace(sheet, rows=chosen_rows(sheet, options)), f"{stem} {sheet.title}".strip()


def who_saw_what(table: Table, image: np.ndarray, default_observer: str) -> dict[str, np.ndarray]:
    """The (N,) line, observer and image of each row."""
    if not len(table):
        raise IncompleteTable(f"{table.source} has no rows below its header; export it again")
    if (image == "").all():
        raise IncompleteTable(f"{table.source}: no row names an image; check --column image=NAME")
    table.refuse(
        recode(image, _UNDECODED.search).astype(bool),
        "the image's name is not UTF-8; pass --encoding, such as --encoding cp1252",
    )
    observer = recode(table.text("observer"), fold)
    if (observer == "").all():
        observer[:] = fold(default_observer)
    table.refuse((image != "") & (observer == ""), "the row has no observer")
    return {"line": table.lines, "observer": observer, "image": image}


def table_remarks(counts: Mapping[str, int], tables: int) -> list[str]:
    return [f"In {count} of {tables} tables, {text}" for text, count in counts.items()]


def on_samples(log: Log, samples: Sequence[Sample], notes: list[str]) -> Log:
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
