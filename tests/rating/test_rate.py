import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from safetensors.torch import load_file
from support.timed import SHAPE, STORED, disc, ground, tinted, write_timed
from support.tiny import train

from camrank_d2 import Predictor
from camrank_d2.checkpoint.model_file import find_model, read_header
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.modeling.roi_heads.appearance_cues import BackgroundStats
from camrank_d2.modeling.roi_heads.rank_head import RankHead
from camrank_d2.rating.attribution import giveaway
from camrank_d2.rating.report import RatedPhoto, write_ratings
from camrank_d2.rating.rois import read_rois
from camrank_d2.rating.targets import Outlined, as_targets
from camrank_d2.results.tables import write_tables
from camrank_d2.structures import rle
from camrank_d2.survey.review import Review

PHOTO = tinted(ground(1), disc(), 40)


def table(file):
    return pd.read_csv(file, encoding="utf-8-sig")


def square(x, y, side, name):
    corners = [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]
    return ImagejRoi.frompoints(corners, name=name)


def test_masks_and_boxes_in_any_form_and_bad_ones_do_not_stop_the_rest(rater):
    (alone,) = rater.rate(PHOTO, disc())
    assert alone.box == (80, 70, 120, 110) and alone.found is not None
    bad = [np.zeros(SHAPE), (400, 10, 450, 50), (9, 9, 5, 20), np.ones(SHAPE), disc()[:50]]
    ratings = rater.rate(PHOTO, [*bad, 255 * disc().astype(np.uint8)])
    causes = ("1: its outline is empty", "off the 288x192", "is empty", "no ground", "(50, 288)")
    assert all(
        cause in r.error and r.rank is None for cause, r in zip(causes, ratings, strict=False)
    )
    assert ratings[-1] == alone
    (boxed,) = rater.rate(PHOTO, (80, 70, 120, 110))
    assert rater.rate(PHOTO, np.array([[80, 70, 120, 110]])) == [boxed]
    assert not boxed.mask[:, :80].any() and not boxed.mask[:, 120:].any() and boxed.mask[90, 100]
    assert rater.rate(PHOTO, []) == []


def test_a_mirrored_photo_gets_nearly_the_mirrored_rating(rater):
    one, other = (rater.rate(PHOTO[:, ::step], disc()[:, ::step])[0] for step in (1, -1))
    assert one.search_time_s == pytest.approx(other.search_time_s, rel=0.05)
    assert one.giveaway.box[0] == pytest.approx(SHAPE[1] - other.giveaway.box[2])
    np.testing.assert_allclose(one.giveaway.parts, other.giveaway.parts[:, ::-1], atol=0.1)


def test_one_pixel_a_corner_and_a_flat_photo_are_rated(rater):
    speck, corner = np.zeros((2, *SHAPE), bool)
    speck[50, 50] = corner[:30, :30] = True
    for photo in (PHOTO, np.zeros_like(PHOTO)):
        assert all(np.isfinite(r.search_time_s) for r in rater.rate(photo, [speck, corner]))


@pytest.mark.parametrize("kind", ["colour", "edge", "pattern"])
def test_a_planted_giveaway_gets_the_largest_share(kind):
    path, head = find_model("small"), RankHead(3, timed=True)
    shipped = read_header(path).tensors(load_file(path), path, "")
    head.ease.weight.data = shipped["ranking.roi_heads.rank_head.ease.weight"]
    stripes = np.sign(np.sin(np.indices(SHAPE)[1] * 1.3)) * disc(radius=16)
    change = {
        "colour": disc()[..., None] * np.array([35, 0, 0]),
        "edge": (disc() & ~disc(radius=18.5))[..., None] * -70,
        "pattern": stripes[..., None] * 60,
    }[kind]
    photo = np.clip(ground() + change, 0, 255).astype(np.uint8)
    target, pixels = torch.tensor(disc()).float(), torch.tensor(photo).permute(2, 0, 1) / 255
    shares = giveaway(BackgroundStats(pixels[None], target[None]), target, head, SHAPE).shares
    assert max(shares, key=shares.get) == kind and sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_picture_peaks_on_a_planted_spot(rater, seed):
    photo = tinted(ground(seed), disc(112, 80, 5), 90)
    giveaway = rater.rate(photo, disc(radius=28))[0].giveaway
    parts, (x0, y0, x1, y1) = giveaway.parts, giveaway.box
    y, x = np.divide(np.unravel_index(parts.argmax(), parts.shape), parts.shape)
    assert np.hypot(x0 + x * (x1 - x0) - 112, y0 + y * (y1 - y0) - 80) < 8


