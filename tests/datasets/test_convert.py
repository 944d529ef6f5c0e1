import re
import shutil

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from support.drawn import blocks, coco, contents, paletted, photo, save, source, write_coco

from camrank_d2.datasets.convert import write_dataset
from camrank_d2.datasets.readers import read_source
from camrank_d2.io.dataset import load_dataset
from camrank_d2.structures import rle


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def convert(camrank, src, tmp_path):
    def run(*options, given=src):
        code, printed = camrank("convert", given, "--output", tmp_path / "out", *options)
        assert code == 0, printed
        return load_dataset(tmp_path / "out")

    return run


@pytest.fixture
def refusal(camrank, src, tmp_path):
    def run(*options):
        code, printed = camrank("convert", src, "--output", tmp_path / "out", *options)
        assert code == 1 and [path.name for path in tmp_path.iterdir()] == ["src"]
        return printed

    return run


def objects(dataset):
    return [(rle.area(a.segmentation), a.rank) for a in dataset.samples[0].annotations]


def test_all_five_folders_make_a_self_contained_coco_dataset(src, convert):
    source(src, GT=blocks(), Fix=blocks(9, 200), Instance=blocks(1, 2), Rank=blocks(3, 1))
    original = (src / "Imgs/a.jpg").read_bytes()
    dataset = convert()
    shutil.rmtree(src)
    (sample,) = dataset.samples
    assert objects(dataset) == [(256, 3), (384, 1)]
    assert dataset.rank_names == ("hardest", "median", "easiest")
    assert sample.image.read_bytes() == original
    assert np.array_equal(sample.fixation(), blocks(9, 200))
    opened = COCO(dataset.root / "annotations.json")
    assert np.array_equal(opened.annToMask(opened.anns[2]), blocks(0, 1))
    assert opened.anns[2]["bbox"] == [40, 16, 16, 24]


def test_a_mask_gives_instances_only_on_request(src, convert):
    source(src, "a", GT=blocks())
    source(src, "b", GT=blocks(0, 0))
    plain = convert()
    assert [sample.annotations for sample in plain.samples] == [None, ()]
    assert "instances_derived_from" not in plain.info
    derived = convert("--instances-from-masks", "--overwrite")
    assert objects(derived) == [(384, None), (256, None)]
    assert derived.info["instances_derived_from"] == "masks"


def test_given_instances_are_not_replaced_by_a_guess(src, convert):
    source(src, GT=blocks(), Instance=blocks(1, 1))
    assert objects(convert("--instances-from-masks")) == [(640, None)]


def test_cod10k_keeps_its_non_camouflaged_images(src, convert):
    labels = {"GT_Object": blocks(), "GT_Instance": blocks(128, 255), "GT_Edge": blocks()}
    source(src, ["COD10K-CAM-1-Aquatic-1-BatFish-1"], photos="Image", **labels)
    source(src, ["COD10K-NonCAM-1-Amphibian-1"], photos="Image", GT_Object=blocks(0, 0))
    source(src, ["COD10K-NonCAM-1-Amphibian-2"], photos="Image")
    (src / "CAM_Instance_Train.json").write_text("{}")
    assert [len(sample.annotations) for sample in convert().samples] == [2, 0, 0]
    assert len(convert("--skip-empty", "--overwrite").samples) == 1


def test_camo_splits_share_a_mask_folder_and_are_not_mixed(src, convert, refusal):
    source(src, "ab", photos="Images/Train", GT=blocks())
    source(src, "c", photos="Images/Test", GT=blocks())
    assert "--images" in refusal()
    assert [s.name for s in convert("--images", src / "Images/Test").samples] == ["c"]


@pytest.mark.parametrize(
    "photos, masks",
    [
        ("animals/animal-1.jpg animals/animal-11.jpg", "masks/mask-1.png masks/mask-11.png"),
        ("imgs/A.JPG imgs/v1.2.jpg", "gt/a.PNG gt/v1.2_mask.png"),
        ("Imgs/x/a.jpg Imgs/y/a.jpg", "GT/x/a.png GT/y/a.png"),
        ("Imgs/a.jpg Imgs/a.png", "GT/a.jpg.png GT/a.png.png"),
        ("Imgs/x/a.jpg Imgs/\u00e9.jpg", "GT/a.png GT/e\u0301.png"),
    ],
)
def test_files_find_their_partners(src, convert, photos, masks):
    labels = (blocks(255, 0), blocks(0, 255))
    for picture, mask, label in zip(photos.split(), masks.split(), labels, strict=True):
        save(src / picture, photo())
        save(src / mask, label)
        (src / mask).with_name("Thumbs.db").touch()
    assert [sample.mask().sum() for sample in convert().samples] == [256, 384]


