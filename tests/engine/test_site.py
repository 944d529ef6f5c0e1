"""Fine-tuning at a site, and what keeps it from forgetting."""

import json
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support.tiny import assert_same_weights, config, final_weights, train, transformer_settings
from torch import nn

from camrank_d2 import Predictor
from camrank_d2.data.edits import close_up
from camrank_d2.datasets.pasted_scenes import write_site_scenes
from camrank_d2.engine import rehearsal, site
from camrank_d2.engine.runs import run
from camrank_d2.engine.site import before_and_after
from camrank_d2.engine.trainer import Trainer
from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.modeling.rehearsal import Rehearsal
from camrank_d2.structures import rle

SITE = ("MODEL.REHEARSAL.WEIGHT", 3.0, "DATASETS.SITE_SCENES", 4)
SITE += ("MODEL.CAMOUFLAGE.CLUTTER_WEIGHT", 1.0, "MODEL.CAMOUFLAGE.SMALL_OBJECT_WEIGHT", 1.0)
SCORE_BIAS = "ranking.roi_heads.evidence.bias"
READERS = {"dense.mask_decoder.mix.0.weight", "backbone.p4.0.weight"}


def test_the_loss_is_the_change_of_the_output_on_the_old_tokens_and_the_new():
    torch.manual_seed(0)
    old, new = torch.randn(4, 20_000, 3) * torch.tensor([1, 2, 3]), torch.randn(4, 1, 3, 1, 1)
    layer = nn.Conv2d(6, 5, 1, bias=False)  # it reads the last two stages

    def outputs():
        tokens = old[2:].transpose(0, 1).reshape(-1, 6, 1, 1), new[2:].reshape(1, 6, 1, 1)
        return [layer(each).detach() for each in tokens]

    kept, before = Rehearsal([layer], 3, 0), outputs()
    kept.store(old.transpose(1, 2) @ old / old.shape[1], [])
    assert kept(new) == 0
    layer.weight.data += 0.1 * torch.randn_like(layer.weight)
    moved = sum((a - b).square().mean() for a, b in zip(outputs(), before, strict=True))
    assert kept(new).item() == pytest.approx(moved / before[0].square().mean(), rel=0.04)


def test_no_figure_is_given_without_an_animal_and_no_gain_is_said_plainly(tmp_path):
    def table(annotations, missed, false):
        dataset = Dataset(tmp_path, (Sample(1, "a", tmp_path, 1, 1, annotations),))
        before = {"images": 1, "missed_objects": 1, "false_objects": 1, "S": 0.5}
        after = before | {"missed_objects": missed, "false_objects": false}
        return before_and_after(dataset, before, after)

    animal = (Annotation(rle.encode(np.ones((1, 1), bool))),)
    assert "missed" in table(animal, 1, 0) and "outlines" in table(animal, 1, 0)
    assert "missed" not in table((), 1, 0) and "outlines" not in table((), 1, 0)
    verdicts = ["no better" in table(animal, *errors) for errors in ((1, 0), (1, 1), (3, 0))]
    assert verdicts == [False, True, True]


def red_square(folder, name="a", size=(1500, 2000)):
    photo, mask = np.full((*size, 3), 90, np.uint8), np.zeros(size, bool)
    mask[size[0] // 3 : size[0] // 2, size[1] // 4 : size[1] // 4 + size[0] // 6] = True
    photo[mask] = (255, 0, 0)
    Image.fromarray(photo).save(file := folder / f"{name}.png")
    return Sample(7, name, file, *size, (Annotation(rle.encode(mask)),))


def test_scenes_label_every_pasted_animal_and_box_every_decoy(tmp_path):
    sample = replace(red_square(tmp_path), rejected=((1000, 500, 100, 50),))
    plain, *scenes = write_site_scenes(tmp_path, [sample], 8)
    assert (plain.height, plain.width, plain.rejected) == (960, 1280, ((640, 320, 64, 32),))
    assert rle.bbox(plain.annotations[0].segmentation) == [320, 320, 160, 160]
    assert len(scenes) == 8 and sum(len(s.annotations) for s in scenes) > 24
    assert sum(len(scene.rejected) for scene in scenes) > 12
    for scene in scenes:
        photo, mask = read_photo(scene.image).astype(int), scene.mask()
        assert sum(rle.area(found.segmentation) for found in scene.annotations) == mask.sum()
        if np.ptp(photo, axis=2).any():  # not a grey scene
            red = photo[..., 0] - photo[..., 1] > 40
            assert (red & mask).sum() > 0.9 * (red | mask).sum()


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (40, 30)])
def test_scenes_take_any_shape_and_photos_with_nothing_in_them(tmp_path, size):
    sample = red_square(tmp_path, size=size)
    for samples in ([sample], [replace(sample, annotations=())]):
        scenes = write_site_scenes(tmp_path, samples, 5)
        assert [read_photo(scene.image).shape[:2] for scene in scenes] == [size] * 6
    assert not any(scene.annotations for scene in scenes)


