import json
import shutil

import pytest
from PIL import Image
from pycocotools.coco import COCO

from camrank_d2.io.dataset import load_dataset

# moth 1: medians 200 (of 100 and 300), 400 and 600; moth 2: 900 and 1100; moth 3: only cy.
# toad 1: ann at 50, and bob a pixel beside it at 250.
GAZE = {
    "ann": "moth,15,15,100\nmoth,12,12,300\nmoth,35,15,900\ntoad,15,15,50\nbark,40,30,0\n",
    "bob": "moth,15,15,400\nmoth,35,15,1100\ntoad,20,15,250\n",
    "cy": "moth,15,15,600\nmoth,55,15,800\n",
}


@pytest.fixture
def gaze(tmp_path):
    (folder := tmp_path / "gaze").mkdir()
    for observer, rows in GAZE.items():
        (folder / f"{observer}.csv").write_text("image,x,y,onset_ms\n" + rows)
    return folder


@pytest.fixture
def label(camrank, source, gaze, tmp_path):
    def run(*flags, src=source, files=(gaze,), output="out"):
        return camrank("label", src, "--gaze", *files, "--output", tmp_path / output, *flags)

    return run


def test_a_study_becomes_a_dataset(label, gaze, ranks, tmp_path):
    code, printed = label(files=sorted(gaze.iterdir()))
    assert code == 0 and "4, 1 hard" in printed
    assert ranks(tmp_path / "out") == [
        ("moth.jpg", "1", "400.0", "3"),
        ("moth.jpg", "2", "1000.0", "2"),
        ("moth.jpg", "3", "", "1"),
        ("toad.jpg", "1", "50.0", "3"),
    ]
    dataset = load_dataset(tmp_path / "out")
    bark, moth, _ = dataset.samples
    assert dataset.info["gaze"]["cuts_ms"] == [400, 1000]
    assert [(a.rank, a.delay_ms) for a in moth.annotations] == [(3, 400), (2, 1000), (1, None)]
    assert bark.annotations == () and bark.fixation_points == ((40, 30),)
    assert bark.fixation()[30, 40] == 255 and bark.fixation()[0, 0] == 0
    assert len(COCO(tmp_path / "out/annotations.json").anns) == 4


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--cuts", "100, 500,950"], [("400.0", "3"), ("1000.0", "1"), ("", "1"), ("50.0", "4")]),
        (["--num-ranks", "2"], [("400.0", "2"), ("1000.0", "1"), ("", "1"), ("50.0", "2")]),
        (["--tolerance", "1"], [("400.0", "3"), ("1000.0", "2"), ("", "1"), ("150.0", "3")]),
        (["--everyone-saw-all"], [("400.0", "3"), ("1000.0", "3"), ("", "1"), ("", "1")]),
    ],
)
def test_options_of_the_rule(label, ranks, tmp_path, flags, expected):
    assert label(*flags)[0] == 0
    assert [row[2:] for row in ranks(tmp_path / "out")] == expected


def test_a_test_split_takes_the_cut_points_and_the_rule(label, gaze, ranks, tmp_path):
    train = tmp_path / "train"
    label("--first-fixation", "--cuts", "150,500", output="train")
    code, printed = label("--cuts-from", train, files=[gaze / "ann.csv"])
    assert code == 0 and "one observer" in printed
    assert [row[2:] for row in ranks(tmp_path / "out")][:2] == [("100.0", "3"), ("900.0", "1")]
    assert load_dataset(tmp_path / "out").info["gaze"]["normaliser_ms"] == 1000
    assert "another --tolerance" in label("--cuts-from", train, "--tolerance", 2, output="no")[1]


def test_an_image_that_nobody_saw_loses_an_earlier_study_s_labels(label, gaze, tmp_path):
    label(output="earlier")
    code, printed = label(src=tmp_path / "earlier", files=[gaze / "cy.csv"])
    assert code == 0 and "Nobody saw 2 images" in printed
    toad = load_dataset(tmp_path / "out").samples[2]
    assert (toad.fixation_file, toad.fixation_points) == (None, None)
    assert [(a.rank, a.delay_ms) for a in toad.annotations] == [(None, None)]


