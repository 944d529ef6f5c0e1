import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.drawn import blocks, coco, photo, save, square, write_coco

from camrank_d2.errors import CamrankError
from camrank_d2.io.coco import segmentation
from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset, save_dataset
from camrank_d2.structures import rle


def load(root, content, **options):
    return load_dataset(write_coco(root, content), **options)


def ranks(dataset):
    return [annotation.rank for annotation in dataset.samples[0].annotations]


def test_plain_coco_opens_unranked_and_keeps_its_negatives(tmp_path):
    dataset = load(tmp_path, coco())
    first, second = dataset.samples
    assert [rle.area(a.segmentation) for a in first.annotations] == [256, 100]
    assert ranks(dataset) == [None, None] and dataset.rank_names == ()
    assert (second.id, second.name, second.annotations) == (7, "b", ())
    assert first.image == tmp_path / "images/a.jpg"


def test_ranks_do_not_depend_on_which_categories_a_file_holds(tmp_path):
    content = coco()
    content["categories"] = [{"id": 1, "name": " in\u00a0sight\0", "rank": 3}, {"id": 9, "rank": 1}]
    content["annotations"][1]["category_id"] = 9
    dataset = load(tmp_path, content)
    assert ranks(dataset) == [3, 1]
    assert dataset.rank_names == ("hardest", "median", "in sight")


def test_a_category_is_a_rank_only_when_told(tmp_path):
    content = coco()
    content["categories"] = [{"id": 1, "name": "hardest"}, {"id": 2, "name": "2"}]
    content["annotations"][1]["category_id"] = 2
    assert ranks(load(tmp_path, content)) == [None, None]
    assert ranks(load(tmp_path, content, rank_map={"hardest": 1, "2": 3})) == [1, 3]
    with pytest.raises(CamrankError, match="names hardset; the categories are hardest, 2"):
        load(tmp_path, content, rank_map={"hardset": 1})


def average_precision(path):
    """Of the file's own annotations, taken as predictions."""
    truth = COCO(path)
    results = [
        {key: entry[key] for key in ("image_id", "category_id")}
        | {"segmentation": truth.annToRLE(entry), "score": 1}
        for entry in truth.dataset["annotations"]
    ]
    scoring = COCOeval(truth, truth.loadRes(results), "segm")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


def test_an_annotation_id_of_zero_is_renumbered(tmp_path):
    content = coco() | {"info": {}}
    for entry in content["annotations"]:
        entry |= {"area": 100, "iscrowd": 0}
    path = write_coco(tmp_path, content)
    assert average_precision(path) < 0.8
    save_dataset(load_dataset(tmp_path))
    assert average_precision(path) == pytest.approx(1)


def test_every_field_survives_saving(tmp_path):
    outline = rle.encode(blocks() > 0)
    objects = (Annotation(outline, 3, 412.5), Annotation(outline, crowd=True))
    full = Sample(4, "x/a", tmp_path / "i/x/a.jpg", 48, 64, objects, tmp_path / "m.png")
    full = replace(full, fixation_file=tmp_path / "f.png", fixation_points=((1.5, 2.0),))
    nothing = Sample(5, "蟹", tmp_path / "蟹.jpg", 48, 64, (), fixation_points=())
    unlabelled = Sample(6, "a", tmp_path / "a.jpg", 48, 64)
    info = {"cuts": [1, 2], "camrank_format": 1}
    dataset = Dataset(tmp_path, (full, nothing, unlabelled), ("x", "y", "z"), info)
    save_dataset(dataset)
    assert load_dataset(tmp_path) == dataset


def test_other_tools_fields_are_carried_through(tmp_path):
    content = coco() | {"licenses": [{"id": 2, "name": "CC BY"}]}
    content["images"][0]["license"] = 2
    content["annotations"][0]["attributes"] = {"species": "owl"}
    save_dataset(load(tmp_path, content))
    saved = json.loads((tmp_path / "annotations.json").read_text())
    assert saved["licenses"] == content["licenses"] and saved["images"][0]["license"] == 2
    assert saved["annotations"][0]["attributes"] == {"species": "owl"}
    assert saved["annotations"][0]["source_category"] == "foreground"


def test_a_loosely_written_file_reads_as_the_clean_one(tmp_path):
    clean = load(tmp_path, coco())
    content = coco() | {"info": None}
    content["images"][0] |= {"id": "0", "height": 48.0, "width": "64", "mask_file": None}
    content["images"][1] = {"id": 7, "file_name": "C:\\Users\\me\\b.jpg"}
    content["annotations"][0] |= {"segmentation": square(8, 8, 16)[0], "iscrowd": "0"}
    content["annotations"][1]["segmentation"].insert(0, [1, 1, 9, 9])
    (tmp_path / "annotations.json").write_text(json.dumps(content), encoding="utf-8-sig")
    assert load_dataset(tmp_path) == clean


def test_an_image_with_only_a_mask_is_not_a_negative(tmp_path):
    content = coco()
    content["images"][1]["mask_file"] = "masks\\b.png"
    save(tmp_path / "masks/b.png", blocks())
    sample = load(tmp_path, content).samples[1]
    assert sample.annotations is None and sample.mask().sum() == 640


def test_one_stem_in_two_folders_gives_two_names(tmp_path):
    content = coco()
    content["images"][0]["file_name"], content["images"][1]["file_name"] = "x/a.jpg", "y/A.jpg"
    assert [sample.name for sample in load(tmp_path, content).samples] == ["x/a", "y/A"]


