import csv
import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from camrank_d2.api import PhotoPrediction
from camrank_d2.errors import CamrankError
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.results.report import write_report
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures.prediction import Prediction
from camrank_d2.utils.folders import MANIFEST, claim_folder


@pytest.fixture
def write(tmp_path, about, photo):
    def run(outputs, name="day 1/moth.v2", about=about):
        writer = PredictionWriter(tmp_path / "out", about)
        writer.finish([writer.add(name, 7, Path(f"{name}.jpg"), outputs, photo=photo)])
        return writer.root

    return run


def table(root):
    with (root / "instances.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def listing(root):
    files = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}
    return {file for file in files if not file.startswith(".")}


def test_maps_are_not_stretched_and_the_higher_score_paints_on_top(write, outputs):
    root = write(outputs)
    assert np.unique(Image.open(root / "mask/day 1/moth.v2.png")).tolist() == [0, 153]
    assert np.unique(Image.open(root / "uncertainty/day 1/moth.v2.png")).tolist() == [51]
    expected = np.zeros((40, 60))
    expected[10:30, 20:40] = 3
    expected[5:20, 5:25] = 1
    ranks = Image.open(root / "rank/day 1/moth.v2.png")
    np.testing.assert_array_equal(ranks, expected)
    assert ranks.convert("RGB").getpixel((6, 6)) == (0, 114, 178)


def test_the_table_has_instances_and_the_coco_results_have_candidates_too(write, outputs):
    root = write(outputs)
    assert [",".join(row[:-2]) for row in table(root)] == [
        "file_name,instance,score,rank,rank_name,expected_rank,p_rank_1,p_rank_2,p_rank_3,"
        "x,y,width,height,area_px,search_time_s,search_time_low_s,search_time_high_s,"
        "recurring,review,label",
        "day 1/moth.v2.jpg,1,0.9,1,hardest,1.4,0.7,0.2,0.1,5.0,5.0,20.0,15.0,300,,,,,,",
        "day 1/moth.v2.jpg,2,0.6,3,easiest,2.75,0.0,0.25,0.75,20.0,10.0,20.0,20.0,400,,,,,,",
    ]
    truth = COCO()
    truth.dataset = {"images": [{"id": 7, "height": 40, "width": 60}], "categories": []}
    truth.createIndex()
    results = truth.loadRes(str(root / "instances.json"))
    found = [(r["category_id"], results.annToMask(r).sum()) for r in results.imgToAnns[7]]
    assert found == [(1, 300), (3, 400), (2, 100)]


@pytest.mark.parametrize(("names", "category"), [((), 1), (("hard", "easy"), 3)])
def test_an_unranked_instance_has_the_last_category(write, about, box, names, category):
    outputs = Prediction(40, 60, instances=(box(0, 0, 9, 9, 0.8),), rank_names=names)
    root = write(outputs, about=replace(about, rank_names=names))
    [result] = json.loads((root / "instances.json").read_text())
    assert (result["category_id"], result["rank"]) == (category, None)
    header, row = table(root)
    assert len(row) == len(header) and row[header.index("area_px")] == "81"
    assert PredictionFolder(root).read("day 1/moth.v2").instances == outputs.instances


def test_reads_back_what_was_written(write, outputs, about):
    folder = PredictionFolder(write(outputs))
    assert (folder.names, folder.about) == (("day 1/moth.v2",), about)
    read = folder.read("day 1/moth.v2")
    assert (read.instances, read.candidates) == (outputs.instances, outputs.candidates)
    for kind in ("mask", "fixation", "uncertainty"):
        np.testing.assert_allclose(getattr(read, kind), getattr(outputs, kind), atol=1e-6)


def test_doubt_and_search_times_are_kept(write, outputs):
    timed = replace(outputs.instances[0], search_time_s=2.5, search_time_interval_s=(1.25, 6.0))
    root = write(replace(outputs, instances=(timed,), doubt=0.125), "a")
    read = PredictionFolder(root).read("a")
    assert (read.instances, read.doubt) == ((timed,), 0.125)
    assert table(root)[1][-8:-5] == ["2.5", "1.25", "6.0"]
    assert ",found,1,0.9,0.125," in (root / "photos.csv").read_text()


