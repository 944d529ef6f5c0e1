"""Tables as people save them, and what is asked when a table cannot be understood."""

import pytest
from support.vendors import save_workbook

HEAD = "observer,image,x,y,onset_ms,duration_ms\n"
CLEAN = HEAD + "ann,moth.jpg,10.5,20,0,200\nann,moth.jpg,30,40.25,1250,200\n"
MEANT = {("ann", "moth"): [(10.5, 20, 0), (30, 40.25, 1250)]}
EUROPEAN = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n") + ",,,,,,\n\n",
        "Study 4, spring\n\n" + CLEAN,
        CLEAN.replace(HEAD, "Participant,Stimulus,X (px),Y [pixels],Onset (ms),Duration ms\n"),
        CLEAN.replace("_ms", "_s").replace("1250", "1.25").replace("200", "0.2"),
        CLEAN.replace("1250", '"1,250"'),
        CLEAN.replace("moth.jpg", "C:\\Stimuli\\MOTH.PNG"),
        CLEAN.replace("moth.jpg", "moth", 1).replace("ann", "Ann", 1),
        CLEAN.replace("10.5", "１０．５"),
        CLEAN + CLEAN,
        HEAD + "".join(reversed(CLEAN.splitlines(True)[1:])),
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        EUROPEAN.replace("1250", "1\u00a0250,0"),
    ],
)
def test_other_spellings_of_a_table(read, content):
    assert read(content) == MEANT


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        (HEAD, "no rows below its header"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "not a table"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (CLEAN.replace("10.5", "about 10"), "line 2: x is 'about 10', which is not a number"),
        (CLEAN.replace("10.5", "inf"), "line 2: x is 'inf'"),
        (CLEAN.replace("10.5", ""), "line 2: only one of x and y"),
        (CLEAN.replace("10.5", "10,5"), "line 2 has more cells"),
        (CLEAN.replace("40.25", '"40,25"'), "line 3: y is '40,25'"),
        (CLEAN.replace("1250", ""), "line 3: the fixation has no onset"),
        (CLEAN.replace("ann", "", 1), "line 2: the row has no observer"),
        (CLEAN + "Total,,40,60,1250,400\n", "line 4: the row has a position but no image"),
        (CLEAN.replace("10.5", '"10.5'), "line 2: unexpected end of data"),
        (CLEAN.replace("duration_ms", "X"), "could each be x"),
        (CLEAN.replace("duration_ms", "event"), "line 2: event is '200', not Fixation"),
        (CLEAN.replace("onset_ms", "onset"), "--time-unit"),
        (CLEAN.replace("onset_ms", "t"), "--column onset=NAME"),
        (CLEAN.replace("x,y", "x (deg),y (deg)"), "no column for x, y"),
        (CLEAN.replace("1250", "1.25").replace("200", ""), "every 1.25 ms"),
        (CLEAN.replace("1250", "1250000"), "check --time-unit"),
        (CLEAN.replace("1250", "50"), "line 3: 'ann' is still in another fixation"),
        (CLEAN.replace("moth", "wasp"), "names none of the images"),
        (CLEAN.replace("moth", "a/moth", 1).replace(",moth", ",b/moth"), "all match the image"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(refusal, content, expected):
    message = refusal(content)
    assert expected in message and "p0.csv" in message


@pytest.mark.parametrize(("mark", "decimal"), [(".", "comma"), (",", "point")])
def test_a_mark_that_may_group_thousands_is_asked_about(read, refusal, mark, decimal):
    content = HEAD.replace(",", ";") + f"ann;moth;10;20;0;200\nann;moth;30;40;1{mark}250;200\n"
    assert "line 3" in refusal(content) and "--decimal" in refusal(content)
    assert read(content, decimal=decimal)["ann", "moth"][1] == (30, 40, 1250)


def test_a_code_page_matters_only_in_image_names(read, refusal):
    content = CLEAN.replace("moth", "phalène").encode("cp1252")
    assert "--encoding" in refusal(content, names=["phalène"])
    assert list(read(content, names=["phale\u0300ne"], encoding="cp1252").values()) == [
        MEANT["ann", "moth"]
    ]


def test_a_workbook_with_a_sheet_per_observer(read, tmp_path):
    header = ["image", "x", "y", "onset_s"]
    sheets = {
        "Notes": [["Recorded in May"]],
        "Empty": [],
        "ann": [["Pilot"], [], header, [42, 10, 20, 0], [42, 30, 40, 1.234]],
        "bob": [header, ["0042.jpg"]],
    }
    save_workbook(tmp_path / "study.xlsx", sheets)
    assert read(tmp_path / "study.xlsx", names=["0042"]) == {
        ("study ann", "0042"): [(10, 20, 0), (30, 40, 1234)],
        ("study bob", "0042"): [],
    }


def test_a_mapping_must_come_with_units_and_geometry(read, refusal):
    content = "who,pic,gx,gy,t,t0\nann,moth,570.5,260,50,50\nann,moth,590,280.25,51.25,50\n"
    roles = ("observer", "image", "x", "y", "onset", "stimulus_onset")
    columns = dict(zip(roles, ("who", "PIC", "gx", "gy", "t", "t0"), strict=True))
    assert "--time-unit" in refusal(content, columns=columns)
    assert "--placement" in refusal(content, columns=columns, time_unit="s")
    assert "has no column 'who2'" in refusal(content, columns=columns | {"observer": "who2"})
    known = {"time_unit": "s", "placement": "centred", "screen": "1920x1080"}
    assert read(content, columns=columns, **known) == MEANT


def test_a_common_column_name_does_not_make_a_table_a_maker_s(read):
    content = "Subject,Stimulus,Category,Trial,gx,gy,t_ms\nann,moth,insect,1,5,6,70\n"
    columns = {"x": "gx", "y": "gy", "onset": "t_ms"}
    assert read(content, columns=columns, placement="image") == {("ann", "moth"): [(5, 6, 70)]}


def test_a_tracker_clock_is_not_taken_for_time_since_onset(read, refusal):
    content = CLEAN.replace(",0,", ",90000,").replace("1250", "91250")
    assert "--clock first-fixation" in refusal(content)
    assert read(content, clock="first-fixation") == MEANT
    assert read(content, clock="stimulus")["ann", "moth"][0][2] == 90000


def test_a_fixation_counts_only_if_it_lasts_until_the_image_appears(read):
    content = HEAD + "ann,moth,1,1,-500,300\nann,moth,5,5,-150,300\nann,moth,9,9,200,100\n"
    assert read(content) == {("ann", "moth"): [(5, 5, 0), (9, 9, 200)]}
    assert "1 fixations from before" in read.notes


def test_samples_of_one_fixation_count_once(read):
    repeated = [f"ann,moth,10,20,{t}" for t in range(0, 200, 4)] + ["ann,moth,10,20,500"]
    assert read("\n".join(["observer,image,x,y,onset_ms", *repeated])) == {
        ("ann", "moth"): [(10, 20, 0), (10, 20, 500)]
    }
    numbered = "ann,moth,10,20,0,1\nann,moth,12,24,8,1\nann,moth,50,50,300,2\n"
    assert read("observer,image,x,y,onset_ms,fixation index\n" + numbered) == {
        ("ann", "moth"): [(11, 22, 0), (50, 50, 300)]
    }


def test_two_eyes_give_one_gaze(read):
    rows = ["10,20,0,300,L", "14,22,8,310,R", "50,50,310,200,L", "54,50,330,170,R", "90,9,600,99,R"]
    content = HEAD.replace("\n", ",eye\n") + "".join(f"ann,moth,{row}\n" for row in rows)
    content += "bob,moth,7,7,0,100,Right\n"
    assert read(content)["ann", "moth"] == [(12, 21, 0), (52, 50, 310), (90, 9, 600)]
    assert read(content, eye="left") == {
        ("ann", "moth"): [(10, 20, 0), (50, 50, 310)],
        ("bob", "moth"): [(7, 7, 0)],
    }


def test_other_eye_movements_are_passed_over_but_a_misspelt_one_is_not(read, refusal):
    content = "image,x,y,onset_ms,event\nmoth,1,2,0,FIXATION\nmoth,3,4,200,Saccade\n"
    assert read(content) == {("p0", "moth"): [(1, 2, 0)]}
    assert "line 4: event is 'Fixaton'" in refusal(content + "moth,5,6,300,Fixaton\n")


def test_only_the_first_showing_counts(read):
    content = HEAD.replace("\n", ",trial\n") + "ann,moth,1,1,0,99,10\nann,moth,2,2,0,99,9\n"
    content += "ann,moth\n"
    assert read(content) == {("ann", "moth"): [(2, 2, 0)]}
    assert "1 repeat showings" in read.notes


def test_a_row_with_no_position_does_not_split_a_showing(read):
    rows = "ann,moth,,,,,\nann,moth,1,1,700,99,700\nann,moth,2,2,900,99,700\nann,moth,,,,,\n"
    assert read(HEAD.replace("\n", ",stimulus_onset_ms\n") + rows) == {
        ("ann", "moth"): [(1, 1, 0), (2, 2, 200)]
    }


def test_a_name_is_one_observer_however_its_spaces_are_typed(read):
    content = CLEAN.replace("ann", "ann\u00a0 lee", 1).replace("ann,", "Ann Lee,")
    assert list(read(content)) == [("ann lee", "moth")]


def test_who_saw_an_image(read):
    content = CLEAN + "bob,moth\ncy,moth,-0.5,20,0,99\ncy,moth,800,20,200,99\ndi,toad,1,1,0,99\n"
    assert read(content) == MEANT | {
        ("bob", "moth"): [],
        ("cy", "moth"): [],
        ("di", "toad"): [(1, 1, 0)],
    }
    assert "2 of 5 positions (40.0%) are off the image" in read.notes
    assert len(read(content, everyone_saw_all=True)) == 8


def test_positions_that_cannot_be_image_pixels(read, refusal):
    screen = HEAD + "".join(f"ann,moth,{560 + 10 * n},500,{200 * n},99\n" for n in range(70))
    assert "46 of 70 positions" in refusal(screen)
    fractions = HEAD + "".join(f"ann,moth,0.{n},0.5,{200 * n},99\n" for n in range(1, 5))
    assert "--units fractions" in refusal(fractions)
    assert read(fractions, units="fractions")["ann", "moth"][0] == (80, 300, 200)
    on_screen = {"units": "fractions", "placement": "fit", "screen": "1920x1080"}
    assert read(fractions, **on_screen)["ann", "moth"][0] == (80, 300, 400)
    assert "--units fractions" in refusal(fractions, placement="fit", screen="1x1")
    assert read(fractions, placement="stretch", screen="1x1")["ann", "moth"][0] == (80, 300, 200)


def test_images_with_one_stem_are_told_apart_by_folder(read, refusal):
    names = ["day/moth", "night/moth", "v1.2"]
    content = HEAD + "a,D:\\set\\night\\moth.jpg,5,5,0,9\na,v1.2,6,6,0,9\na,cross.png,7,7,0,9\n"
    assert read(content, names=names) == {
        ("a", "night/moth"): [(5, 5, 0)],
        ("a", "v1.2"): [(6, 6, 0)],
    }
    assert "match no image and are left out: 'cross.png'" in read.notes
    assert "could be day/moth or night/moth" in refusal(CLEAN, names=names)
