"""`label --times`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from support.vendors import save_workbook

from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import load_dataset
from camrank_d2.studies.experiment import Display, LogOptions
from camrank_d2.studies.times import label_times
from camrank_d2.studies.times.survival import Searches

# Seconds for ann, bob and cy; None ran out of the 10 s.
TRIALS = {"a": (1, 1.5, 3.5), "b": (2, 3, None), "c": (None, 7, None), "d": (2.5, 4, 2.5)}
MEANT = [("a", 2, False, 3), ("b", 5, False, 2), ("c", 9, True, 1), ("d", 3, False, 3)]
ROWS = [
    (who, image, times[number])
    for number, who in enumerate(("ann", "bob", "cy"))
    for image, times in TRIALS.items()
]
HEAD = "observer,image,rt_s\n"
PLAIN = HEAD + "".join(f"{who},{image}.png,{time or ''}\n" for who, image, time in ROWS)
LIMIT = {"limit_ms": 10_000}


@pytest.fixture
def targets(tmp_path):
    """80x60 photos, each with a square from 10 to 20."""
    labels = np.zeros((60, 80), np.uint8)
    labels[10:20, 10:20] = 1
    for folder in ("Imgs", "Instance"):
        (tmp_path / "targets" / folder).mkdir(parents=True)
        for name in TRIALS:
            Image.fromarray(labels).save(tmp_path / "targets" / folder / f"{name}.png")
    return tmp_path / "targets"


def timed(folder):
    return [
        (sample.name, found.search_time_s, found.timed_out, found.rank)
        for sample in load_dataset(folder).samples
        for found in sample.annotations
    ]


@pytest.fixture
def label(targets, tmp_path):
    def run(*contents, src=targets, limit_ms=None, display=None, cuts_ms=None, **options):
        files = [tmp_path / f"p{number}.csv" for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_text(content)
        known = {"limit_ms": limit_ms, "display": display, "cuts_ms": cuts_ms, "overwrite": True}
        summary = label_times(src, files, tmp_path / "out", options=LogOptions(**options), **known)
        run.notes = "\n".join(summary.notes)
        return timed(tmp_path / "out")

    return run


def test_times_become_a_dataset(camrank, targets, ranks, tmp_path):
    header = ("Who", "Photo", "Seconds")
    save_workbook(file := tmp_path / "times.xlsx", {"Notes": [["May"]], "Data": [header, *ROWS]})
    named = ("--column", "observer=Who,image=Photo,time=Seconds", "--time-unit", "s")
    run = ("label", targets, "--times", file, *named, "--output")
    code, printed = camrank(*run, out := tmp_path / "out", "--time-limit", "10s")
    assert code == 0 and "4, 1 timed out" in printed and timed(out) == MEANT
    assert load_dataset(out).info["times"] == {"cuts_s": [3, 5], "limit_s": 10, "tolerance": 0}
    assert ranks(out)[2] == ("c.png", "1", "9.0", "1", "1", "3", "1")
    assert "Search times and cut points" in (out / "report.html").read_text(encoding="utf-8")

    assert camrank(*run, tmp_path / "test", "--cuts-from", out, "--leave-out", "bob")[0] == 0
    assert [row[1:] for row in timed(tmp_path / "test")][:2] == [(2.25, False, 3), (6, True, 1)]
    assert camrank(*run, tmp_path / "own", "--cuts", "2.5s,4500", "--time-limit", "10000ms")[0] == 0
    assert [row[3] for row in timed(tmp_path / "own")] == [3, 1, 1, 2]
    for flags, cause in (
        (("--cuts-from", out, "--time-limit", "5s"), "another --time-limit"),
        (("--time-limit", "10"), "with its unit"),
        (("--cuts", "2,4"), "2s,4s"),
        (("--sigma", "3"), "goes with --gaze"),
    ):
        assert cause in camrank(*run, tmp_path / "no", *flags)[1]


@pytest.mark.parametrize("code", ["10", "10.016", "99999", "-1", "0", "NA", "None", "Timed out"])
def test_the_ways_to_write_a_time_out(label, code):
    content = PLAIN.replace(",\n", f",{code}\n")
    with pytest.raises(CamrankError, match="--time-limit"):
        label(content)
    assert label(content, **LIMIT) == MEANT


@pytest.mark.parametrize(("column", "marks"), [("timed_out", "01"), ("Correct", ("TRUE", "FALSE"))])
def test_a_column_may_say_which_trials_failed(label, column, marks):
    rows = "".join(f"{who},{image},{t or 10},{marks[not t]}\n" for who, image, t in ROWS)
    assert label(HEAD.replace("\n", f",{column}\n") + rows) == MEANT


def test_a_jspsych_file_for_each_observer(label):
    files = []
    for name in ("ann", "bob", "cy"):
        lines = ['"rt","stimulus","trial_type","trial_index"', '"","","preload","0"']
        lines += ['"[1,2]x","<p>Find it,\n then press a key</p>","instructions","1"']
        for n, (_, image, time) in enumerate(row for row in ROWS if row[0] == name):
            stimulus = f'<img class=""big"" src=""img/{image}.png?v=2"">' if n else "img/a.png"
            lines += [f'"null","+","html-keyboard-response","{2 * n + 2}"']
            lines += [f'"{time * 1000 if time else "null"}","{stimulus}","search","{2 * n + 3}"']
        files.append("\r\n".join(lines))
    assert label(*files, **LIMIT) == MEANT


@pytest.mark.parametrize("cross", ["null", "500"])
@pytest.mark.parametrize("repeats", [None, "first", "all"])
def test_the_screens_of_one_trial_stop_it_until_rows_are_chosen(label, cross, repeats):
    content = "subject,photo,rt,trial_type,trial_index\n"
    for n, (who, image, time) in enumerate(ROWS):
        content += f"{who},{image},{cross},html,{2 * n}\n"
        content += f"{who},{image},{time * 1000 if time else 'null'},canvas,{2 * n + 1}\n"
    known = {"columns": {"image": "photo"}, "repeats": repeats, **LIMIT}
    with pytest.raises(CamrankError, match="line 3.*'html', 'canvas'.*--where"):
        label(content, **known)
    assert label(content, where={"Trial Type": ["Canvas", "other"]}, **known) == MEANT
    with pytest.raises(CamrankError, match="choose from 'canvas', 'html'"):
        label(content, where={"trial_type": ["canvass"]}, **known)
    with pytest.raises(CamrankError, match="has no column 'task'"):
        label(content, where={"task": ["canvas"]}, **known)


def test_gorilla(camrank, targets, tmp_path):
    content = "Event Index,Participant Private ID,Trial Number,Zone Type,Reaction Time,Correct,"
    content += "Timed Out,picture\n1,ann,BEGIN TASK,,,0,,\n2,ann,1,continue_button,5200,0,,\n"
    for n, (who, image, time) in enumerate(ROWS):
        content += f"3,{who},{n},fixation,1200,0,,{image}.png\n"
        ending = f"{time * 1000},1," if time else "10000,0,1"
        content += f"4,{who},{n},response_keyboard,{ending},{image}.png\n"
    (file := tmp_path / "a.csv").write_text(content + "END OF FILE\n")
    run = ("label", targets, "--times", file, "--output", tmp_path / "out")
    assert "--where COLUMN=VALUE" in camrank(*run)[1]
    assert camrank(*run, "--where", "Zone Type=response_keyboard")[0] == 0
    assert timed(tmp_path / "out") == MEANT


def test_opensesame_leaves_correct_undefined(label):
    rows = (f"undefined,undefined,{image},{1000 * (t or 10)},{who}\n" for who, image, t in ROWS)
    content = "accuracy,correct,image,response_time,subject_nr\n" + "".join(rows)
    assert label(content, **LIMIT) == MEANT


def test_psychopy_s_aborted_runs_and_a_person_who_never_answered(label):
    known = {"columns": {"time": "key.rt"}, "cuts_ms": [3000], **LIMIT}
    answered = "image,key.keys,key.rt,frameRate\na,space,2,60\nb,space,4,60\n"
    silent = "image,key.keys,frameRate\na,None,60\nb,None,60\n"
    aborted = ("\ufeff\n", "", "welcome.started,frameRate\n0.1,60\n", "image,key.rt,frameRate\n")
    assert [row[1] for row in label(*aborted, answered, silent, **known)] == [6, 7, None, None]
    assert "left out: 'p0', 'p1', 'p2', 'p3'" in label.notes
    for other in (answered.replace("key.", "key_2."), answered.replace("image", "photo")):
        with pytest.raises(CamrankError, match="p1.csv has no column"):
            label(answered, other, **known)
    with pytest.raises(CamrankError, match="no row that names an image has a correct response"):
        label(silent, **known)


def test_psychopy_s_lists_of_clicks(label):
    """The square's centre is at (-25, 15) px from the image's, which is 0.5 screens high."""
    hit, miss = (-25 / 120, 15 / 120), (0.1, 0.1)
    content = (
        "\ufeffpicture,mouse.x,mouse.y,mouse.time,participant,psychopyVersion,\n,,,,ann,2024,\n"
    )
    for who, image, time in ROWS:
        clicks = [(*miss, 0.4), (*hit, time), (*hit, time + 1)] if time else []
        cells = ",".join(f'"{[click[n] for click in clicks]}"' for n in range(3))
        content += f"{image}.png,{cells},{who},2024,\n"
    columns = {"time": "mouse.time", "x": "mouse.x", "y": "mouse.y"}
    display = Display.parse("720x540", "1920x1080", units="height")
    assert label(content, columns=columns, display=display, **LIMIT) == MEANT
    with pytest.raises(CamrankError, match="line 3 lists several responses"):
        label(content, columns={"time": "mouse.time"}, **LIMIT)
    with pytest.raises(CamrankError, match="where the image was"):
        label(content, columns=columns, **LIMIT)


def test_clicks_say_which_of_several_objects_was_found(label, source):
    clicks = "ann,moth,15,15,1\nann,moth,35,15,4\nbob,moth,70,50,1\nbob,moth,35,15,2\n"
    clicks += "bob,moth,12,12,3\nann,toad,21,15,2\nann,bark,,,\n"
    assert label("observer,image,x,y,time_s\n" + clicks, src=source) == [
        ("moth", 2, False, 3),
        ("moth", 3, False, 3),
        ("moth", 4, True, 1),
        ("toad", 2, True, 1),
    ]
    numbered = "observer,image,instance,time_s\nann,moth,3,2\nann,moth,1,5\n"
    assert [row[1] for row in label(numbered, src=source)] == [5, None, 2, None]
    with pytest.raises(CamrankError, match="line 2: moth has no instance 0"):
        label(numbered.replace("3,2", "0,2"), src=source)
    with pytest.raises(CamrankError, match="does not say which was found"):
        label(HEAD + "ann,moth,2\n", src=source)


def test_a_wrong_response_is_a_lower_bound(label):
    rows = "ann,a,1,1\nbob,a,2,0\ncy,a,4,1\ndi,a,1.5,0\ndi,a,6,1\n"
    # A quarter find it at 1 s. Bob's share goes to the two who went on, until 4 and 6 s.
    assert label("observer,image,rt_s,correct\n" + rows)[0][1] == 1 / 4 + 3 / 8 * (4 + 6)


def test_repeat_showings(label):
    assert label(PLAIN + "ann,a,0.5\n", **LIMIT) == MEANT and "1 repeat showings" in label.notes
    with pytest.raises(CamrankError, match="line 3.*--where.*--repeats first"):
        label(HEAD + "ann,a,2\nann,a,\n")
    assert label(HEAD + "ann,a,2\nann,a,\n", repeats="first")[0][1] == 2
    anonymous = "image,rt_s\n" + "".join(f"{image},{time or ''}\n" for _, image, time in ROWS)
    with pytest.raises(CamrankError, match="--column observer=NAME"):
        label(anonymous, **LIMIT)
    assert label(anonymous, repeats="all", **LIMIT) == MEANT


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.replace("rt_s", "rt"), "--time-unit"),
        (PLAIN.replace("rt_s", "rt_ms"), "the median time would be 0.002 s"),
        (PLAIN + "di,a,1500\ndi,b,2500\n", "observer 'di': the median time"),
        (PLAIN + "".join(f"di,a,{9 * n}\n" for n in range(1, 8)), "experiment's clock"),
        (PLAIN.replace("rt_s", "latency"), "--column time=NAME"),
        (PLAIN.replace("3.5", "slow"), "line 10: time is 'slow'"),
        (PLAIN + "Mean,,3.2\n", "line 14: the row has a time but no image"),
        ("observer,image,rt_s,correct\nann,a,1,maybe\n", "correct is 'maybe'"),
        ("observer,image,rt_s,correct\nann,a,,1\n", "marked correct, but has no time"),
        ("observer,image,rt_s,x,y\nann,a,1,,\n", "has no x and y"),
        ('[{"rt": 500, "stimulus": "a.png"}]', "save the data as CSV"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(label, content, cause):
    with pytest.raises(CamrankError, match="p0.csv") as caught:
        label(content, **LIMIT)
    assert cause in str(caught.value)


def test_each_kind_of_study_replaces_the_other_s_ranks(camrank, label, tmp_path):
    label(PLAIN, **LIMIT)
    (gaze := tmp_path / "gaze.csv").write_text("image,x,y,onset_ms\na,15,15,300\n")
    camrank("label", tmp_path / "out", "--gaze", gaze, "--output", tmp_path / "gazed")
    gazed = load_dataset(tmp_path / "gazed")
    assert "times" not in gazed.info and {row[1] for row in timed(gazed.root)} == {None}
    assert label(PLAIN, src=gazed.root, **LIMIT) == MEANT
    again = load_dataset(tmp_path / "out")
    assert "gaze" not in again.info and again.samples[0].annotations[0].delay_ms is None
    assert again.samples[0].fixation_points == ((15, 15),)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=8),
        min_size=1,
        max_size=3,
    )
)
def test_the_mean_is_the_area_under_scipy_s_survival_curve(objects):
    searches = Searches.gather([np.array([(0, *row) for row in rows], float) for rows in objects])
    for rows, mean in zip(objects, searches.means(), strict=True):
        times, found = map(np.array, zip(*rows, strict=True))
        curve = stats.ecdf(stats.CensoredData.right_censored(times, ~found)).sf
        assert mean == pytest.approx(curve.evaluate(np.arange(times.max())).sum(), abs=1e-3)
