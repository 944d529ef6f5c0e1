from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Annotation, Dataset, Sample
from camrank_d2.metrics.rank import confusion_matrix
from camrank_d2.metrics.scoring import Scorer, summarise
from camrank_d2.metrics.tally import Tally
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, Prediction

RANKS = ("hardest", "median", "easiest")


def box(x, y, width, height, side=20):
    mask = np.zeros((side, side), bool)
    mask[y : y + height, x : x + width] = True
    return rle.encode(mask)


def found(segmentation, probs=None, score=0.9):
    return Instance(segmentation, (0, 0, 1, 1), score, probs)


def said(*instances, ranks=RANKS):
    sure = tuple(instance for instance in instances if instance.score >= 0.5)
    unsure = tuple(instance for instance in instances if instance.score < 0.5)
    return Prediction(20, 20, instances=sure, candidates=unsure, rank_names=ranks)


def tally_of(*images, ranks=RANKS):
    samples = [Sample(n, str(n), Path(), 20, 20, tuple(t)) for n, (_, t) in enumerate(images)]
    scorer = Scorer(Dataset(Path(), tuple(samples), ranks))
    return Tally(scorer.score(image[0], s) for image, s in zip(images, samples, strict=True))


def test_values_worked_out_by_hand():
    a, b, c, d = box(0, 0, 10, 4), box(0, 5, 10, 2), box(0, 8, 10, 8), box(12, 0, 4, 5)
    truth = [Annotation(a, 1), Annotation(b, 2), Annotation(c, 3), Annotation(d, 2)]
    outputs = said(
        found(a, (0.4, 0.3, 0.3)),  # right, expected rank 1.9
        found(b, (0.7, 0.2, 0.1)),  # one rank off on 20 px, 1.4
        found(c, (0.0, 0.1, 0.9)),  # right, 2.9
        found(d, (0.0, 1.0, 0.0), score=0.2),  # below the threshold: two ranks off on 20 px
    )
    tally = tally_of((outputs, truth), (said(), []))
    metrics = summarise(tally)
    expected = {
        "r_MAE": (20 + 2 * 20) / 400 / 2,
        "r_MAE_background": (40 + 2 * 20 + 3 * 80 + 2 * 20) / 400 / 2,
        "rank_MAE": 20 / 400 / 2,
        "missed_objects": 1 / 2,
        "false_objects": 0,
        "AP": 100,
        "AP_rank2": 100 * 51 / 101,
        "matched_instances": 3,
        "rank_accuracy": 2 / 3,
        "rank_spearman": 0.5,
        "false_alarm_instances": 0,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    assert confusion_matrix(tally.totals(), 3).tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]


def by_pycocotools(images, by_rank):
    truth, results = COCO(), []
    truth.dataset = {
        "info": {},
        "images": [{"id": n, "height": 20, "width": 20} for n in range(len(images))],
        "categories": [{"id": rank} for rank in (1, 2, 3)],
        "annotations": [],
    }
    for n, (outputs, annotations) in enumerate(images):
        for item in (*annotations, *outputs.instances, *outputs.candidates):
            entry = {"image_id": n, "segmentation": item.segmentation}
            entry["category_id"] = item.rank if by_rank else 1
            if isinstance(item, Instance):
                results.append(entry | {"score": item.score})
            else:
                listed = truth.dataset["annotations"]
                listed.append(entry | {"id": len(listed) + 1, "iscrowd": item.crowd, "area": 1})
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(results), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    return 100 * evaluation.eval["precision"][..., 0, -1].mean(axis=1)  # (IoU, category)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 10**6))
def test_ap_is_that_of_pycocotools_on_the_whole_set(seed):
    random = np.random.default_rng(seed)
    images = []
    for objects in (3, 0, 1, 4, 2):
        boxes = random.integers((1, 1, 4, 4), 12, (objects, 4))
        truth = [
            Annotation(box(*b), int(random.integers(1, 4)), crowd=bool(random.random() < 0.15))
            for b in boxes
        ]
        near = [b + random.integers(-1, 2, 4) for b in [*boxes, *boxes[:1], (5, 5, 5, 5)]]
        instances = [
            found(box(*b), tuple(random.dirichlet([1, 1, 1])), round(random.random(), 1))
            for b in near
        ]
        images.append((said(*instances), truth))
    metrics = summarise(tally_of(*images))
    plain = by_pycocotools(images, by_rank=False)[:, 0]
    expected = {"AP": plain.mean(), "AP50": plain[0], "AP75": plain[5]}
    ranked = by_pycocotools(images, by_rank=True).mean(axis=0)
    expected |= {f"AP_rank{rank}": ap for rank, ap in enumerate(ranked, 1) if ap >= 0}
    assert {k: v for k, v in metrics.items() if k.startswith("AP")} == pytest.approx(expected)


