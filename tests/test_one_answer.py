"""Every interface gives one answer, in few passes, on a model built like the shipped ones."""

import json
from collections import Counter

import numpy as np
import onnxruntime
import pytest
import torch
from detectron2.engine import DefaultPredictor
from PIL import Image
from support.red import iou
from support.timed import ground, tinted
from support.tiny import config, train, transformer_settings
from torch.overrides import TorchFunctionMode

from camrank_d2 import Predictor, detectron2_config
from camrank_d2.engine.runs import run
from camrank_d2.inference import as_tensor, run_batches
from camrank_d2.io.dataset import Annotation, Dataset, Sample, save_dataset
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.media.images import read_photo
from camrank_d2.modeling import batching
from camrank_d2.structures import rle

SHAPES = [(192, 288), (288, 192), (40, 60), (3000, 4500), (192, 288), (200, 200)]


def scene(seed):
    """Red discs, small or large. The redder, the sooner found."""
    rng, photo, objects = np.random.default_rng(seed), ground(seed), []
    rows, columns = np.indices(photo.shape[:2])
    for x, y, radius in [(144, 96, 60)] if seed % 4 == 3 else [(60, 50, 22), (210, 130, 26)]:
        mask = np.hypot(columns - x - rng.uniform(-20, 20), rows - y) < radius
        photo = tinted(photo, mask, red := rng.uniform(70, 140))
        objects.append(Annotation(rle.encode(mask), search_time_s=300 / red))
    return photo, objects


def write(root, shapes):
    root.mkdir()
    samples = []
    for number, (height, width) in enumerate(shapes):
        photo, objects = scene(number)
        Image.fromarray(photo).resize((width, height)).save(file := root / f"{number}.jpg")
        labels = (*objects,) if (height, width) == photo.shape[:2] else ()
        samples.append(Sample(number + 1, file.stem, file, height, width, labels))
    save_dataset(Dataset(root, tuple(samples)))
    return root


@pytest.fixture(scope="module")
def built(trunks, tmp_path_factory):
    """A frozen transformer with closer looks and search times: its run, settings and data."""
    root = tmp_path_factory.mktemp("one")
    settings = (*transformer_settings(trunks[0], root / "cache"), "INPUT.CLOSE_UP_SIZE", 64)
    settings += ("INPUT.SIZES_TRAIN", [96], "INPUT.SIZE_TEST", 96, "SOLVER.MAX_ITER", 60)
    settings += ("SOLVER.BASE_LR", 0.01, "SOLVER.CHECKPOINT_PERIOD", 99)
    settings += ("MODEL.RANKING.SCORE_THRESHOLD", 0.2)
    data = write(root / "data", [(192, 288)] * 14)
    return train(data, root / "run", *settings), settings, data


@pytest.fixture(scope="module")
def predictor(built, trunks):
    return Predictor(built[0], backbone=trunks[0], device="cpu", precision="float32")


def assert_same(ours, theirs):
    assert ours.doubt == pytest.approx(theirs.doubt, abs=1e-3)
    for a, b in zip(ours.instances, theirs.instances, strict=True):
        assert (a.score, a.search_time_s) == pytest.approx((b.score, b.search_time_s), rel=1e-3)
        assert a.rank == b.rank and iou(a.mask, b.mask) > 0.999


def test_every_interface_agrees_whatever_the_size_and_the_batch(
    built, predictor, trunks, tmp_path, camrank
):
    model, settings, data = built
    photos = write(tmp_path / "photos", SHAPES)
    files = sorted(photos.glob("*.jpg"))
    alone = [predictor(file) for file in files]
    assert all(result.instances for result in alone)

    options = ("--backbone", trunks[0], "--device", "cpu", "--precision", "float32")
    assert (
        camrank("predict", photos, "--output", tmp_path / "out", "--model", model, *options)[0] == 0
    )
    scored = (
        "MODEL.WEIGHTS",
        str(model),
        "OUTPUT_DIR",
        str(tmp_path),
        "DATASETS.TEST",
        str(photos),
    )
    run(config(data, *settings, *scored), eval_only=True)
    for folder in map(PredictionFolder, (tmp_path / "out", tmp_path / "inference" / "photos")):
        for file, expected in zip(files, alone, strict=True):
            assert_same(folder.read(file.stem), expected)

    together, _ = run_batches(predictor.model, [result.photo for result in alone], None, 99)
    for output, expected in zip(together, alone, strict=True):
        assert_same(predictor.finish(output, expected.height, expected.width), expected)

    cfg = detectron2_config(model)
    cfg.merge_from_list(["MODEL.PRECISION", "float32", "MODEL.DEVICE", "cpu"])
    cfg.MODEL.BACKBONE.PRETRAINED = trunks[0]
    stock = DefaultPredictor(cfg)
    for expected in alone:
        output = stock(expected.photo[..., ::-1])
        found = output["instances"]
        assert float(output["doubt"]) == pytest.approx(expected.doubt, abs=1e-3)
        assert found.scores.tolist() == pytest.approx(
            [i.score for i in expected.instances], rel=1e-3
        )
        assert (found.pred_classes + 1).tolist() == [i.rank for i in expected.instances]
        for mask, instance in zip(found.pred_masks.numpy(), expected.instances, strict=True):
            assert iou(mask, instance.mask) > 0.93  # two libraries resize it


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for a GPU, as their result's size or value is needed."""

    NAMES = {"nonzero", "item", "tolist", "numpy", "cpu", "unique", "masked_select", "bincount"}
    NAMES |= {"__bool__", "__int__", "__float__", "__index__", "repeat_interleave"}

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = func.__name__
        index = args[1] if name in ("__getitem__", "__setitem__") else ()
        index = index if isinstance(index, tuple) else (index,)
        masked = any(getattr(each, "dtype", None) == torch.bool for each in index)
        if name in self.NAMES or masked or (name == "where" and len(args) == 1):
            self.counts[name] += 1
        return func(*args, **(kwargs or {}))


