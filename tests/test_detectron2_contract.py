"""What a Detectron2 user does, with Detectron2's own classes."""

import json
import uuid
from pathlib import Path

import detectron2
import numpy as np
import pytest
import torch
from detectron2.config import LazyConfig, get_cfg, instantiate
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    build_detection_test_loader,
    build_detection_train_loader,
)
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer
from detectron2.evaluation import COCOEvaluator, DatasetEvaluators, inference_on_dataset
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from detectron2.utils.env import seed_all_rng
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.tiny import TINY, arguments, losses_of, train

from camrank_d2 import add_camrank_config
from camrank_d2.config import CONFIG_REGISTRY, load_config
from camrank_d2.config.keys import SHIPPED
from camrank_d2.config.merging import flatten, plain
from camrank_d2.data import CamRankMapper, register_dataset
from camrank_d2.errors import CamrankError
from camrank_d2.evaluation import FixationEvaluator, MaskEvaluator, RankEvaluator
from camrank_d2.io.dataset import load_dataset
from camrank_d2.modeling import LOSS_REGISTRY, RankROIHeads
from camrank_d2.visualization.drawing import rank_colours

ZOO = Path(detectron2.__file__).parent / "model_zoo" / "configs" / "COCO-InstanceSegmentation"
# Left, top, right, bottom, and the rank. The two photos differ in shape.
OBJECTS = {(80, 64): [(8, 8, 40, 40, 1), (48, 24, 72, 56, 3)], (64, 96): [(16, 32, 48, 80, 2)]}


def coco_file(folder, category_ids=(1, 2, 3), image_ids=(7, 3)):
    images, annotations = [], []
    for image_id, (size, objects) in zip(image_ids, OBJECTS.items(), strict=True):
        photo = Image.new("RGB", size, "green")
        for x0, y0, x1, y1, rank in objects:
            photo.paste(("red", "blue", "white")[rank - 1], (x0, y0, x1, y1))
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id, "iscrowd": 0}
                | {"category_id": category_ids[min(rank, len(category_ids)) - 1]}
                | {"segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1]]}
                | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
            )
        photo.save(folder / f"{size[0]}.png")
        images.append(
            {"id": image_id, "file_name": f"{size[0]}.png", "width": size[0], "height": size[1]}
        )
    categories = [{"id": number, "name": f"class {number}"} for number in category_ids]
    content = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(content))
    return folder / "coco.json"


def registered(file):
    name = uuid.uuid4().hex
    register_coco_instances(name, {}, str(file), str(file.parent))
    return name


@pytest.fixture
def squares(tmp_path):
    return registered(coco_file(tmp_path))


def stock_config(file, dataset, folder, *settings):
    cfg = get_cfg()
    add_camrank_config(cfg)
    cfg.merge_from_file(str(file))
    cfg.DATASETS.TRAIN = cfg.DATASETS.TEST = (dataset,)
    cfg.merge_from_list(
        ["MODEL.DEVICE", "cpu", "OUTPUT_DIR", str(folder), "DATALOADER.NUM_WORKERS", 0]
    )
    cfg.merge_from_list(["INPUT.MIN_SIZE_TRAIN", (64,), "TEST.EVAL_PERIOD", 0, *settings])
    seed_all_rng(0)  # the sampler and the flips draw from numpy
    return cfg


def narrow():
    """Settings that make the model zoo's Mask R-CNN small."""
    small = {
        "MODEL.ROI_HEADS.NAME": "RankROIHeads",
        "MODEL.ROI_HEADS.NUM_CLASSES": 3,
        "MODEL.WEIGHTS": "",
        "MODEL.PIXEL_STD": [57.0] * 3,
        "MODEL.BACKBONE.FREEZE_AT": 0,
        "MODEL.RESNETS.NORM": "BN",
        "MODEL.RESNETS.STEM_OUT_CHANNELS": 16,
        "MODEL.RESNETS.RES2_OUT_CHANNELS": 16,
        "MODEL.RESNETS.WIDTH_PER_GROUP": 4,
        "MODEL.FPN.OUT_CHANNELS": 8,
        "MODEL.FPN.NORM": "BN",
        "MODEL.RPN.POST_NMS_TOPK_TRAIN": 20,
        "MODEL.RPN.POST_NMS_TOPK_TEST": 20,
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 8,
        "MODEL.ROI_BOX_HEAD.FC_DIM": 32,
        "MODEL.ROI_MASK_HEAD.CONV_DIM": 4,
        "INPUT.MIN_SIZE_TEST": 64,
        "DATALOADER.ASPECT_RATIO_GROUPING": False,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.STEPS": (),
        "SOLVER.WARMUP_ITERS": 0,
    }
    return [word for pair in small.items() for word in pair]


