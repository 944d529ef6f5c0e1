from types import SimpleNamespace

import pytest

from camrank_d2.errors import CamrankError
from camrank_d2.io.decisions import DECISIONS, Decisions, Judged, decide, judge, key_of


def photo(fingerprint="f1", file_name="a.jpg"):
    return SimpleNamespace(fingerprint=fingerprint, file_name=file_name, height=40, width=60)


def test_a_decision_follows_the_content_and_not_the_name(tmp_path):
    Decisions(tmp_path).add([decide(photo(), True, []), decide(photo(None, "old.jpg"), True, [])])
    decisions = Decisions(tmp_path)
    assert decisions.of(photo("f1", "renamed.jpg")).checked
    assert decisions.of(photo("another card", "a.jpg")) is None
    assert decisions.of(photo("another card", "old.jpg")) is None
    decisions.rekey({key_of(photo(None, "old.jpg")): "predicted again"})
    assert Decisions(tmp_path).of(photo("predicted again", "renamed.jpg")).checked
    assert Decisions(tmp_path).of(photo(None, "old.jpg")) is None


def test_verdicts_carry_over_to_another_models_objects(box):
    moth, stump, missed = box(0, 0, 20, 20, 0.9), box(30, 0, 50, 20, 0.8), box(0, 25, 9, 35, 0.2)
    objects = [Judged(moth, "accepted", "moth"), Judged(stump, "rejected")]
    new = [box(40, 30, 50, 40, 0.9), box(30, 0, 50, 19, 0.7), box(1, 0, 20, 20, 0.6)]
    rows = judge(new, decide(photo(), True, [*objects, Judged(missed, "accepted", "owl")]))
    assert [row.instance.box for row in rows] == [*(found.box for found in new), missed.box]
    assert [row[1:3] for row in rows] == [
        ("rejected", ""),
        ("rejected", ""),
        ("accepted", "moth"),
        ("added", "owl"),
    ]
    partly = judge(new, decide(photo(), False, objects[1:]))
    assert [row.verdict for row in partly] == ["", "rejected", ""]


def test_a_drawn_object_does_not_bring_back_the_outline_that_it_replaced(box):
    poor, drawn = box(0, 0, 20, 20, 0.9), box(0, 0, 20, 19, 1.0)
    rows = judge([poor], decide(photo(), True, [Judged(drawn, "added"), Judged(poor, "rejected")]))
    assert [(row.instance, row.verdict) for row in rows] == [(poor, "rejected"), (drawn, "added")]


def test_undo_goes_back_a_step_at_a_time(tmp_path, box):
    decisions = Decisions(tmp_path)
    decisions.add([decide(photo(), True, [Judged(box(0, 0, 9, 9, 1), "added", "é")])], "drew")
    decisions.add([decide(photo(), True, [])] * 2, "emptied")
    with pytest.raises(CamrankError, match="decided since"):
        decisions.undo(1)
    decisions.undo(2)
    assert Decisions(tmp_path).last.what == "drew"
    assert Decisions(tmp_path).of(photo()).kept == [Judged(box(0, 0, 9, 9, 1), "added", "é")]
    decisions.undo(1)
    assert Decisions(tmp_path).of(photo()) is None


def test_a_file_that_was_padded_with_nuls_opens(tmp_path):
    Decisions(tmp_path).add([decide(photo(), True, [])])
    (tmp_path / DECISIONS).write_bytes(bytes(900) + (tmp_path / DECISIONS).read_bytes())
    assert Decisions(tmp_path).of(photo()).checked


def test_a_kill_at_any_byte_loses_only_the_line_in_flight(tmp_path):
    decisions = Decisions(tmp_path)
    decisions.add([decide(photo("1"), True, [])])
    start = decisions.path.stat().st_size
    decisions.add([decide(photo("2"), True, [])])
    whole = decisions.path.read_bytes()
    for end in (*range(start, len(whole), 13), len(whole) - 1):
        decisions.path.write_bytes(whole[:end])
        Decisions(tmp_path).add([decide(photo("3"), True, [])])
        kept = "".join(name for name in "123" if Decisions(tmp_path).of(photo(name)))
        assert kept == ("123" if end == len(whole) - 1 else "13")


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_an_editors_marks_are_read_and_damage_is_named(tmp_path, ending):
    Decisions(tmp_path).add([decide(photo(), True, [])])
    path = tmp_path / DECISIONS
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", 2 * ending))
    assert Decisions(tmp_path).of(photo()).checked
    path.write_bytes(path.read_bytes() + b"[1]\n")
    with pytest.raises(CamrankError, match="line 3 of .*decisions.jsonl"):
        Decisions(tmp_path)
