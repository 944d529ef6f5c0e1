"""From dataset folders to training batches."""

import shutil
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.tiny import config, items, relabelled

from camrank_d2.data import register_dataset
from camrank_d2.data.catalog import find_dataset
from camrank_d2.data.edits import empty_window
from camrank_d2.data.loaders import draws
from camrank_d2.data.mapper import CamRankMapper, Draw
from camrank_d2.data.splits import Source, open_sources, split_off, training_sources
from camrank_d2.data.supervision import Example, labels_of, plan_examples
from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Annotation, Sample, load_dataset
from camrank_d2.structures import rle


@pytest.fixture(scope="module")
def white_shape(tmp_path_factory):
    """A example whose photo, mask, instance and fixation map are all the same lopsided shape."""
    shape = np.zeros((90, 140), bool)
    shape[20:70, 30:60] = shape[20:35, 30:110] = True
    file = tmp_path_factory.mktemp("shape") / "shape.png"
    Image.fromarray(shape.astype(np.uint8) * 255).save(file)
    sample = Sample(1, "shape", file, 90, 140, (Annotation(rle.encode(shape), 2),), file, file)
    return Example(sample, labels_of(sample), "shape")


@given(st.integers(0, 10_000), st.sampled_from([32, 64, 160]))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_labels_stay_aligned_through_augmentation(white_shape, epoch, size):
    changes = ("INPUT.COLOR_JITTER", 0, "INPUT.ROTATION_PROB", 0.7, "INPUT.CROP_BORDER", 30)
    item = CamRankMapper(config("unused", *changes), examples=[white_shape])[Draw(0, epoch, size)]
    photo, instances = item["image"][0], item["instances"]
    assert photo.shape == (size, size)
    assert torch.equal(item["mask"], photo) and torch.equal(item["fixation"], photo)
    assert len(item["fixation"].unique()) > 2  # bilinear, not nearest neighbour
    assert torch.equal(instances.gt_masks.tensor[0], photo > 127)
    assert torch.equal(instances.gt_boxes.tensor, instances.gt_masks.get_bounding_boxes().tensor)
    assert instances.gt_ranks.tolist() == [2]


def test_crops_are_not_always_centred(white_shape):
    cfg = config("unused", "INPUT.CROP_SCALE", 1.0, "INPUT.CROP_BORDER", 30)
    geometry = CamRankMapper(cfg, examples=[white_shape]).geometry.augs[0]
    np.random.seed(0)
    crops = [geometry.get_transform(np.zeros((90, 140))) for _ in range(40)]
    assert all(110 <= crop.w <= 140 and crop.x0 + crop.w <= 140 for crop in crops)
    assert max(abs(2 * crop.x0 + crop.w - 140) for crop in crops) > 10


@given(st.integers(0, 999), st.integers(8, 300), st.integers(8, 300))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_an_empty_window_holds_no_object(seed, height, width):
    rng = np.random.default_rng(seed)
    mask = np.zeros((height, width), bool)
    mask[rng.integers(height, size=2), rng.integers(width, size=2)] = True
    if window := empty_window(mask, rng):
        crop = mask[window]
        assert not crop.any() and crop.shape[0] == crop.shape[1] >= min(height, width) / 4
    assert empty_window(np.ones_like(mask), rng) is None


def test_an_empty_crop_teaches_absence_and_no_gaze(white_shape):
    mapper = CamRankMapper(config("unused", "INPUT.EMPTY_CROP_PROB", 1.0), examples=[white_shape])
    item = mapper[Draw(0, 0, 64)]
    assert item["supervises"] == {"mask", "uncertainty", "instances"}
    assert not item["image"].any() and not item["mask"].any() and not len(item["instances"])


@given(st.integers(0, 10_000))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_a_close_up_keeps_its_labels_aligned_and_trains_no_gaze(white_shape, epoch):
    mapper = CamRankMapper(config("unused", "INPUT.COLOR_JITTER", 0), examples=[white_shape])
    item = mapper[Draw(0, epoch, 64, close_up=True)]
    assert item["supervises"] == {"mask", "uncertainty", "instances"}
    assert ((item["image"][0] > 127) != (item["mask"] > 127)).float().mean() < 0.03