def test_rois_cover_the_pixels_that_imagej_measures(tmp_path):
    Image.fromarray(PHOTO).save(photo := tmp_path / "a.png")
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=80, top=70, right=120, bottom=110)
    rect = ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=20, right=40, bottom=30)
    path = [0, 0, 0, 1, 20, 0, 1, 20, 20, 1, 0, 20, 4, 0, 5, 5, 1, 9, 5, 1, 9, 9, 1, 5, 9, 4]
    holed = ImagejRoi(roitype=ROI_TYPE.RECT, right=20, bottom=20, shape_roi_size=len(path))
    holed.multi_coordinates = np.array(path, np.float32)
    rois = [square(5, 6, 10, "moth"), oval, rect, holed]
    roiwrite(tmp_path / "RoiSet.zip", rois, name=list("abcd"))
    names, outlines, _ = zip(*read_rois(tmp_path / "RoiSet.zip", photo), strict=True)
    assert names == ("moth", "b", "c", "d")
    assert rle.bbox(outlines[0]) == [5, 6, 10, 10] and rle.bbox(outlines[2]) == [10, 20, 30, 10]
    assert [rle.area(outlines[n]) for n in (0, 2, 3)] == [100, 300, 400 - 16]
    assert (rle.decode(outlines[1]) != disc()).sum() < 30

    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned clockwise, which ImageJ does not do
    Image.fromarray(PHOTO).save(turned := tmp_path / "b.jpg", exif=exif)
    upright = rle.decode(read_rois(tmp_path / "RoiSet.zip", turned, "stored")[2][1])
    assert np.array_equal(upright, np.rot90(rle.decode(outlines[2]), -1))


def test_photos_with_rois(camrank, timed_model, tmp_path):
    (src := tmp_path / "in").mkdir()
    for name in ("a", "b"):
        Image.fromarray(PHOTO).save(src / f"{name}.png")
    line = ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9, name="stick")
    rois = [square(80, 70, 40, "=<b>moth"), square(900, 9, 9, "lost"), line]
    roiwrite(src / "a_RoiSet.zip", rois)
    square(80, 70, 40, "same").tofile(src / "b.roi")
    square(80, 70, 40, "stray").tofile(src / "c.roi")
    (src / "b.png.roi").write_bytes(b"Iout")
    code, said = camrank("rate", src, "--output", tmp_path / "out", "--model", timed_model)
    assert code == 1 and "Rated 2 of 5" in said
    assert "a.png (lost): target 2: its outline is empty" in said and "c.roi: cannot tell" in said
    rows = table(tmp_path / "out" / "ratings.csv")
    assert rows.error.isna().tolist() == [True, False, False, False, True]
    assert rows.search_time_s[0] == rows.search_time_s[4] and rows.area[0] == 1600
    assert rows["name"][0] == "'=<b>moth" and (tmp_path / "out" / rows.picture[0]).is_file()
    assert "<b>moth" not in (tmp_path / "out" / "report.html").read_text()


