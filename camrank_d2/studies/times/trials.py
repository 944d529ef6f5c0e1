"""From responses to trials: for each object and showing, whether and when it was found."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import CamrankError
from ...io.dataset import Sample
from ...structures import rle
from ...utils.progress import track
from ..experiment import Display, LogOptions
from ..experiment.columns import some
from ..experiment.geometry import on_instance, place
from ..experiment.log import Log
from ..experiment.observers import copied, without_named
from ..experiment.scale import RankScale
from ..experiment.study import Study
from ..experiment.table import changes, last_number
from .responses import CHOOSE_ROWS, read_responses
from .survival import Searches
from .timing import check_times, with_limit

_NEVER_IN = 5  # trials without a response, after which an observer is worth a look


def read_trials(
    files: Sequence[Path],
    samples: Sequence[Sample],
    options: LogOptions,
    display: Display,
    scale: RankScale,
    notes: list[str],
) -> tuple[Study, Searches, list[tuple[int, int]]]:
    """Also gives, for each of the searches' objects, its sample's index and its own."""
    log = read_responses(files, samples, options, notes)
    rows = without_named(log.rows, options.leave_out)
    shown = rows[["sample", "observer"]]
    # With nothing to find, or nothing outlined, there is no search time.
    rows = rows[np.array([bool(_targets(sample)) for sample in samples])[rows["sample"]]]
    if rows.empty:
        raise CamrankError(f"{log.sources[0].name} names no image that has an instance")
    check_times(log, rows, options.clock)
    rows = rows[~copied(rows, ("time", "x", "y"), notes)]
    rows = with_limit(log, _showings(log, rows, options.repeats, notes), scale.limit_ms)
    _remark(rows, notes)

    clicked = rows["has_positions"] & ~rows["timed_out"]
    clicks = place(log, rows[clicked], samples, display, options.trust_positions, notes)
    seen = shown[shown["observer"].isin(rows["observer"])]
    study = Study.gather(log, seen, clicks.assign(onset=clicks["time"]), samples, notes)
    rows = rows.assign(
        x=clicks["x"],
        y=clicks["y"],
        inside=clicks["inside"].reindex(rows.index, fill_value=False),
        person=pd.Index(study.observers).get_indexer(rows["observer"]),
    )
    objects, outcomes = [], []
    for number, own in track(list(rows.groupby("sample")), "Measuring times"):
        _check_instances(log, own, samples[number])
        columns = {name: own[name].to_numpy() for name in own}
        for target, mask in _targets(samples[number]).items():
            if len(found := _outcomes(columns, target, mask, scale.tolerance)):
                objects.append((number, target))
                outcomes.append(found)
    return study, Searches.gather(outcomes), objects


def _targets(sample: Sample) -> dict[int, rle.Rle]:
    """The instances that can be timed, by their index."""
    return {n: a.segmentation for n, a in enumerate(sample.annotations or ()) if not a.crowd}


def _showings(log: Log, rows: pd.DataFrame, repeats: str | None, notes: list[str]) -> pd.DataFrame:
    """Number the showings. One may take several rows: clicks, or a wrong response and another."""
    rows = rows.assign(
        object=rows["instance"].fillna(0), order=last_number(rows["trial"].to_numpy())
    )
    rows["position"] = rows.groupby(["source", "observer"]).cumcount()
    pair = ["observer", "sample", "object"]
    rows = rows.sort_values([*pair, "source", "order"], kind="stable")
    unfinished = (rows["has_positions"] | rows["wrong"]) & ~rows["timed_out"]
    later = (rows["time"].fillna(np.inf).diff() > 0) | (
        (rows["trial"] != "") & rows["has_positions"]
    )
    same = ~changes(*(rows[name].to_numpy() for name in (*pair, "source", "trial")))
    rows["showing"] = (~(same & later & unfinished.shift(fill_value=False))).cumsum()
    again = rows["showing"] != rows.groupby(pair)["showing"].transform("min")
    _refuse_screens(log, rows, pair, repeats)
    if repeats == "all" or not again.any():
        return rows
    if repeats is None and (unclear := rows[again & rows["anonymous"]]).size:
        raise CamrankError(
            f"{log.place(unclear.iloc[0])}: {some(unclear['image'][:1])} is listed again, and no "
            "column names the observer. Pass --column observer=NAME, or --repeats all to count "
            "every row, or --repeats first if one person saw it again"
        )
    # Somebody who has seen an image knows where to look.
    notes.append(
        f"{rows['showing'][again].nunique():,} repeat showings of an image to an observer are "
        "left out. --repeats all counts them."
    )
    return rows[~again]


def _refuse_screens(log: Log, rows: pd.DataFrame, pair: list[str], repeats: str | None) -> None:
    """A fixation cross or feedback may carry its trial's image, and so pass for a response."""
    above = rows.groupby([*pair, "source"])[["position", "showing", "screen", "time"]].shift()
    new_showing, new_screen = (rows[name] != above[name] for name in ("showing", "screen"))
    doubtful = new_showing & (repeats is None) | new_screen & (new_showing | rows["wrong"])
    doubtful &= rows["position"] == above["position"] + 1
    doubtful &= rows["time"].fillna(0) != above["time"].fillna(0)
    if doubtful.any():
        row = rows[doubtful].iloc[0]
        screens = (above["screen"][doubtful].iloc[0], row["screen"])
        found = f"{log.place(row)}: {some([row['image']])} is in consecutive rows"
        if screens[0] != screens[1]:
            raise CamrankError(f"{found}, of the kinds {some(screens)}; {CHOOSE_ROWS}")
        raise CamrankError(
            f"{found}. If they are the screens of one trial, {CHOOSE_ROWS}. If not, pass "
            f"{'--column observer=NAME, or ' * bool(row['anonymous'])}--repeats first or all"
        )