def test_a_third_of_the_close_ups_are_of_what_was_rejected():
    photo, rng = np.zeros((400, 400, 3), np.uint8), np.random.default_rng(0)
    windows = [close_up(photo, [(40, 40, 10, 10)], [(300, 200, 10, 10)], rng) for _ in range(400)]
    aimed = [y.start < 205 < y.stop < 262 and 248 < x.start < 305 < x.stop for y, x in windows]
    assert np.mean(aimed) == pytest.approx(0.8 * 0.35, abs=0.06)


@pytest.mark.parametrize("boxes", ["left", [[1, 2, 3]], [[1, 2, 0, 4]], [1, 2, 3, 4]])
def test_damaged_rejected_boxes_are_named(scenes, tmp_path, boxes):
    file = shutil.copytree(scenes, tmp_path / "copy") / "annotations.json"
    content = json.loads(file.read_bytes())
    content["images"][0]["rejected_boxes"] = boxes
    file.write_text(json.dumps(content))
    with pytest.raises(CamrankError, match='annotations.json.*"rejected_boxes" must'):
        load_dataset(file.parent)


@pytest.fixture(scope="module")
def runs(scenes, trunks, tmp_path_factory):
    """The settings that supervise masks and instances, a general model, and a fine-tuned one."""
    root = tmp_path_factory.mktemp("site")
    shared = (*transformer_settings(trunks[0], root / "cache"), "INPUT.CLOSE_UP_SIZE", 32)
    shared += ("MODEL.TIMM.LORA_BLOCKS", 1, "INPUT.SIZES_TRAIN", [160], "INPUT.SIZE_TEST", 160)
    general = train(scenes, root / "general", *shared, "MODEL.REHEARSAL.STORE", True)
    shared += ("DATASETS.SUPERVISES", [[str(scenes), ["mask", "uncertainty", "instances"]]])
    shared += ("MODEL.WEIGHTS", str(general))
    return shared, general, train(scenes, root / "site", *shared, *SITE)


def changed(*folders):
    before, after = (load_file(folder / "model.safetensors") for folder in folders)
    assert before.keys() == after.keys() and len(after["rehearsal.animals"])
    return {k for k in before if not (torch.equal(before[k], after[k]) or "num_batches" in k)}


def test_only_the_layers_that_read_the_trunk_learn(runs):
    assert changed(*runs[1:]) - {SCORE_BIAS} == READERS
    assert "Forgetting: " in (runs[2] / "log.txt").read_text()


def test_held_out_photos_leave_the_doubt_as_it_was(scenes, runs, tmp_path):
    tuned = train(scenes, tmp_path, *runs[0], *SITE, "DATASETS.VAL_FRACTION", 0.3)
    assert "held-out" in (tuned / "log.txt").read_text()
    assert changed(runs[1], tuned) - {SCORE_BIAS} == READERS


