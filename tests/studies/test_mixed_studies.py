"""Studies that read without an error, and are not what they seem."""

import numpy as np
import pandas as pd
import pytest

from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Annotation, Sample
from camrank_d2.structures import rle
from camrank_d2.studies.experiment import Display, LogOptions
from camrank_d2.studies.gaze.viewings import read_study

PEOPLE = ("ann", "bob", "cy", "di", "ed")


@pytest.fixture(scope="module")
def clean():
    """Ten 800x600 images with a square each, on which half of everybody's fixations land."""
    rng, samples, rows = np.random.default_rng(0), [], []
    for number in range(10):
        corner = rng.integers(20, (660, 460))
        mask = np.zeros((600, 800), bool)
        mask[corner[1] : corner[1] + 120, corner[0] : corner[0] + 120] = True
        samples += [Sample(number, str(number), None, 600, 800, (Annotation(rle.encode(mask)),))]
        for name in PEOPLE:
            points = [*rng.uniform(100, 500, (3, 2)), *(corner + rng.uniform(0, 119, (3, 2)))]
            rows += [(name, number, *p.round(), 300.0 * n) for n, p in enumerate(points)]
    return samples, pd.DataFrame(rows, columns=["observer", "image", "x", "y", "onset_ms"])


@pytest.fixture
def study(clean, tmp_path):
    """Reads the table after `change`s to the rows of `who`; gives it back as it was understood."""
    samples = [Sample(s.id, s.name, tmp_path / "a.jpg", 600, 800, s.annotations) for s in clean[0]]

    def run(display=(), who=None, more=None, change=None, **options):
        table = clean[1].copy()
        chosen = table.eval(who) if who else table.index
        table.loc[chosen] = table.loc[chosen].assign(
            **table.loc[chosen].pipe(change or (lambda _: {}))
        )
        pd.concat([table, more]).to_csv(tmp_path / "gaze.csv", index=False)
        run.notes = []
        found = read_study(
            [tmp_path / "gaze.csv"],
            samples,
            LogOptions(**options),
            Display.parse(*display),
            run.notes,
        )
        run.seen = {name: len(viewing.observers) for name, viewing in found.viewings.items()}
        return [
            (found.observers[v.observers[person]], int(name), *point, onset)
            for name, v in found.viewings.items()
            for person, point, onset in zip(v.observer, v.points.round(2), v.onset_ms, strict=True)
        ]

    return run


def rows(table):
    return list(table.itertuples(index=False, name=None))


def stop(study, *args, **options):
    with pytest.raises(CamrankError) as caught:
        study(*args, **options)
    return str(caught.value)


def test_a_clean_study_is_read_without_a_word(study, clean):
    assert study() == rows(clean[1]) and study.notes == []


@pytest.mark.parametrize(
    ("change", "display", "hint"),
    [
        (lambda t: {"y": 600 - t.y}, (None, None, "bottom-left"), "with --origin bottom-left"),
        (lambda t: {"x": t.x - 400, "y": 300 - t.y}, (None, None, "center"), "--origin centre."),
        (lambda t: {"x": t.x - 400, "y": t.y - 300}, (None, None, "centre-down"), "centre-down"),
        (lambda t: {"x": t.x + 112, "y": t.y + 84}, ("centred", "1024x768"), "--screen 1024x768"),
        (lambda t: {"x": t.x * 0.8, "y": t.y * 0.8}, ("640x480+0+0",), "--placement"),
        (lambda t: {"x": t.x + 80, "y": t.y - 120}, ("800x600+80-120",), "shifted or scaled"),
        (
            lambda t: {"x": t.x * 1.8 + 240, "y": 1080 - t.y * 1.8},
            ("fit", "1920x1080", "bottom-left"),
            "--screen 1920x1080 --placement fit --origin bottom-left",
        ),
        (
            lambda t: {"x": (t.x * 1.8 + 240) / 1920, "y": t.y / 600},
            ("fit", "1920x1080", None, "fractions"),
            "--units fractions",
        ),
        (
            lambda t: {"x": (t.x - 400) / 600, "y": (300 - t.y) / 600},
            ("fit", "1920x1080", None, "height"),
            "height",
        ),
        (
            lambda t: {"x": (t.x - 400) / 960, "y": (300 - t.y) / 540},
            ("centred", "1920x1080", None, "norm"),
            "norm",
        ),
    ],
)
def test_another_geometry_is_asked_about_and_then_read(study, clean, change, display, hint):
    assert hint in stop(study, change=change)
    assert study(display, change=change) == rows(clean[1])


def test_a_wrong_statement_is_questioned_too(study):
    assert "--placement" in stop(study, ("centred", "1024x768"))
    assert "x and y swapped" in stop(study, change=lambda t: {"x": t.y, "y": t.x})
    flipped = study(change=lambda t: {"y": 600 - t.y}, trust_positions=True)
    assert flipped[0][3] == 600 - study()[0][3]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: {"onset_ms": t.onset_ms / 1000}, "--time-unit"),
        (lambda t: {"onset_ms": t.onset_ms * 1000}, "--time-unit"),
        (lambda t: {"onset_ms": t.onset_ms + 4000 * t.image}, "--clock first-fixation"),
        (lambda t: {"onset_ms": t.onset_ms + 1500}, "--clock first-fixation"),
        (lambda t: {"y": 600 - t.y}, "another origin or placement"),
        (lambda t: {"x": t.x + 112, "y": t.y + 84}, "another origin or placement"),
        (lambda t: {"x": t.x + 5000}, "off the image"),
        (lambda t: {"x": t.x / 800, "y": t.y / 600}, "fractions"),
    ],
)
def test_observers_who_differ_from_the_rest_are_named(study, clean, change, cause):
    some = {"who": "observer in ('bob', 'di')", "change": change}
    message = stop(study, **some)
    assert "observers 'bob', 'di':" in message and cause in message
    kept = clean[1].query("observer not in ('bob', 'di')")
    assert study(leave_out=["Bob", "di"], **some) == rows(kept)


@pytest.mark.parametrize("change", [lambda t: t / 1000, lambda t: t + 900_000])
def test_one_trial_that_differs_is_named(study, change):
    message = stop(
        study,
        who="observer == 'cy' and image == 7",
        change=lambda t: {"onset_ms": change(t.onset_ms)},
    )
    assert "observer 'cy', on '7':" in message


@pytest.mark.parametrize("code", [np.nan, 0, -1, -32768, 1e8])
@pytest.mark.parametrize("everyone", [False, True])
def test_where_the_tracker_lost_an_observer_they_missed_nothing(study, clean, code, everyone):
    lost = "observer == 'bob' or (observer == 'di' and image > 7)"
    found = study(who=lost, change=lambda _: {"x": code, "y": code}, everyone_saw_all=everyone)
    assert found == rows(clean[1].query(f"not ({lost})"))
    assert list(study.seen.values()) == [4] * 8 + [3] * 2
    assert "Observers who were never tracked are left out: 'bob'" in study.notes
    assert any("the tracker lost them: 'di'" in note for note in study.notes)


@pytest.mark.parametrize(
    ("name", "part"), [("al", "image >= 0"), ("zed", "image < 3"), ("cy - copy", "image == 0")]
)
def test_a_copied_observer_counts_once(study, clean, name, part):
    copy = clean[1].query(f"observer == 'cy' and {part}").assign(observer=name)
    assert study(more=copy) == rows(clean[1])
    assert f"{name!r} repeats 'cy'" in study.notes[0] and set(study.seen.values()) == {5}
