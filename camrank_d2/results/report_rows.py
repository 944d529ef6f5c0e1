"""A photo as the page's scripts read it: a row to filter and sort by, and details to draw from."""

import os
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..io.decisions import REJECTED, Decision, Judged, judge
from ..io.entries import Entry, Omitted, printable
from .previews import outline, shown_candidates

Fields = dict[str, Any]


def objects_of(entry: Entry, decision: Decision | None) -> list[Judged]:
    """The model's objects, those that a person added, and candidates that the slider can reach."""
    objects = judge(entry.found, decision)
    if decision and decision.checked:
        return objects
    weak = shown_candidates(entry.candidates)
    # One that was accepted is among the added objects already.
    return objects + [f for f in judge(weak, decision)[: len(weak)] if f.verdict in ("", REJECTED)]


def describe(
    entry: Entry, decision: Decision | None, scores: Mapping[str, float]
) -> tuple[Fields, Fields]:
    objects = objects_of(entry, decision)
    shown = entry.shown or {}
    models = (*entry.found, *entry.candidates)
    traced = {id(f): path for f, path in zip(models, shown.get("outlines", ()), strict=False)}
    values = dict(scores)
    if entry.doubt is None and entry.mean_uncertainty is not None:
        values["uncertainty"] = entry.mean_uncertainty
    looked = "instances" in entry.outputs
    row = _given(
        path=printable(entry.path),
        seconds=_round(entry.frame_time_s, 2),
        status=None if looked else entry.status,
        checked=(decision and decision.checked) or None,
        doubt=_round(entry.doubt, 4),
        taken=entry.taken_at,
        values={key: round(value, 6) for key, value in values.items()} or None,
        objects=[_object(*pair) for pair in zip_longest(objects, entry.recurring)]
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
        source=Path(entry.source).as_uri() if entry.source else None,
        top=_round(entry.top_score, 4),
        camera=entry.camera or None,
        latitude=entry.latitude,
        longitude=entry.longitude,
        objects=[_drawn(found, traced.get(id(found.instance))) for found in objects] or None,
    )
    return row, details


def describe_unread(omitted: Omitted, path: str) -> tuple[Fields, Fields]:
    row = {"path": printable(path), "status": omitted.status, "unread": True}
    return row, {"file": omitted.file_name, "reason": printable(omitted.reason)}


def layers_of(entry: Entry) -> list[str]:
    """The layers that the page can switch on for this photo."""
    shown = entry.shown or {"layers": entry.views}
    layers = [*shown.get("layers", ()), *(["mask"] if "mask" in shown else [])]
    return [*layers, "instances"] if "instances" in entry.outputs else layers


def _object(found: Judged, group: int | None) -> Fields:
    instance = found.instance
    return _given(
        # Rounded down, so that it never crosses a threshold.
        score=int(instance.score * 10_000 + 1e-9) / 10_000,
        rank=instance.rank,
        expected=_round(instance.expected_rank, 3),
        time=_round(instance.search_time_s, 2),
        verdict=found.verdict or None,
        label=found.label or None,
        group=group,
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