def test_two_masks_for_one_photo_are_ambiguous(src, refusal):
    save(source(src, GT=blocks()) / "GT/a.bmp", blocks())
    assert "cannot tell which belong together" in refusal()


def test_a_missing_label_is_a_fault_unless_allowed(src, convert, refusal):
    (source(src, "ab", GT=blocks()) / "GT/b.png").unlink()
    assert "b.jpg has no file in" in refusal()
    assert [sample.has_mask for sample in convert("--allow-missing").samples] == [True, False]
    assert [sample.name for sample in convert("--skip-faulty", "--overwrite").samples] == ["a"]


def test_photos_alone_are_no_dataset(src, refusal):
    source(src)
    assert "no labelled images" in refusal()


def test_unknown_rank_values_are_all_listed(src, convert, refusal):
    source(src, "a", Instance=blocks(1, 2), Rank=blocks(255, 85))
    source(src, "b", Instance=blocks(1, 2), Rank=blocks(170, 1))
    assert "values 0, 1, 85, 170, 255" in refusal()
    assert "--rank-map" in refusal("--skip-faulty")
    assert "VALUE=RANK" in refusal("--rank-map", "255:1")
    assert objects(convert("--rank-map", "255=1, 170=2,85=3,1=3")) == [(256, 1), (384, 3)]


@pytest.mark.parametrize(
    "painted, options, ranks, count",
    [
        (blocks(2, 2), [], (2, 2), 3),
        (blocks(5, 1), ["--num-ranks", 5], (5, 1), 5),
        (blocks(0, 1), [], (None, 1), 3),
        (blocks(1, 3), ["--rank-map", "1=3,3=1"], (3, 1), 3),
        (paletted(blocks(3, 1), [(0, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)]), [], (3, 1), 3),
        (blocks((255, 0, 0), (0, 0, 255)), ["--rank-map", "#FF0000=3,#0000ff=1"], (3, 1), 3),
    ],
)
def test_rank_images(src, convert, painted, options, ranks, count):
    source(src, Instance=blocks(1, 2), Rank=painted)
    dataset = convert(*options)
    assert objects(dataset) == list(zip((256, 384), ranks, strict=True))
    assert len(dataset.rank_names) == count


def test_ranks_without_instances_are_split_and_marked_as_derived(src, convert):
    source(src, Rank=blocks(2, 2))
    dataset = convert()
    assert objects(dataset) == [(384, 2), (256, 2)]
    assert dataset.info["instances_derived_from"] == "rank images"


@pytest.mark.parametrize(
    "instances, message", [(blocks(1, 1), "several ranks"), (blocks(1, 0), "has no object")]
)
def test_ranks_must_fit_the_instances(src, refusal, instances, message):
    source(src, Instance=instances, Rank=blocks(1, 3))
    assert message in refusal()


def test_smoothed_outlines_are_not_more_instances(src, convert):
    source(src, Instance=cv2.GaussianBlur(blocks(128, 255), (3, 3), 0))
    assert objects(convert()) == [(pytest.approx(area, rel=0.05), None) for area in (256, 384)]


@pytest.mark.parametrize("picture", [photo()[..., 0], np.dstack([photo()[..., 0], blocks()])])
def test_a_photo_is_no_instance_image(src, refusal, picture):
    source(src, Instance=picture)
    assert "looks like a photo" in refusal()


def test_jpeg_instances_are_refused(src, refusal):
    save(source(src) / "Instance/a.jpg", blocks(100, 200))
    assert "export it as PNG" in refusal()


def test_labels_of_another_size_are_resized_on_request(src, convert, refusal):
    ramp = np.tile(np.uint8([0, 200]), (24, 16))
    source(src, GT=blocks()[::2, ::2], Instance=blocks(1, 3)[::2, ::2], Fix=ramp)
    assert refusal().count("is 32x24") == 3
    dataset = convert("--resize-labels")
    assert objects(dataset) == [(256, None), (384, None)]
    assert np.array_equal(dataset.samples[0].mask(), blocks() > 0)
    assert dataset.samples[0].fixation()[0, :4].tolist() == [0, 50, 150, 150]  # bilinear


def test_a_phone_photo_takes_a_mask_drawn_on_it_as_shown(src, convert, refusal):
    save(src / "Imgs/a.jpg", np.rot90(photo()), orientation=6)
    save(src / "GT/a.png", np.rot90(blocks()))
    assert "fits only the unrotated photo" in refusal("--resize-labels")
    save(src / "GT/a.png", blocks())
    (sample,) = convert().samples
    assert (sample.height, sample.width) == sample.mask().shape == (48, 64)