@given(st.integers(0, 999))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_an_overflowing_animal_reaches_the_frame_and_night_moves_no_label(white_shape, epoch):
    def mapped(*settings):
        cfg = config("unused", "INPUT.COLOR_JITTER", 0, "INPUT.ROTATION_PROB", 0, *settings)
        return CamRankMapper(cfg, examples=[white_shape])[Draw(0, epoch, 64)]

    close = mapped("INPUT.OVERFLOW_PROB", 1.0)
    mask = close["mask"] > 127
    assert mask.sum() > mask[1:-1, 1:-1].sum() and "fixation" not in close["supervises"]
    assert ((close["image"][0] > 127) != mask).float().mean() < 0.03
    day, night = mapped(), mapped("INPUT.NIGHT_PROB", 1.0)
    assert torch.equal(day["mask"], night["mask"]) and "fixation" not in night["supervises"]
    grey, animal = night["image"][0].float(), day["mask"] > 127
    assert (night["image"] == grey).all() and grey[animal].mean() > grey[~animal].mean()
    assert not torch.equal(day["image"], night["image"])


def test_each_epoch_sees_each_image_once_at_each_size(white_shape):
    cfg = config("unused", "INPUT.SIZES_TRAIN", [32, 64])
    batches = list(islice(draws(cfg, 6 * [white_shape], 0), 12))
    first = sorted((d.example, d.size) for batch in batches for d in batch if d.epoch == 0)
    assert first == [(example, size) for example in range(6) for size in (32, 64)]
    assert [d.example for b in batches[:6] for d in b] != [
        d.example for b in batches[6:] for d in b
    ]
    assert list(islice(draws(cfg, 6 * [white_shape], 5), 7)) == batches[5:]