def zoo_config(dataset, folder, *settings):
    return stock_config(ZOO / "mask_rcnn_R_50_FPN_1x.yaml", dataset, folder, *narrow(), *settings)


def mapped(cfg):
    return [
        DatasetMapper(cfg, True)(record) for record in DatasetCatalog.get(cfg.DATASETS.TRAIN[0])
    ]


def test_adding_our_keys_changes_no_stock_default():
    cfg = get_cfg()
    add_camrank_config(cfg)
    assert dict(flatten(get_cfg())).items() <= dict(flatten(cfg)).items()


@pytest.mark.parametrize("file", sorted(SHIPPED.rglob("*.yaml")), ids=lambda file: file.stem)
def test_every_config_means_the_same_to_detectron2(file):
    cfg = get_cfg()
    add_camrank_config(cfg)
    cfg.merge_from_file(str(file))
    assert all(name in DatasetCatalog for name in (*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST))
    if not file.name.startswith("Base-"):
        ours = dict(flatten(load_config(file, ["MODEL.DEVICE", cfg.MODEL.DEVICE])))
        assert [key for key, value in flatten(cfg) if plain(value) != plain(ours[key])] == []


def test_rank_heads_learn_ranks_in_stock_mask_rcnn(squares, tmp_path):
    cfg = zoo_config(
        squares,
        tmp_path,
        "SOLVER.MAX_ITER",
        200,
        "SOLVER.BASE_LR",
        0.1,
        "MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_WEIGHT",
        0.1,
        "MODEL.ROI_HEADS.POSITIVE_FRACTION",
        0.5,
        "MODEL.RPN.POST_NMS_TOPK_TRAIN",
        4,
    )
    cfg.SOLVER.CLIP_GRADIENTS.ENABLED, cfg.SOLVER.CLIP_GRADIENTS.CLIP_TYPE = True, "norm"
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.0  # so short a run leaves the RPN poor
    trainer = DefaultTrainer(cfg)
    trainer.train()
    assert trainer.storage.history("roi_head/past_mask_gate").latest() > 0
    model, batch = trainer.model.eval(), mapped(cfg)
    with torch.no_grad():
        features = model.backbone(model.preprocess_image(batch).tensor)
        heads, boxes = model.roi_heads, [item["instances"].gt_boxes for item in batch]
        logits, _ = heads.classify(
            heads.box_pooler([features[n] for n in heads.box_in_features], boxes)
        )
        outputs = model(batch)
    truth = torch.cat([item["instances"].gt_classes for item in batch])
    assert logits[:, 1:].argmax(1).tolist() == truth.tolist()
    for output, (width, height) in zip(outputs, [(64, 96), (80, 64)], strict=True):
        found = output["instances"]
        assert len(found) and torch.equal(found.pred_classes, found.rank_probs.argmax(1))
        assert found.pred_masks.shape[1:] == (height, width)


def test_train_net_trains_resumes_and_scores_a_model_zoo_config(scenes, tmp_path, camrank):
    command = ["train", "--config-file", "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml"]
    command += [
        *narrow(),
        "DATASETS.TRAIN",
        scenes,
        "DATASETS.TEST",
        scenes,
        "OUTPUT_DIR",
        tmp_path,
    ]
    command += ["INPUT.MIN_SIZE_TRAIN", 64, "DATALOADER.NUM_WORKERS", 0, "SOLVER.BASE_LR", 0.001]
    code, printed = camrank(*command, "SOLVER.MAX_ITER", 2)
    assert code == 0 and "loss_rank" in printed, printed
    scores = json.loads((tmp_path / "inference" / "scenes" / "scores.json").read_text())
    assert {"r_MAE", "AP50", "S"} <= set(scores)
    assert "earlier run" in camrank(*command, "SOLVER.MAX_ITER", 2)[1]
    assert "from iteration 2" in camrank(*command, "SOLVER.MAX_ITER", 3, "--resume")[1]
    code, printed = camrank(*command, "MODEL.ROI_BOX_HEAD.FC_DIM", 9, "--eval-only")
    assert code == 1 and "does not fit" in printed