@pytest.mark.parametrize("unranked", ["model", "dataset", "object"])
def test_unranked_instances_get_ap_alone(unranked):
    mask = box(2, 2, 8, 8)
    outputs = said(found(mask), ranks=()) if unranked == "model" else said(found(mask, (1, 0, 0)))
    truth = [Annotation(mask, 1 if unranked == "model" else None)]
    metrics = summarise(tally_of((outputs, truth), ranks=() if unranked == "dataset" else RANKS))
    errors = {"missed_objects": 0, "false_objects": 0}
    assert metrics == {"images": 1, "AP": 100, "AP50": 100, "AP75": 100} | errors


def test_false_objects_are_reported_ones_off_every_object_and_crowd():
    animal, crowd = box(0, 0, 4, 4), box(10, 10, 9, 9)
    outputs = said(
        *(found(animal), found(animal), found(box(0, 10, 4, 4)), found(box(11, 11, 3, 3))),
        found(box(10, 0, 4, 4), score=0.1),
        ranks=(),
    )
    truth = [Annotation(animal), Annotation(crowd, crowd=True)]
    metrics = summarise(tally_of((outputs, truth), ranks=()))
    assert (metrics["missed_objects"], metrics["false_objects"]) == (0, 2)


def test_finding_nothing_scores_the_background_and_an_ap_of_0():
    metrics = summarise(tally_of((said(), [Annotation(box(0, 0, 10, 10), 2)])))
    assert metrics["r_MAE"] == metrics["r_MAE_background"] == 0.5
    assert metrics["AP"] == 0
    assert "rank_accuracy" not in metrics


def test_the_smaller_true_object_is_on_top():
    small, large = Annotation(box(0, 0, 10, 10), 1), Annotation(box(0, 0, 20, 20), 3)
    assert summarise(tally_of((said(), [small, large])))["r_MAE_background"] == 2.5


def test_instances_of_another_size_are_resized():
    half = replace(said(found(box(1, 1, 4, 4, side=10), (0, 1, 0))), height=10, width=10)
    metrics = summarise(tally_of((half, [Annotation(box(2, 2, 8, 8), 2)])))
    assert (metrics["r_MAE"], metrics["AP"]) == (0, 100)


def test_a_mask_without_instances_only_counts_false_alarms(tmp_path):
    samples = []
    for n, level in enumerate((0, 0, 255)):
        Image.new("L", (20, 20), level).save(tmp_path / f"{n}.png")
        samples.append(Sample(n, str(n), Path(), 20, 20, mask_file=tmp_path / f"{n}.png"))
    scorer = Scorer(Dataset(tmp_path, tuple(samples), RANKS))
    outputs = [said(found(box(0, 0, 5, 5), (1, 0, 0), score)) for score in (0.9, 0.4, 0.9)]
    metrics = summarise(map(scorer.score, outputs, samples))
    assert metrics == {"images": 3, "false_alarm_instances": 0.5}


def test_two_rank_scales_are_refused():
    with pytest.raises(CamrankError, match="3 ranks but .* has 5"):
        tally_of((said(), []), ranks=tuple("abcde"))