def _remark(rows: pd.DataFrame, notes: list[str]) -> None:
    if not (rows["has_positions"] | (rows["wrong"] & ~rows["timed_out"])).any():
        notes.append(
            "Every response counts as a find: no column marks one as wrong, or has clicks."
        )
    if count := rows["timed_out"].sum():
        notes.append(f"{count:,} of {rows['showing'].nunique():,} trials timed out.")
    own = rows.groupby("observer")["timed_out"]
    if len(idle := own.size().index[own.all() & (own.size() >= _NEVER_IN)]):
        notes.append(
            f"Observers who never responded count as timed out; see --leave-out: {some(idle, 12)}"
        )


def _check_instances(log: Log, rows: pd.DataFrame, sample: Sample) -> None:
    count, named = len(sample.annotations or ()), rows["instance"].notna()
    if (odd := named & ~rows["instance"].isin(range(1, count + 1))).any():
        row = rows[odd].iloc[0]
        raise CamrankError(
            f"{log.place(row)}: {sample.name} has no instance {row['instance']:g}; "
            f"number its instances from 1 to {count}, in the dataset's order"
        )
    unclear = ~named & ~rows["has_positions"] & ~rows["timed_out"] & ~rows["wrong"]
    if len(_targets(sample)) > 1 and unclear.any():
        raise CamrankError(
            f"{log.place(rows[unclear].iloc[0])}: {sample.name} has {count} instances, and the row "
            "does not say which was found. Pass --column instance=NAME, or the click's position "
            "with --column x=NAME --column y=NAME"
        )


def _outcomes(
    rows: Mapping[str, np.ndarray], target: int, mask: rle.Rle, tolerance: float
) -> np.ndarray:
    """(showings, 3) observer, time, and 1 if found. Unfound, the time is the showing's last."""
    about = np.isin(rows["object"], (0, target + 1))
    showing, person, time, inside = (
        rows[name][about] for name in ("showing", "person", "time", "inside")
    )
    found = ~(rows["has_positions"] | rows["wrong"] | rows["timed_out"])[about]
    if inside.any():
        points = np.column_stack([rows["x"], rows["y"]])[about][inside]
        found[inside] = on_instance(rle.decode(mask), points, tolerance)
    order = np.lexsort((np.where(found, time, -time), ~found, showing))
    return np.column_stack([person, time, found])[order[changes(showing[order])]]