def test_the_documented_example_runs(tmp_path, monkeypatch):
    """As printed, but for the model's width and the run's length."""
    (folder := tmp_path / "moths" / "images").mkdir(parents=True)
    for split in ("train", "test"):
        coco_file(folder).rename(folder.parent / f"{split}.json")
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[1] / "docs" / "detectron2.md").read_text(encoding="utf-8")
    example, evaluation = (part.split("```")[0] for part in page.split("```python")[1:3])
    short = [
        *narrow(),
        "SOLVER.MAX_ITER",
        1,
        "INPUT.MIN_SIZE_TRAIN",
        (64,),
        "DATALOADER.NUM_WORKERS",
        0,
    ]
    names = {}
    exec(
        example.replace("trainer = ", f"cfg.merge_from_list({short})\ntrainer = ") + evaluation,
        names,
    )
    assert isinstance(names["trainer"].model.roi_heads, RankROIHeads)
    assert (tmp_path / "output" / "model_final.pth").is_file()


def test_a_lazy_config_needs_only_the_target():
    model = LazyConfig.load(str(ZOO.parent / "common" / "models" / "mask_rcnn_fpn.py")).model
    model.roi_heads._target_ = RankROIHeads
    model.roi_heads.num_classes = 3
    heads = instantiate(model).roi_heads
    assert isinstance(heads, RankROIHeads) and heads.prior[2, 0] == pytest.approx(0.4)


def test_a_user_adds_a_key_and_a_loss_that_reads_it(scenes, tmp_path, monkeypatch):
    for registry in (CONFIG_REGISTRY, LOSS_REGISTRY):
        monkeypatch.setattr(registry, "_obj_map", {})
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    exec(page.split("## Adding a key and a loss")[1].split("```python")[1].split("```")[0], {})
    settings = ("MODEL.EXTRA_LOSSES", "Smoothness", "MINE.SMOOTHNESS")
    losses = [
        json.loads(
            (
                train(scenes, tmp_path / str(weight), *settings, weight, "SOLVER.MAX_ITER", 1)
                / "metrics.json"
            ).read_text()
        )
        for weight in (1, 3)
    ]
    assert losses[1]["loss_smoothness"] == pytest.approx(3 * losses[0]["loss_smoothness"]) != 0


def test_augmented_samples_are_drawn_with_their_labels(scenes, tmp_path, camrank):
    sheet, run = tmp_path / "samples.png", tmp_path / "run"
    assert camrank("train", "--show-samples", sheet, *arguments(scenes, run))[0] == 0
    pixels = np.asarray(Image.open(sheet))
    photos, outlines = pixels[:, :256], pixels[:, 260:516]
    for colour in rank_colours(3):
        assert (outlines == colour).all(2).any() and not (photos == colour).all(2).any()
    assert not run.exists()


def test_the_prior_scales_the_loss_in_stock_mask_rcnn(squares, tmp_path):
    def loss(level):
        cfg = zoo_config(squares, tmp_path, "MODEL.RANKING.PRIOR", [[level] * 4] * 4)
        cfg.INPUT.RANDOM_FLIP = "none"
        return losses_of(build_model(cfg), mapped(cfg))["loss_rank"].item()

    assert loss(3.0) == pytest.approx(3 * loss(1.0))


def test_rank_heads_work_without_masks(squares, tmp_path):
    cfg = zoo_config(squares, tmp_path, "MODEL.MASK_ON", False)
    model = build_model(cfg)
    assert "loss_mask" not in losses_of(model, mapped(cfg))
    assert not model.eval()(mapped(cfg))[0]["instances"].has("pred_masks")


@pytest.mark.parametrize(
    "key",
    ["RANKING.CUES", "RANKING.USE_DENSE_MASK", "KEYPOINT_ON", "ROI_BOX_HEAD.TRAIN_ON_PRED_BOXES"],
)
def test_a_setting_that_the_heads_cannot_honour_is_an_error(squares, tmp_path, key):
    with pytest.raises(CamrankError, match=key):
        build_model(zoo_config(squares, tmp_path, f"MODEL.{key}", True))


def test_a_file_that_lacks_a_rank_does_not_shift_the_others(tmp_path):
    cfg = zoo_config(registered(coco_file(tmp_path, (1, 3))), tmp_path)
    with pytest.raises(CamrankError, match="2 categories"):
        losses_of(build_model(cfg), mapped(cfg))


def test_the_unranked_category_is_an_object_of_no_rank(scenes, tmp_path):
    register_dataset(name := uuid.uuid4().hex, scenes)
    DatasetCatalog.get(name)
    heads = build_model(zoo_config(name, tmp_path)).roi_heads
    assert heads.target_ranks(Instances((9, 9), gt_classes=torch.arange(4))).tolist() == [
        1,
        2,
        3,
        -1,
    ]


class OurMapper(DefaultTrainer):
    @classmethod
    def build_train_loader(cls, cfg):
        return build_detection_train_loader(cfg, mapper=CamRankMapper(cfg))