def test_a_folder_that_an_editor_laid_out_anew_still_opens(write, outputs):
    root = write(outputs, "a")
    for file in (root / "prediction.json", root / "instances.json"):
        file.write_text(json.dumps(json.loads(file.read_text()), indent=2))
    assert PredictionFolder(root).read("a").candidates == outputs.candidates


def test_an_untrained_output_is_not_written(write, outputs):
    root = write(Prediction(40, 60, mask=outputs.mask), "a")
    assert listing(root) == {"mask/a.png", "preview/a.jpg", "prediction.json", "photos.csv"}
    read = PredictionFolder(root).read("a")
    assert read.instances is None and read.fixation is None


def test_finding_nothing_differs_from_not_looking(write, outputs):
    root = write(replace(outputs, instances=(), candidates=()), "a")
    assert json.loads((root / "instances.json").read_text()) == []
    assert PredictionFolder(root).read("a").instances == ()


def test_many_writers_one_finish(tmp_path, about, outputs, photo):
    Image.fromarray(photo).save(tmp_path / "photo.png")
    root = tmp_path / "out"

    def add(number):
        writer = PredictionWriter(root, about)
        return pickle.dumps(writer.add(f"d/{number}", number, tmp_path / "photo.png", outputs))

    with ThreadPoolExecutor(3) as pool:
        sent = list(pool.map(add, [3, 1, 4, 2]))
    entries = [pickle.loads(entry) for entry in sent]
    PredictionWriter(root, about).finish(entries, [(Path("bad.jpg"), "cut short")])
    folder = PredictionFolder(root)
    assert (
        folder.names == ("d/1", "d/2", "d/3", "d/4")
        and folder.entries[2].found == outputs.instances
    )
    assert folder.failures == (("bad.jpg", "cut short"),)
    assert len(table(root)) == 1 + 4 * 2


def test_a_file_name_is_not_a_formula(write, outputs):
    assert table(write(outputs, '=1+1,"x"'))[1][0] == '\'=1+1,"x".jpg'


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf8(write, outputs):
    name = os.fsdecode(b"caf\xe9")
    root = write(outputs, name)
    assert table(root)[1][0] == r"caf\xe9.jpg"
    assert PredictionFolder(root).read(name).instances == outputs.instances
    assert "caf%E9" in write_report(root).read_text(encoding="utf-8")


def test_a_name_stays_inside_the_folder(write, outputs, tmp_path):
    for name in ("../../a", str(tmp_path / "a")):
        with pytest.raises(CamrankError, match="outside"):
            write(outputs, name)
    assert not listing(tmp_path)


def test_overwriting_leaves_nothing_of_the_earlier_result(write, outputs):
    root = write(outputs)
    write_report(root)
    claim_folder(root, overwrite=True, command="predict")
    assert [path.name for path in root.iterdir()] == [MANIFEST]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("prediction.json", None, "has no prediction.json"),
        ("prediction.json", "{", "prediction.json is damaged"),
        ("prediction.json", '{"camrank_format": 99}', "format 99"),
        ("instances.json", "[{}]", "instances.json is damaged"),
        ("mask/a.png", "", "a.png"),
    ],
)
def test_a_damaged_folder_is_named(write, outputs, file, content, message):
    root = write(outputs, "a")
    (root / file).unlink()
    if content is not None:
        (root / file).write_text(content)
    with pytest.raises(CamrankError, match=message):
        PredictionFolder(root).read("a")


def test_a_prediction_draws_and_saves_itself(tmp_path, outputs, photo, about):
    prediction = PhotoPrediction(
        **vars(outputs), photo=photo, about=about, source=Path("in/owl.jpg")
    )
    assert prediction.draw().size == (4 * 256 + 3 * 4, 171)
    root = tmp_path / "out"
    prediction.save(str(root))
    assert PredictionFolder(root).read("owl").instances == outputs.instances
    assert "owl.jpg" in (root / "report.html").read_text(encoding="utf-8")

    before = listing(root)
    with pytest.raises(CamrankError, match="overwrite"):
        prediction.save(root, "other")
    assert listing(root) == before
    replace(prediction, source=None).save(root, overwrite=True)
    assert listing(root) == {name.replace("owl", "image") for name in before}