def test_the_scores_are_shifted_in_the_model_file_and_in_its_check(
    scenes, runs, tmp_path, monkeypatch
):
    biases = []

    def found(model, *_):
        biases.append(model.score_head.bias.item())
        return 1

    monkeypatch.setattr(site, "score_shift", lambda *_: 1.5)
    monkeypatch.setattr(rehearsal, "_found", found)
    tuned = train(scenes, tmp_path, *runs[0], *SITE)
    first, last = (load_file(f / "model.safetensors")[SCORE_BIAS].item() for f in (runs[1], tuned))
    assert last == pytest.approx(first + 1.5)
    assert (biases[0], biases[-1]) == pytest.approx((last, first), abs=1e-6)  # after, and before
    assert final_weights(tuned)[SCORE_BIAS].item() == first  # so a longer run fits it afresh


def test_gaze_labels_train_the_fixation_decoder_beside_them(scenes, runs, tmp_path):
    gaze = str(shutil.copytree(scenes, tmp_path / "gaze"))
    mixed = ("DATASETS.TRAIN", [str(scenes), gaze], "SOLVER.IMS_PER_BATCH", 6)
    mixed += ("DATASETS.SUPERVISES", [[str(scenes), ["mask"]], [gaze, ["fixation"]]])
    others = changed(runs[1], train(scenes, tmp_path / "run", *runs[0], *SITE, *mixed)) - READERS
    others -= {SCORE_BIAS}
    assert {key.split(".")[1] for key in others} == {"fixation_decoder"}


def test_the_model_predicts_and_is_scored(scenes, trunks, runs):
    photo = next((scenes / "images").iterdir())
    old, new = (
        Predictor(run, device="cpu", backbone=trunks[0], precision="float32") for run in runs[1:]
    )
    assert new.outputs == old.outputs and (old(photo).mask != new(photo).mask).any()
    again = ("MODEL.WEIGHTS", str(runs[2]), "OUTPUT_DIR", str(runs[2].with_name("scored")))
    assert run(config(scenes, *runs[0], *again, "DATASETS.TEST", str(scenes)), eval_only=True)


def test_the_check_compares_with_the_first_weights_and_warns(scenes, runs, monkeypatch):
    first = load_file(runs[1] / "model.safetensors")["backbone.p4.0.weight"]

    def found(model, pixels, tokens, points):
        return len(points) * torch.equal(model.backbone.p4[0].weight, first)

    monkeypatch.setattr(rehearsal, "_found", found)
    cfg, samples = config(scenes, *runs[0]), load_dataset(scenes).samples
    same, tuned = (rehearsal.check_forgetting(cfg, folder, samples, 0.0) for folder in runs[1:])
    count = len(load_file(runs[1] / "model.safetensors")["rehearsal.animals"])
    assert same.endswith(f"it found {count} and now finds {count}.")
    assert f"it found {count} and now finds 0. It may miss other species" in tuned


def test_a_killed_run_leaves_no_photo_elsewhere_and_ends_as_the_other(
    scenes, runs, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "tmp").mkdir()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(tempfile, "tempdir", str(elsewhere))
        patch.setattr(tempfile.TemporaryDirectory, "_rmtree", lambda *_, **__: None)  # as a kill
        patch.setattr(Trainer, "_judge", None)
        train(scenes, tmp_path / "run", *runs[0], *SITE)
    assert not [*elsewhere.rglob("*.jpg")] and [*tmp_path.rglob("*.jpg")]
    train(scenes, tmp_path / "run", *runs[0], *SITE, resume=True)
    assert_same_weights(final_weights(tmp_path / "run"), final_weights(runs[2]))
    assert not [*tmp_path.rglob("*.jpg")]


@pytest.mark.parametrize("output", ["mask", "fixation"])
def test_the_store_lasts_until_masks_train_without_it(scenes, runs, tmp_path, output):
    more = ("MODEL.WEIGHTS", str(runs[2]), "DATASETS.SUPERVISES", [[str(scenes), [output]]])
    after = final_weights(train(scenes, tmp_path, *runs[0], *more))
    assert ("rehearsal.roots" in after) == (output == "fixation")


def test_it_needs_a_model_that_stores_animals(scenes, runs, tmp_path):
    with pytest.raises(CamrankError, match="stores no animals to rehearse"):
        train(scenes, tmp_path, *runs[0], *SITE, "MODEL.WEIGHTS", "")
