"""The folders and files that labelling tools export."""

import base64
import json

import numpy as np
import pytest
from support.drawn import blocks, coco, paletted, photo, save, source, write_coco

from camrank_d2.datasets.readers import SourceOptions, read_source
from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import given_dataset, load_dataset
from camrank_d2.structures import rle

SQUARE = [[8, 8], [24, 8], [24, 24], [8, 24]]
YOLO = "1 0.125 0.25 0.5 0.25 0.5 0.75 0.125 0.75\n"  # from 8, 12 to 32, 36


def objects(src, **options):
    return [
        sample.annotations and [(rle.bbox(a.segmentation), a.rank) for a in sample.annotations]
        for sample in read_source(src, SourceOptions(**options)).samples
    ]


def refusal(src, **options):
    with pytest.raises(CamrankError) as caught:
        objects(src, **options)
    return str(caught.value)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def labelme(path, *shapes, size=(64, 48)):
    keys = ("label", "shape_type", "points", "group_id", "mask")
    content = {"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes]}
    write(path, json.dumps(content | {"imageWidth": size[0], "imageHeight": size[1]}))


RANKED = [[([8, 8, 16, 16], 3), ([40, 16, 16, 24], 1)]]


@pytest.mark.parametrize(("instances", "ranks"), [("ins", "rank_gt"), ("instance_gt", "RankMaps")])
def test_usual_spellings_of_a_folder(tmp_path, instances, ranks):
    source(tmp_path, gt=blocks(), **{instances: blocks(1, 2), ranks: blocks(3, 1)})
    assert objects(tmp_path) == RANKED


def test_another_folder_of_labels_is_named_until_it_has_a_role(tmp_path, camrank):
    src = source(tmp_path / "src", **{"Instance": blocks(1, 2), "more/levels": blocks(3, 1)})
    source(src, "z", photos="logos")
    assert "--folder ROLE=more," in refusal(src)
    assert objects(src, folders={"more": "ignore"})[0][0][1] is None
    run = ("convert", src, "--output", tmp_path / "out", "--folder")
    assert "give one of" in camrank(*run, "level=more")[1]
    assert camrank(*run, "rank=more/levels")[0] == 0 and objects(tmp_path / "out") == RANKED
    source(src, **{"more/gaze": blocks()})
    assert "ROLE=more/gaze" in refusal(src, folders={"more/levels": "rank"})


def test_a_source_without_any_object_has_lost_its_labels(tmp_path):
    assert "--negatives" in refusal(write_coco(tmp_path / "a", coco() | {"annotations": []}))
    assert "--negatives" in refusal(source(tmp_path / "b", GT=blocks(0, 0)))


@pytest.mark.parametrize("parent", ["moths", "moth"])
def test_roboflow_s_parent_category_is_no_class(tmp_path, parent):
    categories = [{"id": 0, "name": parent, "supercategory": "none"}]
    categories += [{"id": 1, "name": "moth", "supercategory": parent}]
    content = coco() | {"categories": categories}
    assert given_dataset([write_coco(tmp_path, content)]).category_ids("abc") == [1] * 4
    content["annotations"][0]["category_id"] = 0
    assert list(load_dataset(write_coco(tmp_path, content)).categories) == [0, 1]


def test_labelme(tmp_path):
    patch = save(tmp_path / "patch.png", np.ones((3, 5), np.uint8)).read_bytes()
    src = source(tmp_path / "src", "abc", photos="")
    labelme(
        src / "a.json",
        ("moth", "polygon", SQUARE, 1),
        ("toad", "circle", [[40, 30], [46, 38]]),
        ("moth", "mask", [[30, 2], [34, 4]], 1, base64.b64encode(patch).decode()),
        ("moth", "point", [[60, 40]], 1),
    )
    labelme(src / "b.json")
    assert "c.jpg has no label file" in refusal(src)
    assert objects(src, allow_missing=True, rank_map={"toad": 2}) == [
        [([8, 2, 27, 22], None), ([30, 20, 20, 20], 2)],
        (),
        None,
    ]
    labelme(src / "c.json", ("moth", "polygon", SQUARE), size=(48, 64))
    assert "c.json: it was drawn on 48x64" in refusal(src)
    labelme(src / "c.json", ("moth", "rectangle", [[24, 24], [8, 8]]))
    assert "c.json #1" in refusal(src) and "a box is not enough" in refusal(src)
    assert objects(src, as_targets=True)[2] == [([8, 8, 16, 16], None)]
    assert "give its folder" in refusal(src / "a.json")


def test_yolo(tmp_path):
    for split, names in (("train", "ab"), ("val", "a")):
        source(tmp_path, names, photos=f"images/{split}")
    write(tmp_path / "labels/train/a.txt", YOLO)
    write(tmp_path / "labels/train/b.txt", "")
    write(tmp_path / "labels/train/classes.txt", "toad\nmoth\n")
    write(tmp_path / "labels/val/a.txt", "0 0.5 0.5 0.25 0.5\n")
    write(tmp_path / "data.yaml", "names: [toad, moth]")
    assert "--images" in refusal(tmp_path)
    train, val = ({"images": tmp_path / "images" / split} for split in ("train", "val"))
    assert objects(tmp_path, rank_map={"moth": 1}, **train) == [[([8, 12, 24, 24], 1)], ()]
    assert "a box is not enough" in refusal(tmp_path, **val)
    assert objects(tmp_path, as_targets=True, **val) == [[([24, 12, 16, 24], None)]]
    write(tmp_path / "labels/val/a.txt", "0 8 8 24 8 24 24\n")
    assert "fractions" in refusal(tmp_path, **val)


def test_yolo_s_fractions_are_of_the_photo_as_shown(tmp_path):
    save(tmp_path / "images/a.jpg", np.rot90(photo()), orientation=6)
    write(tmp_path / "labels/a.txt", YOLO)
    assert objects(tmp_path) == [[([8, 12, 24, 24], None)]]


def test_voc(tmp_path):
    source(tmp_path, photos="JPEGImages")
    box = "<bndbox><xmin>8</xmin><ymin>9</ymin><xmax>20</xmax><ymax>30</ymax></bndbox>"
    write(tmp_path / "Annotations/a.xml", f"<annotation><object>{box}</object></annotation>")
    assert objects(tmp_path, as_targets=True) == [[([8, 9, 12, 21], None)]]
    colours = [(0, 0, 0), (128, 0, 0), (0, 128, 0)]
    labels = {"SegmentationClass": blocks(1, 1), "SegmentationObject": blocks(1, 2)}
    source(tmp_path, photos="JPEGImages", **{k: paletted(v, colours) for k, v in labels.items()})
    assert objects(tmp_path) == [[(box, None) for box, _ in RANKED[0]]]