@pytest.mark.parametrize("source", ["ours", "coco"])
@pytest.mark.parametrize("kind", [OurMapper, DefaultTrainer])
def test_the_joint_model_trains_under_the_default_trainer(scenes, squares, tmp_path, kind, source):
    register_dataset(name := uuid.uuid4().hex, scenes)
    settings = ["INPUT.SIZES_TRAIN", (64, 96), "DATALOADER.ASPECT_RATIO_GROUPING", False]
    settings += ["INPUT.MASK_FORMAT", "bitmask" if source == "ours" else "polygon"]
    cfg = stock_config(TINY, name if source == "ours" else squares, tmp_path, *settings)
    trainer = kind(cfg)
    trainer.train()
    trained = set(trainer.storage.histories())
    assert {"loss_camouflage", "loss_uncertainty", "loss_rank", "loss_rank_cues"} <= trained
    assert ("loss_fixation" in trained) == (kind is OurMapper and source == "ours")

    name = cfg.DATASETS.TEST[0]
    evaluators = [
        COCOEvaluator(name),
        MaskEvaluator(name),
        RankEvaluator(name),
        FixationEvaluator(name),
    ]
    mapper = CamRankMapper(cfg, False) if kind is OurMapper else None
    loader = build_detection_test_loader(cfg, name, mapper=mapper)
    results = inference_on_dataset(trainer.model, loader, DatasetEvaluators(evaluators))
    assert {"bbox", "mask", "rank"} <= set(results) and ("fixation" in results) == (
        source == "ours"
    )


def test_a_frozen_trunk_is_never_left_random(squares, tmp_path):
    with pytest.raises(CamrankError, match="PRETRAINED"):
        build_model(stock_config(TINY, squares, tmp_path, "MODEL.BACKBONE.NAME", "TimmPyramid"))


@pytest.mark.parametrize("masks", [True, False])
def test_evaluators_score_a_stock_models_instances(squares, masks):
    evaluators = DatasetEvaluators(
        [COCOEvaluator(squares), RankEvaluator(squares), MaskEvaluator(squares)]
    )
    evaluators.reset()
    for image_id, ((width, height), objects) in zip((7, 3), OBJECTS.items(), strict=True):
        rows = torch.tensor(objects)
        found = Instances(
            (height, width), pred_boxes=Boxes(rows[:, :4]), scores=torch.ones(len(rows))
        )
        found.pred_classes = rows[:, 4].clamp(max=2) - 1  # wrong for the one object of rank 3
        if masks:
            found.pred_masks = torch.zeros(len(rows), height, width, dtype=torch.bool)
            for mask, (x0, y0, x1, y1, _) in zip(found.pred_masks, objects, strict=True):
                mask[y0:y1, x0:x1] = True
        evaluators.process([{"image_id": image_id}], [{"instances": found}])
    results = evaluators.evaluate()
    assert results["rank"]["r_MAE"] == pytest.approx(24 * 32 / (80 * 64) / 2)
    assert results["rank"]["rank_accuracy"] == pytest.approx(2 / 3)
    assert results["rank"]["AP50"] == 100 > results["bbox"]["AP50"] and results["mask"]["MAE"] == 0


@pytest.mark.parametrize(
    ("category_ids", "image_ids"), [((5,), (70, 3)), ((10, 20, 30), ("b/1", "007"))]
)
def test_predictions_for_a_coco_file_have_its_ids(
    finder, scenes, tmp_path, camrank, category_ids, image_ids
):
    file, out = coco_file(tmp_path, category_ids, image_ids), tmp_path / "out"
    scene = max(load_dataset(scenes).samples, key=lambda sample: len(sample.annotations))
    for size in OBJECTS:  # something that this model finds objects in
        Image.open(scene.image).resize(size).save(tmp_path / f"{size[0]}.png")
    assert camrank("predict", file, "--model", finder, "--output", out)[0] == 0
    results = json.loads((out / "instances.json").read_text())
    named = {(result["file_name"], result["image_id"]) for result in results}
    assert named == set(zip(("80.png", "64.png"), image_ids, strict=True))
    assert all(
        r["category_id"] == category_ids[min(r["rank"], len(category_ids)) - 1] for r in results
    )
    truth = COCO(file)
    evaluation = COCOeval(truth, truth.loadRes(str(out / "instances.json")))
    evaluation.evaluate()
    assert sum(len(image["dtIds"]) for image in filter(None, evaluation.evalImgs)) >= len(results)


def test_categories_that_are_not_ranks_are_refused(trained, tmp_path, camrank):
    code, printed = camrank(
        "predict", coco_file(tmp_path, (1, 2)), "--model", trained, "--output", tmp_path / "out"
    )
    assert code == 1 and "folder of its photos" in printed and not (tmp_path / "out").exists()