@pytest.mark.parametrize(
    "photos, name",
    [("", "_annotations.coco.json"), ("train2017", "annotations/instances_train2017.json")],
)
def test_coco_exports_find_their_photos(src, convert, photos, name):
    write_coco(src, coco(), photos, name)
    assert objects(convert()) == [(256, None), (100, None)]


def test_stray_clicks_are_dropped_aloud(src, camrank, tmp_path):
    content = coco()
    first = content["annotations"][0]
    content["annotations"] += [first, first | {"segmentation": [[3, 3, 4, 4]]}]
    _, printed = camrank("convert", write_coco(src, content), "--output", tmp_path / "out")
    assert "dropped 2 empty or repeated" in printed
    assert len(objects(load_dataset(tmp_path / "out"))) == 2


def test_nothing_is_overwritten_unasked(src, convert, camrank, tmp_path):
    source(src, GT=blocks())
    out = convert().root
    elsewhere = tmp_path / "edited.json"
    elsewhere.write_text((out / "annotations.json").read_text().replace('"masks/', '"out/masks/'))
    before = contents(tmp_path)
    assert camrank("convert", src, "--output", out)[0] == 1
    assert camrank("convert", src, "--output", src, "--overwrite")[0] == 1
    assert camrank("convert", src, "--output", src / "GT", "--overwrite")[0] == 1
    assert camrank("convert", out, "--output", out, "--overwrite")[0] == 1
    assert camrank("convert", elsewhere, "--images", out, "--output", out, "--overwrite")[0] == 1
    assert contents(tmp_path) == before


def test_files_under_the_output_stay(src):
    source(src, GT=blocks())
    write_dataset(read_source(src), src)
    assert sorted(contents(src)) == ["GT/a.png", "Imgs/a.jpg", "annotations.json"]
    assert load_dataset(src).samples[0].mask().sum() == 640


def test_osie_train_has_its_known_instances(shared):
    samples = read_source(shared / "data/OSIE/train").samples
    assert (len(samples), sum(len(sample.annotations) for sample in samples)) == (420, 1518)


def test_label_files_that_coco_names_are_resized_too(src, convert, refusal):
    content = coco()
    content["images"][1]["mask_file"] = "b.png"
    write_coco(src, content)
    save(src / "b.png", blocks()[::2, ::2])
    assert "--resize-labels" in refusal()
    assert np.array_equal(convert("--resize-labels").samples[1].mask(), blocks() > 0)


def test_a_damaged_photo_does_not_enter_a_dataset(src, refusal):
    picture = source(src, GT=blocks()) / "Imgs/a.jpg"
    picture.write_bytes(picture.read_bytes()[:-300] + bytes(300))
    assert "a.jpg cannot be read" in refusal()


@pytest.mark.parametrize("folder", ["GT", "Instance"])
def test_an_ambiguous_white_is_settled_by_an_option(src, convert, refusal, folder):
    source(src, **{folder: blocks(1, 255)})
    assert "--white object|ignore" in refusal()
    assert convert("--white", "ignore").samples[0].mask().sum() == 256
    assert convert("--white", "object", "--overwrite").samples[0].mask().sum() == 640


def test_crowds_among_objects_are_counted_and_can_be_made_objects(src, camrank, convert, tmp_path):
    content = coco()
    content["annotations"][0]["iscrowd"] = 1
    _, printed = camrank("convert", write_coco(src, content), "--output", tmp_path / "out")
    assert re.search(r"\ninstances +1\n.*crowds \(iscrowd\) +1\n", printed, re.DOTALL)
    (first, _) = convert("--crowds-as-objects", "--overwrite").samples
    assert [annotation.crowd for annotation in first.annotations] == [False, False]


def test_negatives_join_a_source(src, convert, tmp_path):
    source(src, "a", GT=blocks())
    source(src, "b", GT=blocks(0, 0))
    empty = source(tmp_path, "a", seed=5, photos="empty") / "empty"
    first, negative = convert("--negatives", empty, "--skip-empty").samples
    assert (first.name, first.mask().sum()) == ("a", 640)
    assert (negative.id, negative.name, negative.annotations) == (3, "negatives/a", ())
    assert negative.image.read_bytes() == (empty / "a.jpg").read_bytes()


def test_negatives_alone_are_a_dataset(src, camrank, tmp_path):
    source(src, "ab", photos="")
    assert camrank("convert", "--negatives", src, "--output", tmp_path / "out")[0] == 0
    samples = load_dataset(tmp_path / "out").samples
    assert [(sample.name, sample.annotations) for sample in samples] == [("a", ()), ("b", ())]


def test_labelled_photos_are_not_taken_for_negatives(src, refusal):
    source(src, GT=blocks())
    assert "holds labels" in refusal("--negatives", src)
    assert "is in the source too" in refusal("--negatives", src / "Imgs")