def test_binary_masks_get_gaze_but_no_ranks(label, source, ranks, tmp_path):
    (source / "Instance").rename(source / "GT")
    code, printed = label()
    assert code == 0 and "pass --instances-from-masks" in printed
    dataset = load_dataset(tmp_path / "out")
    assert dataset.rank_names == () and ranks(tmp_path / "out") == []
    assert all(sample.fixation_points for sample in dataset.samples)
    assert "no cut points" in label("--cuts-from", tmp_path / "out", output="no")[1]


def test_instances_can_be_taken_from_masks(label, source, ranks, tmp_path):
    (source / "GT").mkdir()
    for file in sorted((source / "Instance").iterdir()):
        Image.open(file).point(lambda value: 255 * (value > 0)).save(source / "GT" / file.name)
    shutil.rmtree(source / "Instance")
    assert label("--instances-from-masks")[0] == 0
    assert [row[2] for row in ranks(tmp_path / "out")] == ["400.0", "1000.0", "", "50.0"]
    assert load_dataset(tmp_path / "out").info["instances_derived_from"] == "masks"


def test_a_crowd_stays_unranked(label, tmp_path):
    label(output="earlier")
    coco = json.loads((file := tmp_path / "earlier/annotations.json").read_text())
    coco["annotations"][0]["iscrowd"] = 1
    file.write_text(json.dumps(coco))
    assert "1 crowd regions stay unranked" in label(src=file)[1]
    moth = load_dataset(tmp_path / "out").samples[1]
    assert [(a.rank is None, a.delay_ms) for a in moth.annotations[:2]] == [
        (True, None),
        (False, 1000),
    ]


def test_earlier_results_survive(label, gaze, ranks, tmp_path):
    label()
    before = ranks(tmp_path / "out")
    assert "--overwrite" in label()[1]
    assert label("--overwrite", src=tmp_path / "out")[0] == 1
    (gaze / "di.csv").write_text("image,x,y,onset_ms\nmoth,1,2,soon\n")
    assert "di.csv, line 2" in label("--overwrite")[1]
    assert ranks(tmp_path / "out") == before
    assert label("--overwrite", files=[gaze / "cy.csv"])[0] == 0
    assert len(ranks(tmp_path / "out")) == 3


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--cuts 900,400", "rising"),
        ("--cuts nan", "rising"),
        ("--cuts soon", "--cuts soon"),
        ("--cuts 400 --num-ranks 3", "make 2 ranks"),
        ("--num-ranks 1", "from 2 to 255"),
        ("--sigma 0", "above 0"),
        ("--tolerance -1", "0 or more"),
        ("--screen 1920x1080", "--placement"),
        ("--placement fit", "needs --screen"),
        ("--placement fit --screen 24in", "in pixels"),
        ("--placement 0x0+0+0", "not understood"),
        ("--placement 80x60+0-25", "every instance was missed"),
        ("--placement 80x60+900+0", "off the image"),
        ("--origin middle", "choose from"),
        ("--placement 80x60+0+0 --origin bottom-left", "needs --screen"),
        ("--leave-out di", "the observers are"),
        ("--time-limit 10s", "goes with --times"),
        ("--times other.csv", "either --gaze"),
        ("--column when=t", "the roles are"),
        ("--column x", "ROLE=NAME"),
        ("--time-unit min", "choose from"),
        ("--eye third", "choose from"),
        ("--encoding klingon", "unknown"),
        ("missing.csv", "no such gaze file"),
    ],
)
def test_a_bad_option_writes_nothing(label, tmp_path, flags, expected):
    code, printed = label(*flags.split())
    assert code == 1 and expected in printed
    assert {path.name for path in tmp_path.iterdir()} == {"source", "gaze"}


def test_the_report_shows_the_study_and_keeps_names_as_text(label, source, gaze, ranks, tmp_path):
    name = "=1&amp;1"
    for folder, suffix in (("Imgs", ".jpg"), ("Instance", ".png")):
        shutil.copy(source / folder / f"toad{suffix}", source / folder / f"{name}{suffix}")
    rows = f"{name},15,15,0\n{name},500,15,300\n<blink>,1,1,0\n"
    (gaze / "di.csv").write_text("image,x,y,onset_ms\n" + rows)
    assert label()[0] == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/svg+xml") == 2 and page.count("data:image/jpeg") == 3
    assert "Split-half agreement" in page and "fixations 1 · off the image 1" in page
    assert "<blink>" not in page and "&lt;blink&gt;" in page and "=1&amp;amp;1" in page
    assert ranks(tmp_path / "out")[0][0] == f"'{name}.jpg"
