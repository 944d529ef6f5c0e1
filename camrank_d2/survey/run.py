"""A whole `camrank predict` run: guard the folder, predict what is left, copy, and sum up."""

import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CamrankError
from ..io.entries import FAILED, NOT_REACHED, SKIPPED, STATUSES, Json
from ..io.predictions import PredictionFolder
from ..media.fingerprints import file_hash
from ..predictor import BatchPredictor
from ..utils.distributed import on_main
from ..utils.folders import locked
from . import resuming
from .batch import Outcome, predict_into
from .copying import copy_found
from .inputs import Inputs

_MOST_ERRORS = 20  # a card that is pulled out fails thousands of files
_INTERRUPTED = 130


@dataclass(frozen=True)
class Survey:
    given: list[Path]
    inputs: Inputs
    output: Path
    model: str
    options: dict[str, Any]  # of `BatchPredictor`
    maps: str
    frames_per_second: float
    sequence_gap_s: float
    copy_to: Path | None
    resume: bool
    overwrite: bool


def run_survey(survey: Survey) -> None:
    """Every process calls it. The main one prints the result, and exits if it is not whole."""
    with ExitStack() as stack:
        on_main(lambda: stack.enter_context(locked(survey.output)))
        predictor = BatchPredictor(survey.model, **survey.options)
        inputs, notes, threshold = on_main(lambda: _prepare(survey, predictor))
        if threshold != predictor.about.score_threshold:
            options: dict[str, Any] = {**survey.options, "score_threshold": threshold}
            predictor = BatchPredictor(survey.model, **options)
        how = survey.maps, survey.frames_per_second, survey.sequence_gap_s
        outcome = predict_into(survey.output, predictor, inputs, *how)
        code = _conclude(survey, outcome, notes) if outcome else 0
    if code:
        sys.exit(code)


def _prepare(survey: Survey, predictor: BatchPredictor) -> resuming.Resumed:
    """The folder changes only now that the model has loaded."""
    dataset, settings = survey.inputs.dataset, _settings(survey, predictor)
    if dataset and not dataset.category_ids(predictor.about.rank_names):
        raise CamrankError(
            f"{survey.given[0]}: its categories are neither one nor the model's ranks, so the "
            "results cannot have its ids; give the folder of its photos instead"
        )
    if survey.resume and resuming.can_resume(survey.output):
        is_shipped = survey.model == predictor.about.name and not Path(survey.model).exists()
        keeps_threshold = survey.options["score_threshold"] is None
        return resuming.resume(survey.output, settings, survey.inputs, is_shipped, keeps_threshold)
    resuming.begin(survey.output, settings, survey.given, survey.overwrite)
    return resuming.Resumed(survey.inputs, [], predictor.about.score_threshold)


def _settings(survey: Survey, predictor: BatchPredictor) -> Json:
    return {
        "--model": predictor.about.name,
        resuming.MODEL_HASH: file_hash(predictor.model_file)[:12],
        "--only": ",".join(sorted(predictor.outputs)),
        resuming.THRESHOLD: predictor.about.score_threshold,
        "--precision": survey.options["precision"],
        "--thorough": "on" if survey.options["thorough"] else "off",
        "--maps": survey.maps,
        "--frames-per-second": survey.frames_per_second,
    }


def _conclude(survey: Survey, outcome: Outcome, notes: list[str]) -> int:
    summary = outcome.summary
    errors = [each.reason for each in sorted(outcome.omitted) if each.status == FAILED]
    waiting = sum(each.reason == NOT_REACHED for each in outcome.omitted)
    total = sum(summary.by_folder.values(), Counter())
    wanted = sum(total.values()) - sum(each.status == SKIPPED for each in survey.inputs.omitted)
    lines = _table(
        [*sorted(summary.by_folder.items()), *[("in all", total)] * (len(summary.by_folder) > 1)]
    )
    if summary.recurring:
        lines.append(
            f"Places where an object recurs, as a stump would: {len(summary.recurring):,}. "
            "They still count as found."
        )
    lines += notes
    lines.append(
        f"Predicted {wanted - waiting - len(errors):,} of {wanted:,} files. "
        f"Open {survey.output / 'report.html'} or {survey.output / 'photos.csv'}"
    )
    if survey.copy_to and not (outcome.interrupted or outcome.error):
        copied, refused = copy_found(PredictionFolder(survey.output), summary.found, survey.copy_to)
        lines.append(f"Files with an animal in {survey.copy_to}: {copied:,}")
        errors += refused
    if (more := len(errors) - _MOST_ERRORS) > 0:
        errors[_MOST_ERRORS:] = [f"and {more:,} more; photos.csv names each file that failed"]
    errors += [outcome.error] if outcome.error else []
    if outcome.interrupted:
        lines.append("Stopped. To go on, give the same command with --resume.")
    print(*lines, sep="\n", flush=True)
    sys.stderr.writelines(f"error: {error}\n" for error in errors)
    return _INTERRUPTED if outcome.interrupted else int(bool(errors))


def _table(counts: list[tuple[str, Counter[str]]]) -> list[str]:
    rows: list[tuple[str, ...]] = [("folder", *STATUSES)]
    rows += [(name, *(f"{of[status]:,}" for status in STATUSES)) for name, of in counts]
    width = max(len(row[0]) for row in rows)
    return [row[0].ljust(width) + "".join(cell.rjust(9) for cell in row[1:]) for row in rows]
