"""Fine-tuning with a site decoder."""

import json
import shutil
import tempfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support.tiny import assert_same_weights, config, final_weights, train, transformer_settings
from torch import nn

from camrank_d2 import Predictor
from camrank_d2.data.edits import close_up
from camrank_d2.datasets.pasted_scenes import write_site_scenes
from camrank_d2.engine.runs import run
from camrank_d2.engine.site import before_and_after
from camrank_d2.engine.trainer import Trainer
from camrank_d2.errors import CamrankError
from camrank_d2.export import export_onnx
from camrank_d2.io.dataset import Annotation, Dataset, Sample, load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.modeling import Decoder
from camrank_d2.modeling.dense_heads.site import SiteDecoder
from camrank_d2.structures import rle

SITE = ("MODEL.CAMOUFLAGE.SITE_DECODER", True, "DATASETS.SITE_SCENES", 4)
SITE += ("MODEL.CAMOUFLAGE.CLUTTER_WEIGHT", 1.0, "MODEL.CAMOUFLAGE.SMALL_OBJECT_WEIGHT", 1.0)


class Constant(Decoder):
    def __init__(self, probability):
        super().__init__()
        self.logit = nn.Parameter(torch.tensor(probability).logit())

    def forward(self, stages, image):
        return self.logit.expand(len(image), 1, *stages[-1].shape[-2:])


def tokens(*vectors):
    return torch.tensor(vectors).T[None, :, None]


def test_it_answers_for_what_it_saw_and_leaves_the_rest_to_the_general_decoder():
    site, general, image = (
        SiteDecoder(Constant(0.1), 2, (0.47, 0.62)),
        Constant(0.9),
        torch.zeros(1, 3, 1, 1),
    )
    (own,) = site.train()(general, [tokens([5.0, 0.0])], image)
    assert own.sigmoid().item() == pytest.approx(0.1)
    cosines = torch.linspace(0, 1, 21).tolist()
    (mixed,) = site.eval()(general, [tokens(*([c, (1 - c * c) ** 0.5] for c in cosines))], image)
    answers = mixed.sigmoid().flatten()
    assert answers[:9].tolist() == pytest.approx([0.9] * 9, abs=1e-5)
    assert answers[-7:].tolist() == pytest.approx([0.1] * 7, abs=1e-5)
    assert (answers.diff() < 1e-6).all()


def test_memory_is_a_fair_sample_of_all_steps_and_favours_objects():
    torch.manual_seed(0)
    site, logits = SiteDecoder(Constant(0.5), 3, (0.47, 0.62)), torch.full((1, 1, 10, 10), -20.0)
    logits[..., :5, :] = 20
    for step in range(200):
        stage = torch.zeros(1, 3, 10, 10)
        stage[0, step // 100, :5], stage[0, 2, 5:] = 1, 1
        site.remember(stage, logits)
    early, late, ground = site.memory.mean(0).tolist()
    assert early == pytest.approx(late, abs=0.08) and 0 < ground < 0.05
    assert early + late + ground == pytest.approx(1)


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
    """The settings that supervise masks alone, a general model, and one with a site decoder."""
    root = tmp_path_factory.mktemp("site")
    shared = (*transformer_settings(trunks[0], root / "cache"), "INPUT.CLOSE_UP_SIZE", 32)
    general = train(scenes, root / "general", *shared)
    shared += ("DATASETS.SUPERVISES", [[str(scenes), ["mask", "uncertainty", "instances"]]])
    shared += ("MODEL.WEIGHTS", str(general))
    return shared, general, train(scenes, root / "site", *shared, *SITE)


def weights(folder):
    return {k: v for k, v in final_weights(folder).items() if "num_batches" not in k}


def test_only_the_copy_learns(runs):
    before, after = map(weights, runs[1:])
    assert_same_weights(before, {k: v for k, v in after.items() if ".site." not in k})
    moved = {
        key: (after[key.replace("mask_decoder", "site.decoder")] - value).abs().max()
        for key, value in before.items()
        if "mask_decoder" in key
    }
    assert all((0 < moved[key] < 0.02) for key in moved if key.endswith("head.weight"))
    assert not any(moved[key] for key in moved if "running" in key)


def test_the_general_decoder_stays_beside_photos_that_teach_only_gaze(scenes, runs, tmp_path):
    gaze = str(shutil.copytree(scenes, tmp_path / "gaze"))
    mixed = ("DATASETS.TRAIN", [str(scenes), gaze], "SOLVER.IMS_PER_BATCH", 6)
    mixed += ("DATASETS.SUPERVISES", [[str(scenes), ["mask"]], [gaze, ["fixation"]]])
    folders = runs[1], train(scenes, tmp_path / "run", *runs[0], *SITE, *mixed)
    before, after = map(weights, folders)
    changed = {key.split(".")[1] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"fixation_decoder"}


def test_the_model_predicts_exports_and_is_scored_with_its_site_decoder(scenes, trunks, runs):
    photo = next((scenes / "images").iterdir())
    old, new = (
        Predictor(run, device="cpu", backbone=trunks[0], precision="float32") for run in runs[1:]
    )
    assert new.outputs == old.outputs and (old(photo).mask != new(photo).mask).any()
    assert b"site.decoder" in export_onnx(new.model, new.about)[0]
    again = ("MODEL.WEIGHTS", str(runs[2]), "OUTPUT_DIR", str(runs[2].with_name("scored")))
    assert run(config(scenes, *runs[0], *again, "DATASETS.TEST", str(scenes)), eval_only=True)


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
def test_further_training_keeps_the_site_decoder_unasked(scenes, runs, tmp_path, output):
    more = ("MODEL.WEIGHTS", str(runs[2]), "DATASETS.SUPERVISES", [[str(scenes), [output]]])
    before, after = final_weights(runs[2]), final_weights(train(scenes, tmp_path, *runs[0], *more))
    stored = int(before["dense.site.offered"])
    assert torch.equal(after["dense.site.memory"][:stored], before["dense.site.memory"][:stored])
    assert (after["dense.site.offered"] > stored) == (output == "mask")


def test_it_needs_a_model_to_start_from(scenes, runs, tmp_path):
    with pytest.raises(CamrankError, match="starts from a model that gives masks"):
        train(scenes, tmp_path, *runs[0], *SITE, "MODEL.WEIGHTS", "")
