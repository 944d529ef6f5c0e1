"""`convert --outline-boxes`, with a network whose mask is the red pixels."""

import json
from types import SimpleNamespace

import pytest
from PIL import Image
from support.red import iou, red_model, red_photo

from camrank_d2.inference import as_tensor
from camrank_d2.io.dataset import load_dataset
from camrank_d2.modeling.box_prompt import outline_box
from camrank_d2.structures import rle


@pytest.fixture
def convert(camrank, monkeypatch, tmp_path):
    model = red_model()

    def outline(photo, box):
        mask, guessed = outline_box(model, as_tensor(photo), box, model.zoom.keys)
        return mask.numpy(), guessed

    loaded = SimpleNamespace(outline=outline)
    monkeypatch.setattr("camrank_d2.cli.convert.load_predictor", lambda *_: loaded)
    Image.fromarray(red_photo((200, 300), (100, 50, 160, 70))).save(tmp_path / "a.png")

    def run(objects, *options):
        coco = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 1, "name": "elk"}],
        }
        coco["annotations"] = [
            o | {"id": n, "image_id": 1, "category_id": 1} for n, o in enumerate(objects)
        ]
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        return camrank("convert", tmp_path / "coco.json", "--output", tmp_path / "out", *options)

    return run


def test_boxes_get_marked_outlines_and_given_ones_stay(convert, tmp_path):
    objects = [{"bbox": [95, 45, 75, 35]}, {"bbox": [200, 100, 60, 40]}]
    objects.append({"segmentation": [[10, 10, 30, 10, 30, 20, 10, 20]]})
    code, printed = convert(objects)
    assert code == 1 and "--outline-boxes" in printed
    assert convert(objects, "--outline-boxes", "base")[0] == 0
    dataset = load_dataset(tmp_path / "out")
    seen, guessed, given = found = dataset.samples[0].annotations
    assert (
        iou(rle.decode(seen.segmentation), red_photo((200, 300), (100, 50, 160, 70))[..., 0] > 0)
        > 0.85
    )
    assert (
        rle.bbox(guessed.segmentation) == [200, 100, 60, 40] and rle.area(given.segmentation) == 200
    )
    assert [each.extra.get("outline") for each in found] == ["model-labelled", "ellipse", None]
    assert seen.extra["source_category"] == "elk" and "model_labelled" in dataset.info


def test_a_damaged_box_is_named(convert, tmp_path):
    code, printed = convert([{"bbox": [95, 45, "wide"]}], "--outline-boxes", "base")
    assert code == 1 and "a.png" in printed and not (tmp_path / "out").exists()