def test_masks_coco_and_one_photo_agree_with_python(camrank, timed_model, rater, tmp_path):
    for folder, pixels in (("Imgs", PHOTO), ("GT", disc())):
        (tmp_path / "in" / folder).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "in" / folder / "a.png")
    photo, box = tmp_path / "in/Imgs/a.png", (200, 40, 240, 70)
    off = [[2000, 9, 2050, 9, 2050, 60]]
    objects = [{"segmentation": rle.encode(disc())}, {"bbox": [200, 40, 40, 30]}]
    objects = [*objects, {"segmentation": off}]
    coco = {
        "images": [{"id": 1, "file_name": "in/Imgs/a.png"}],
        "categories": [{"id": 1, "name": "moth"}],
        "annotations": [
            o | {"id": 7 + n, "image_id": 1, "category_id": 1} for n, o in enumerate(objects)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    one_photo = [photo, "--outline", tmp_path / "in/GT/a.png", "--box", "200,40,240,70"]
    for given, targets, expected in (
        ([tmp_path / "in"], [disc()], 0),
        (one_photo, [disc(), box], 0),
        ([tmp_path / "coco.json"], [disc(), box], 1),
    ):
        out = tmp_path / "out"
        code, said = camrank("rate", *given, "--output", out, "--model", timed_model, "--overwrite")
        assert code == expected, said
        rows = table(out / "ratings.csv").dropna(subset="rank")
        ratings = rater.rate(PHOTO, targets)
        assert rows.search_time_s.tolist() == [round(r.search_time_s, 4) for r in ratings]
        assert rows["rank"].tolist() == [r.rank for r in ratings]
    assert "(9): target 3: its polygon lies far outside" in said


def test_a_model_without_times_is_refused(camrank, timed_scenes, tmp_path):
    code, said = camrank("rate", timed_scenes, "--output", tmp_path / "out", "--model", STORED)
    assert code == 1 and "not trained on search times" in said and not (tmp_path / "out").exists()


@pytest.fixture
def designs(tmp_path):
    (tmp_path / "grounds").mkdir()
    (tmp_path / "designs").mkdir()
    for seed in (0, 1):
        Image.fromarray(ground(seed)).save(tmp_path / "grounds" / f"{seed}.png")
    alpha = 255 * disc(20, 20, 20, (40, 40)).astype(np.uint8)
    for name, red in (("olive", 110), ("twin $a$", 110), ("red", 190)):
        cutout = np.dstack([np.full((40, 40, 3), (red, 115, 80), np.uint8), alpha])
        Image.fromarray(cutout).save(tmp_path / "designs" / f"{name}.png")
    return ["compare", tmp_path / "designs", "--grounds", tmp_path / "grounds", "--places", 5]


def test_compare_orders_designs_and_cannot_tell_twins_apart(
    camrank, timed_model, designs, tmp_path
):
    code, said = camrank(*designs, "--output", tmp_path / "out", "--model", timed_model)
    assert code == 0 and "olive takes longest" in said and "apart from twin $a$." in said
    order, pairs = (table(tmp_path / "out" / f"{name}.csv") for name in ("order", "differences"))
    assert order[["target", "best", "worst"]].values.tolist()[2] == ["red", 3, 3]
    assert pairs.told_apart.tolist() == [False, True, True] and pairs.ratio[0] == 1
    assert len(table(tmp_path / "out" / "times.csv")) == 6


def test_compare_refuses_what_it_cannot_show(camrank, designs, tmp_path):
    for more, cause in (
        (["--size", 0.9], "too large"),
        (["--scale", 0.01], "too small"),
        ([tmp_path / "grounds" / "0.png"], "is no cut-out"),
    ):
        code, said = camrank(*designs, *more, "--output", tmp_path / "out")
        assert code == 1 and cause in said


def test_a_time_past_the_studys_limit_and_a_guessed_outline_say_so(camrank, tmp_path):
    data = write_timed(tmp_path / "discs", limit_s=8.5)
    only = f"[['{data}', ['search_time']]]"
    run = train(data, tmp_path / "run", "MODEL.WEIGHTS", str(STORED), "DATASETS.SUPERVISES", only)
    model = Predictor(run)
    model.model.dense.mask_decoder.head.bias.data.fill_(-99)  # it sees nothing in any box
    ratings = model.rate(PHOTO, [disc(), disc(200, 50, 1), (200, 100, 240, 130)])
    given = Outlined("a.png", tmp_path / "a.png", as_targets([r.mask for r in ratings], SHAPE))
    write_ratings(tmp_path, [RatedPhoto(given, PHOTO, ratings)], model.about, [2, 3.5], 3, [])
    rows, page = table(tmp_path / "ratings.csv"), (tmp_path / "report.html").read_text()
    assert rows.time_is_lower_bound[:2].tolist() == [False, True] and rows.search_time_s[1] == 8.5
    assert np.isnan(rows.search_time_high_s[1]) and "at least 8" in page
    assert rows.outline_guessed.tolist() == [False, False, True] and page.count("is a guess") == 1


def test_a_box_drawn_in_a_review_is_ranked_as_rate_would(rater, timed_model, camrank, tmp_path):
    Image.fromarray(PHOTO).save(file := tmp_path / "a.png")
    assert camrank("predict", file, "--output", tmp_path / "out", "--model", timed_model)[0] == 0
    review = Review(tmp_path / "out", rater.outline, ranker=rater.rank)
    box = [80, 70, 120, 110]
    review.decide({"photo": 0, "since": 99, "checked": True, "objects": [], "box": box})
    write_tables(PredictionFolder(tmp_path / "out"))
    added = table(tmp_path / "out" / "instances.csv").query("review == 'added'").iloc[0]
    (rating,) = rater.rate(PHOTO, box)
    assert (added["rank"], added.search_time_s) == (rating.rank, round(rating.search_time_s, 2))
