"""A photo as the page's scripts read it: a row to filter and sort by, and details to draw from."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

from ..io.decisions import Decision, Judged, judge
from ..io.entries import NOT_REACHED, SKIPPED, Entry, Omitted, printable
from .previews import outline, shown_candidates

Fields = dict[str, Any]
_FOLDERS = re.compile(r"(?:^|(?<=\s))(?:/|[A-Za-z]:\\|\\\\).*[/\\]")  # of a full path in a message


def objects_of(entry: Entry, decision: Decision | None) -> list[Judged]:
    """The model's objects, the candidates that the slider can reach, and those that were added."""
    return judge(entry.found, decision, shown_candidates(entry.candidates))


def describe(
    entry: Entry, path: str, decision: Decision | None, scores: Mapping[str, float]
) -> tuple[Fields, Fields]:
    """The page may be sent to anyone, so it gets neither the photo's place nor its full path."""
    objects = objects_of(entry, decision)
    shown = entry.shown or {}
    models = (*entry.found, *entry.candidates)
    traced = {id(f): path for f, path in zip(models, shown.get("outlines", ()), strict=False)}
    values = dict(scores)
    if entry.doubt is None and entry.mean_uncertainty is not None:
        values["uncertainty"] = entry.mean_uncertainty
    looked, checked = "instances" in entry.outputs, bool(decision and decision.checked)
    row = _given(
        path=printable(path),
        sequence=entry.sequence,
        seconds=_round(entry.frame_time_s, 2),
        status=None if looked else entry.status,
        checked=checked or None,
        doubt=_round(entry.doubt, 4),
        unseen=_round(without_faint(entry).unseen_risk, 4),
        full=entry.at_limit or None,
        taken=entry.taken_at,
        file_time=entry.time_source == "file" or None,
        values={key: round(value, 6) for key, value in values.items()} or None,
        objects=[_object(*pair, checked) for pair in zip_longest(objects, entry.recurring)]
        if looked or decision
        else None,
    )
    details = _given(
        file=entry.file_name,
        url=quote(os.fsencode(entry.name)),
        size=(entry.width, entry.height),
        outputs=[kind for kind in entry.outputs if kind != "instances"] or None,
        views=None if entry.shown else entry.views,
        layers=shown.get("layers"),
        mask=shown.get("mask") or None,
        top=_round(entry.top_score, 4),
        camera=entry.camera or None,
        objects=[_drawn(found, traced.get(id(found.instance))) for found in objects] or None,
    )
    return row, details


def without_faint(entry: Entry) -> Entry:
    """Candidates below the slider's reach go, and their risk joins that of an unseen animal."""
    shown, risk = shown_candidates(entry.candidates), entry.unseen_risk
    if risk is not None:
        faint = (found.risks[1] for found in entry.candidates[len(shown) :] if found.risks)
        risk = 1 - math.prod(1 - each for each in (risk, *faint))
    return replace(entry, candidates=tuple(shown), unseen_risk=risk)


def describe_unread(omitted: Omitted, path: str) -> tuple[Fields, Fields]:
    row = {"path": printable(path), "status": omitted.status, "unread": True}
    if omitted.status == SKIPPED and omitted.reason != NOT_REACHED:
        row["other"] = True  # it is no photo, or none of its own
    reason = _FOLDERS.sub("", omitted.reason.replace(omitted.source, path))
    return row, {"file": omitted.file_name, "reason": printable(reason)}


def layers_of(entry: Entry) -> list[str]:
    """The layers that the page can switch on for this photo."""
    shown = entry.shown or {"layers": entry.views}
    layers = [*shown.get("layers", ()), *(["mask"] if "mask" in shown else [])]
    return [*layers, "instances"] if "instances" in entry.outputs else layers


def _object(found: Judged, group: int | None, checked: bool) -> Fields:
    instance = found.instance
    return _given(
        # Rounded down, so that it never crosses a threshold.
        score=int(instance.score * 10_000 + 1e-9) / 10_000,
        rank=instance.rank,
        expected=_round(instance.expected_rank, 3),
        time=_round(instance.search_time_s, 2),
        risks=instance.risks and [round(risk, 4) for risk in instance.risks],
        verdict=found.verdict or None,
        label=found.label or None,
        group=group,
        out=(checked and not found.verdict) or None,
        guessed=found.guessed or None,
        dismissal=found.dismissal or None,
    )


def _drawn(found: Judged, path: str | None) -> Fields:
    interval = found.instance.search_time_interval_s
    return _given(
        box=[round(side) for side in found.instance.box],
        outline=outline(found.instance) if path is None else path,
        interval=interval and [round(end, 2) for end in interval],
    )


def _given(**fields: Any) -> Fields:
    return {key: value for key, value in fields.items() if value is not None}


def _round(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