@given(st.integers(0, 999), st.integers(60, 240), st.integers(60, 240))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_at_its_own_shape_a_square_stays_nearly_square(tmp_path_factory, epoch, height, width):
    square = np.zeros((height, width), bool)
    square[height // 2 - 10 : height // 2 + 10, width // 2 - 10 : width // 2 + 10] = True
    Image.fromarray(square).save(file := tmp_path_factory.mktemp("square") / "square.png")
    sample = Sample(1, "square", file, height, width, (Annotation(rle.encode(square)),))
    cfg = config("unused", "INPUT.CLOSE_UP_SIZE", 64, "INPUT.ROTATION_PROB", 0)
    item = CamRankMapper(cfg, examples=[Example(sample, labels_of(sample), "")])[
        Draw(0, epoch, 448)
    ]
    assert item["mask"].shape == ((512, 384) if height > width else (384, 512))
    for x0, y0, x1, y1 in item["instances"].gt_boxes:
        if min(x0, y0) > 0 and x1 < item["mask"].shape[1] and y1 < item["mask"].shape[0]:
            assert 1 / 1.2 < (x1 - x0) / (y1 - y0) < 1.2


def test_wide_and_tall_photos_never_share_a_batch_and_none_is_lost(white_shape):
    tall = white_shape._replace(sample=replace(white_shape.sample, height=200))
    cfg = config("unused", "INPUT.CLOSE_UP_SIZE", 32)
    batches = list(islice(draws(cfg, 3 * [tall] + 4 * [white_shape], 0), 0, 14, 2))
    assert all(len({draw.example < 3 for draw in batch}) == 1 for batch in batches)
    uses = sorted((draw.example, draw.epoch) for batch in batches for draw in batch)
    assert uses == [(example, epoch) for example in range(7) for epoch in range(2)]


def test_images_without_objects_are_kept(scenes):
    counts = [len(item["instances"]) for item in items(config(scenes))]
    assert len(counts) == 12 and 0 in counts


def test_a_binary_mask_is_not_taken_for_instances(scenes, white_shape, tmp_path):
    masked = replace(white_shape.sample, annotations=None, fixation_file=None)
    folder = relabelled(scenes, tmp_path / "masks", lambda s: masked if s.id == 1 else None)
    cfg = config(scenes, "DATASETS.TRAIN", [str(folder), str(scenes)])
    first, second, *_ = plan_examples(cfg, open_sources(cfg, "TRAIN"))
    assert first.supervises == {"mask", "uncertainty"} and "instances" in second.supervises


def test_validation_is_carved_from_training_with_copies_on_one_side(scenes, tmp_path):
    copy = relabelled(scenes, tmp_path / "copy", lambda sample: sample)
    cfg = config(scenes, "DATASETS.TRAIN", [str(scenes), str(copy)], "DATASETS.VAL_FRACTION", 0.25)
    train, held = (
        [{s.name for s in x.dataset.samples} for x in side] for side in training_sources(cfg)
    )
    assert held[0] == held[1] and len(held[0]) == 3 and len(train[0] | held[0]) == 12
    assert not train[0] & held[0] and not train[1] & held[1]


def frame_of(view, number, folder):
    """The same scene, with one pixel changed."""
    photo = Image.open(view).convert("RGB")
    photo.putpixel((0, 0), (number, 0, 0))
    photo.save(file := folder / f"{number}.png")
    return file


def test_each_fixed_camera_holds_out_its_latest_frames(scenes, tmp_path):
    views = sorted((scenes / "images").iterdir())[:2]

    def frame(sample):  # two cameras with six frames each, named against the order of time
        taken = {"date_captured": f"2026-05-{20 - sample.id:02d}T10:00:00"}
        file = frame_of(views[sample.id % 2], sample.id, tmp_path)
        return replace(sample, name=f"frame {sample.id}", image=file, extra=taken)

    cfg = config(relabelled(scenes, tmp_path / "frames", frame), "DATASETS.VAL_FRACTION", 0.2)
    (train,), (held,) = training_sources(cfg)
    assert [sample.name for sample in held.dataset.samples] == ["frame 1", "frame 2"]
    assert len(train.dataset.samples) == 10


@pytest.mark.parametrize("extra", [{}, {"date_captured": "2000-01-01 00:00:00"}])
@pytest.mark.parametrize(("count", "last"), [(10, ["IMG_08", "IMG_09"]), (9, [])])
def test_frames_that_no_dates_order_hold_out_the_last_names(scenes, tmp_path, count, last, extra):
    dataset = load_dataset(scenes)
    first, frames = dataset.samples[0], []
    for number in reversed(range(count)):
        file = frame_of(first.image, number, tmp_path)
        frames.append(replace(first, name=f"IMG_{number:02d}", image=file, extra=extra))
    ((_, held),) = split_off([Source("", dataset, frozenset()).only(frames)], 0.2)
    assert sorted(sample.name for sample in held.dataset.samples) == last


def test_a_copy_of_a_cameras_frame_stays_beside_it(scenes, tmp_path):
    dataset = load_dataset(scenes)
    first = dataset.samples[0]
    frames = [
        replace(first, name=f"IMG_{number:02d}", image=frame_of(first.image, number, tmp_path))
        for number in range(10)
    ]
    copy = shutil.copyfile(frames[0].image, tmp_path / "copy.png")
    frames.append(replace(first, name="the best one", image=copy))  # last by its name
    ((_, held),) = split_off([Source("", dataset, frozenset()).only(frames)], 0.2)
    assert {sample.name for sample in held.dataset.samples} == {"IMG_00", "IMG_09", "the best one"}


def test_the_test_set_cannot_be_the_validation_set(scenes, tmp_path):
    test = str(relabelled(scenes, tmp_path / "test", lambda sample: sample))
    with pytest.raises(CamrankError, match="DATASETS.VAL and also"):
        training_sources(config(scenes, "DATASETS.VAL", test, "DATASETS.TEST", test))


def test_a_mistyped_supervision_entry_is_refused(scenes):
    for entry, message in (["OSEI", ["rank"]], "OSEI"), ([str(scenes), ["gaze"]], "outputs from"):
        with pytest.raises(CamrankError, match=message):
            open_sources(config(scenes, "DATASETS.SUPERVISES", [entry]), "TRAIN")


def test_datasets_are_registered_with_detectron2(scenes, tmp_path, monkeypatch):
    folder = relabelled(scenes, tmp_path / "CAM-FR" / "test", lambda sample: sample)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    register_dataset("my scenes", scenes)
    assert find_dataset("CAM-FR", "test") == find_dataset("CAM-FR_test", "train") == folder
    assert find_dataset("my scenes", "train") == scenes
    found = [
        a["category_id"] + 1 for r in DatasetCatalog.get("CAM-FR_test") for a in r["annotations"]
    ]
    assert found == [a.rank for s in load_dataset(scenes).samples for a in s.annotations]
    names = MetadataCatalog.get("CAM-FR_test").thing_classes
    assert names == ["hardest", "median", "easiest", "unranked"]