def test_sixteen_photos_take_few_passes_and_few_waits(predictor, monkeypatch):
    passes, waits, nms = [], Waits(), batching.batched_nms

    def one_wait(*given):  # as on a GPU
        before = waits.counts.copy()
        result, waits.counts = nms(*given), before + Counter(nms=1)
        return result

    monkeypatch.setattr(batching, "batched_nms", one_wait)
    stages = predictor.model.backbone.stages
    monkeypatch.setattr(
        predictor.model.backbone, "stages", lambda x: passes.append(len(x)) or stages(x)
    )
    batch = [{"image": as_tensor(scene(seed)[0])} for seed in range(16)]
    with waits:
        outputs = predictor.model(batch)
    assert all(len(output["instances"]) for output in outputs)
    assert passes[0] == 16 < sum(passes[1:]) and len(passes) <= 5
    assert waits.counts["nms"] == 2 and waits.counts.total() <= 15  # and one to copy the results


def test_several_test_sets_give_one_table(built, tmp_path, camrank):
    sets = [
        str(write(tmp_path / name, [(192, 288)] * count)) for name, count in (("a", 1), ("b", 2))
    ]
    scored = (
        "MODEL.WEIGHTS",
        str(built[0]),
        "OUTPUT_DIR",
        str(tmp_path / "run"),
        "DATASETS.TEST",
        sets,
    )
    scores = run(config(built[2], *built[1], *scored), eval_only=True)
    table = (tmp_path / "run" / "inference" / "scores.csv").read_text(encoding="utf-8-sig")
    assert all(f"{own['S']:.3f}"[:4] in table for own in scores.values()) and [*scores] == [
        "a",
        "b",
    ]
    code, printed = camrank("score", "--pred", tmp_path / "run", "--gt", sets[1])
    assert code == 0 and f"{scores['b']['S']:.4f}" in printed


def test_the_rank_head_gives_the_reported_rank_and_time(predictor, monkeypatch):
    photo, head = scene(0)[0], predictor.model.rank_head
    before = predictor(photo).instances
    monkeypatch.setattr(head.ease.bias, "data", head.ease.bias.data + 3)
    after = predictor(photo).instances
    assert {i.rank for i in after} == {3} != {i.rank for i in before}
    for old, new in zip(before, after, strict=True):
        floor = head.floor.item()
        assert new.search_time_s - floor == pytest.approx(
            np.e**-3 * (old.search_time_s - floor), 1e-3
        )


def test_a_batch_is_halved_when_memory_runs_out(predictor, monkeypatch):
    photos, inference = [scene(seed)[0] for seed in range(5)], predictor.model.inference
    expected = [float(output["doubt"]) for output in predictor.run(photos)]

    def small_memory(batch, wanted):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return inference(batch, wanted)

    monkeypatch.setattr(predictor.model, "inference", small_memory)
    outputs, size = run_batches(predictor.model, photos, None, 16)
    assert size == 2 and [float(o["doubt"]) for o in outputs] == pytest.approx(expected, abs=1e-3)


def test_onnx_is_the_first_pass_with_the_same_score(built, predictor, trunks, tmp_path, camrank):
    options = ("--model", built[0], "--backbone", trunks[0], "--output", tmp_path / "m.onnx")
    code, printed = camrank("export", *options)
    assert code == 0, printed
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    assert json.loads(session.get_modelmeta().custom_metadata_map["trained_on"])["search_time"]
    for file in sorted(built[2].glob("*.jpg"))[2:4]:
        image = np.asarray(Image.fromarray(read_photo(file)).resize((96, 96)))
        with torch.no_grad():
            found = predictor.model.predict(as_tensor(image)[None], ["instances"])[0]["instances"]
        expected = found.scores[found.scores >= 0.2].tolist()
        assert expected and session.run(["scores"], {"image": image})[0] == pytest.approx(
            expected, abs=1e-3
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_gives_the_processors_answer(built, predictor, trunks):
    photos = [scene(seed)[0] for seed in range(4)]
    gpu = Predictor(built[0], backbone=trunks[0], device="cuda", precision="float32")
    for ours, theirs in zip(gpu(photos), predictor(photos), strict=True):
        for a, b in zip(ours.instances, theirs.instances, strict=True):
            assert a.score == pytest.approx(b.score, abs=0.05) and iou(a.mask, b.mask) > 0.9