@pytest.mark.parametrize(
    "section, change, message",
    [
        ("images", {"id": 7}, "same id"),
        ("images", {"height": 4.5}, '"height" must be a whole number'),
        ("images", {"height": 20_000, "width": 20_000}, "200 megapixels"),
        ("images", {"file_name": None}, '"file_name" must be a file name'),
        ("images", {"output_name": "../a"}, "inside a folder"),
        ("images", {"fixation_points": [[1, 2, 3]]}, "x, y pairs"),
        ("categories", {"rank": 0}, '"rank" must be a whole number in 1'),
        ("annotations", {"image_id": 3}, "no image has"),
        ("annotations", {"category_id": 3}, "no category has"),
        ("annotations", {"delay_ms": "1,5"}, '"delay_ms" must be a number'),
        ("annotations", {"segmentation": []}, "a box is not enough"),
        ("annotations", {"segmentation": square(0.1, 0.1, 0.5)}, "fractions"),
        ("annotations", {"segmentation": square(0, 0, 1e9)}, "far outside"),
        ("annotations", {"segmentation": {"size": [64, 48], "counts": [3072]}}, "RLE size"),
        ("annotations", {"segmentation": {"size": [48, 64], "counts": [5, 5]}}, "damaged"),
        ("annotations", {"segmentation": {"size": [48, 64], "counts": "55"}}, "damaged"),
    ],
)
def test_a_bad_value_is_named(tmp_path, section, change, message):
    content = coco()
    content[section][0] |= change
    with pytest.raises(CamrankError, match=rf"annotations\.json.*{message}"):
        load(tmp_path, content)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(CamrankError, match="format is 2.*upgrade"):
        load(tmp_path, {"info": {"camrank_format": 2}, "images": {"a new": "shape"}})


@pytest.mark.parametrize(
    "text, message",
    [("", "not valid"), ("[]", "not a COCO dataset"), ('{"images": 1, "images": 2}', "twice")],
)
def test_a_file_that_is_not_coco(tmp_path, text, message):
    (tmp_path / "annotations.json").write_text(text)
    with pytest.raises(CamrankError, match=message):
        load_dataset(tmp_path)


def test_plain_rle_runs_down_the_columns():
    found = segmentation({"size": [2, 3], "counts": [1, 2, 3]}, 2, 3)
    assert rle.decode(found).astype(int).tolist() == [[0, 1, 0], [1, 0, 0]]


@settings(derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.integers(1, 40))
def test_compressed_rle_is_accepted_whole_and_refused_cut(mask, scale):
    mask = np.kron(mask, np.ones((scale, scale), bool))
    encoded = rle.encode(mask)
    assert segmentation(encoded, *mask.shape) == encoded
    with pytest.raises(CamrankError, match="damaged"):
        segmentation(encoded | {"counts": encoded["counts"][:-1]}, *mask.shape)


@pytest.mark.parametrize("given, read", [((1, 1), [False, False]), ((1, 0), [True, False])])
def test_a_file_of_crowds_alone_holds_objects(tmp_path, given, read):
    content = coco()
    for entry, crowd in zip(content["annotations"], given, strict=True):
        entry["iscrowd"] = crowd
    assert [a.crowd for a in load(tmp_path, content).samples[0].annotations] == read


@pytest.mark.parametrize("unknown", [-1, 0, "-1", "", None])
def test_unknown_sizes_are_read_from_the_photo(tmp_path, unknown):
    content = coco()
    content["images"][0] |= {"height": unknown, "width": unknown}
    content["images"][1]["width"] = unknown
    assert load(tmp_path, content) == load(tmp_path, coco())


def with_names(root, names, photos):
    for name in photos:
        save(root / name, photo())
    content = coco()
    for entry, name in zip(content["images"], names, strict=True):
        entry["file_name"] = name
    (root / "result.json").write_text(json.dumps(content))
    return root / "result.json"


@pytest.mark.parametrize(
    "name",
    [
        "images\\1/my moth.jpg",
        "../../labelme/my moth.jpg",
        "labelme/my moth.jpg",
        "\\\\server\\share\\MY MOTH.JPG",
        "/home/someone/images/my moth.jpg",
        "/data/local-files/?d=my%20moth.jpg",
        "https://example.org/bucket/my%20moth.jpg?key=a/b",
    ],
)
def test_a_labellers_own_path_finds_the_photo(tmp_path, name):
    file = with_names(tmp_path, [name, "b.jpg"], ["images/my moth.jpg", "images/b.jpg"])
    for images in (None, tmp_path / "images"):
        assert load_dataset(file, images=images).samples[0].image == tmp_path / "images/my moth.jpg"


def test_one_base_name_twice_goes_by_the_longest_tail(tmp_path):
    photos = ["images/a.jpg", "images/B/a.jpg"]
    file = with_names(tmp_path, ["D:\\survey\\a.jpg", "D:\\survey\\B\\a.jpg"], photos)
    assert [s.image for s in load_dataset(file).samples] == [tmp_path / name for name in photos]
    (tmp_path / photos[1]).unlink()
    assert not load_dataset(file).samples[1].image.exists()


def test_the_named_folder_comes_before_a_whole_path(tmp_path):
    names = [str(tmp_path / "old/a.jpg"), "b.jpg"]
    file = with_names(tmp_path, names, ["old/a.jpg", "new/a.jpg", "b.jpg"])
    assert load_dataset(file).samples[0].image == tmp_path / "old/a.jpg"
    assert load_dataset(file, images=tmp_path / "new").samples[0].image == tmp_path / "new/a.jpg"


def test_boxes_are_read_on_request(tmp_path):
    content = coco()
    content["annotations"][0] |= {"segmentation": [], "bbox": [8, 10, 16, 4]}
    boxed, outlined = load(tmp_path, content, as_targets=True).samples[0].annotations
    assert (boxed.box, outlined.box) == ((8, 10, 24, 14), None)
    assert rle.bbox(boxed.segmentation) == [8, 10, 16, 4]
