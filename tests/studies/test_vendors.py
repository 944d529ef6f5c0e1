import csv

import pytest
from support import vendors

from camrank_d2.studies.gaze import label_dataset

LOOKS = [
    ("ann", "moth.jpg", 400.0, 300.0, 12, 200),
    ("ann", "moth.jpg", 10.5, 599.9, 250, 120),
    ("ann", "moth.jpg", -40.0, 20.0, 400, 300),
    ("ann", "moth.jpg", 799.0, 0.0, 1700, 90),
    ("ann", "toad.jpg", 33.3, 44.4, 0, 500),
    ("bob", "toad.jpg", 1.0, 2.0, 40, 150),
    ("bob", "toad.jpg", 1.0, 2.0, 240, 150),
]
IMAGE = {"placement": "image"}
EVENTS = (
    "[BeGaze]\nSubject:\tann\n{}\nTable Header for Fixations:\n"
    "Event Type,Trial,Number,Start,End,Duration,Location X,Location Y\n\n"
)
TOBII = (
    "Recording timestamp{},Participant name,Presented Media name,Eye movement type,"
    "Eye movement type index,Fixation point X,Fixation point Y\n"
)


@pytest.mark.parametrize("writer", [*vendors.VENDORS, vendors.tobii_workbook])
def test_each_format_gives_the_fixations_that_were_written(read, tmp_path, writer):
    flags = writer(tmp_path, LOOKS, (800, 600))
    options = {flag[2:]: value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    columns = dict([options.pop("column").split("=")]) if "column" in options else {}
    assert read(*tmp_path.iterdir(), columns=columns, **options) == {
        ("ann", "moth"): [(400, 300, 12), (10.5, 599.9, 250), (799, 0, 1700)],
        ("ann", "toad"): [(33.3, 44.4, 0)],
        ("bob", "toad"): [(1, 2, 40), (1, 2, 240)],
    }


@pytest.mark.parametrize("writer", [vendors.begaze_events, vendors.begaze_table, vendors.gazepoint])
def test_screen_coordinates_need_a_placement(refusal, tmp_path, writer):
    writer(tmp_path, LOOKS, (800, 600))
    assert "does not say where the image was" in refusal(*tmp_path.iterdir())


def test_tobii_without_units_or_events(read, refusal):
    rows = [
        "900,ann,,Fixation,1,5,5",
        "1000,ann,moth.jpg,Fixation,1,5,5",  # carried over from the screen before
        "1100,ann,moth.jpg,Saccade,1,,",
        "1300,ann,moth.jpg,Fixation,2,9,9",
        "2000,ann,,Saccade,2,,",
        "3000,ann,moth.jpg,Fixation,3,7,7",  # shown again
        "4000,ann,toad.jpg,EyesNotFound,1,,",
    ]
    content = TOBII.format("") + "\n".join(rows)
    assert "--time-unit" in refusal(content, **IMAGE)
    assert read(content, time_unit="ms", **IMAGE) == {
        ("ann", "moth"): [(5, 5, 0), (9, 9, 300)],
        ("ann", "toad"): [],
    }
    header = TOBII.format(" [ms]")
    assert "time runs backwards" in refusal(header + "\n".join(sorted(rows)), **IMAGE)
    assert "when each image appeared" in refusal(header + f"{rows[1]}\n{rows[3]}", **IMAGE)


def test_begaze_events_with_times_from_the_start_of_the_trial(read, refusal):
    rows = "Fixation L,1,1,90000,290000,200000,5.00,6.00\n"
    assert read(EVENTS.format("Stimulus:\tmoth.jpg") + rows, **IMAGE) == {
        ("ann", "moth"): [(5, 6, 90)]
    }
    assert "no message names" in refusal(EVENTS.format("") + rows, **IMAGE)


def test_begaze_messages_split_a_trial(read):
    rows = [
        "UserEvent,1,1,7000000,# Message: moth.jpg",
        "Fixation R,1,1,7100000,7300000,200000,5.00,6.00",
        "UserEvent,1,2,9000000,# Message: toad.bmp",
        "UserEvent,1,3,9100000,# Message: response 3",
        "Fixation R,1,2,9400000,9600000,200000,7.00,8.00",
        "UserEvent,2,1,12000000,# Message: bark",
    ]
    assert read(EVENTS.format("") + "\n".join(rows), names=["moth", "toad", "bark"], **IMAGE) == {
        ("ann", "moth"): [(5, 6, 100)],
        ("ann", "toad"): [(7, 8, 400)],
        ("ann", "bark"): [],
    }


def test_eyelink_interest_periods(read, refusal):
    header = "DATA_FILE,TRIAL_INDEX,image,CURRENT_FIX_X,CURRENT_FIX_Y,CURRENT_FIX_START"
    assert read(f"{header}\na,1,moth,5,6,70\na,2,toad,.,.,.\n", **IMAGE) == {
        ("a", "moth"): [(5, 6, 70)],
        ("a", "toad"): [],
    }
    assert "start of the trial's recording" in read.notes
    header += ",IP_START_TIME"
    assert "TRIAL_START_TIME" in refusal(f"{header}\na,1,moth,5,6,70,9000\n", **IMAGE)
    rows = "a,1,moth,5,6,70,9000,9000\na,1,moth,7,8,900,9800,9000\n"
    assert "second interest period" in refusal(f"{header},TRIAL_START_TIME\n{rows}", **IMAGE)


@pytest.mark.parametrize("period", [5_000_000, 5_000_500])
def test_eyelink_onsets_on_the_tracker_s_clock(read, refusal, period):
    header = "image,CURRENT_FIX_X,CURRENT_FIX_Y,CURRENT_FIX_START,TRIAL_START_TIME,IP_START_TIME\n"
    content = f"{header}moth,5,6,{period + 8},5000000,{period}\n"
    assert "stimulus_onset=NAME" in refusal(content, **IMAGE)
    found = read(content, columns={"stimulus_onset": "IP_START_TIME"}, **IMAGE)
    assert found == {("p0", "moth"): [(5, 6, 8)]}
    assert read(f"{header}moth,5,6,608,5000000,{period}\n", **IMAGE) == {
        ("p0", "moth"): [(5, 6, 5_000_608 - period)]
    }
    assert ("start of the trial's recording" in read.notes) == (period == 5_000_000)


@pytest.mark.parametrize(
    "content",
    [
        "** CONVERTED FROM D:\\s1.edf using edfapi 4.2\n** DATE: today\n",
        "MSG\t2154556 TRIALID 1\nEFIX R   2154563\t2154800\t238\t  512.1\t  384.0\t 1050\n",
        b"SR_RESEARCH_1000FILE\nDATE: today\0\1",
    ],
)
def test_eyelink_s_own_files_are_sent_to_data_viewer(refusal, content):
    assert "export a fixation report" in refusal(content)


def test_a_metrics_interval_that_spans_images_does_not_time_them(read, refusal):
    content = "Participant,TOI,Media,Start,FixationPointX,FixationPointY\n"
    content += "ann,All,moth,20,0.5,0.5\nann,All,toad,3020,0.25,0.5\nann,All,toad,3320,0.75,0.5\n"
    assert "line 2: its interval shows several images" in refusal(content)
    assert read(content, clock="first-fixation")["ann", "toad"] == [(200, 300, 0), (600, 300, 300)]


@pytest.mark.parametrize("writer", [vendors.tobii_studio, vendors.tobii_metrics])
def test_positions_on_the_media_do_not_depend_on_the_screen(read, tmp_path, writer):
    writer(tmp_path, LOOKS, (800, 600))
    found = read(*tmp_path.iterdir(), placement="centred", screen="1920x1080")
    assert found["ann", "toad"] == [(33.3, 44.4, 0)]


def test_a_real_begaze_event_export(read, shared):
    file = shared / "reference/gaze-exports/smi_begaze_events.txt"
    found = read(file, names=["mt430pn56168-scrrec.avi"], placement="8000x6000-2000-2000")
    (looks,) = found.values()
    assert list(found)[0][0] == "mt430pn56168"
    assert len(looks) == 722
    assert looks[0] == (295.183, 279.14, (167531377718 - 167531284088) / 1000)


def test_a_real_eyelink_report_without_onsets(read, refusal, shared):
    file = shared / "reference/gaze-exports/eyelink_fixation_report.csv"
    known = {"names": ["reading-dickens-1"], "placement": "stretch", "screen": "1600x1200"}
    assert "--column image=NAME" in refusal(file, **known)
    known["columns"] = {"image": "page_name"}
    assert "export CURRENT_FIX_START" in refusal(file, **known)
    looks = read(file, clock="durations", **known)["msd001", "reading-dickens-1"]
    assert looks[:3] == [(29.9, 62.7, 0), (174.35, 91, 22), (315.25, 200.15, 48)]


@pytest.fixture(scope="module")
def osie(shared, tmp_path_factory):
    """OSIE's test split as a labelled dataset, and its fixations."""
    split, output = shared / "data/OSIE/test", tmp_path_factory.mktemp("osie") / "plain"
    label_dataset(split, [split / "gaze.csv"], output)
    with (split / "gaze.csv").open() as file:
        return output, [(*row[:2], *map(float, row[2:])) for row in list(csv.reader(file))[1:]]


@pytest.mark.parametrize("writer", vendors.VENDORS)
def test_osie_keeps_its_ranks_in_each_format(camrank, osie, ranks, tmp_path, writer):
    dataset, fixations = osie
    (gaze := tmp_path / "gaze").mkdir()
    flags = writer(gaze, fixations, (800, 600))
    code, _ = camrank("label", dataset, "--gaze", gaze, "--output", tmp_path / "out", *flags)
    assert code == 0
    assert ranks(tmp_path / "out") == ranks(dataset)


def test_osie_train_has_the_known_delays(shared, tmp_path):
    split = shared / "data/OSIE/train"
    summary = label_dataset(split, [split / "gaze.csv"], tmp_path / "out")
    assert (summary.instances, summary.hard, summary.median_delay_ms) == (1518, 546, 781.75)
