import gc
import json
import multiprocessing
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from support.scored_data import ABOUT, make_dataset, predict

from camrank_d2.config import default_config
from camrank_d2.data.splits import Source
from camrank_d2.engine import validation
from camrank_d2.errors import CamrankError
from camrank_d2.evaluation import EVALUATOR_REGISTRY, MaskEvaluator
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.utils.folders import claim_folder

ALL = ["MaskEvaluator", "RankEvaluator", "FixationEvaluator", "UncertaintyEvaluator"]
PUBLIC = (
    "images S wF meanF maxF adpF meanE maxE adpE MAE r_MAE r_MAE_background rank_MAE AP AP50 "
    "rank_accuracy rank_spearman SIM CC EMD KLD NSS AUC_J AUC_B sAUC "
    "error_AUROC AUSE quality_spearman"
)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("dataset"))


def output_for(sample):
    result = predict(sample)
    found, size = [*result.instances, *result.candidates], (sample.height, sample.width)
    instances = Instances(
        size,
        pred_boxes=Boxes(torch.tensor([each.box for each in found])),
        scores=torch.tensor([each.score for each in found]),
        rank_probs=torch.tensor([each.rank_probs for each in found]).reshape(-1, 3),
        pred_masks=torch.tensor(np.array([each.mask for each in found]).reshape(-1, *size)).float(),
    )
    maps = {
        kind: torch.tensor(getattr(result, kind)) for kind in ("mask", "fixation", "uncertainty")
    }
    return maps | {"instances": instances}


def evaluate(dataset, folder=None, names=ALL):
    if folder:
        claim_folder(folder, overwrite=True)  # as a run does
    cfg, samples = default_config(), iter(dataset.samples[comm.get_rank() :: comm.get_world_size()])
    cfg.TEST.EXTRA_EVALUATORS = names
    model = torch.nn.Module()
    model.device, model.output_names = torch.device("cpu"), frozenset()
    model.inference = lambda batch, _: [output_for(next(samples)) for _ in batch]
    return validation.evaluate(cfg, model, ABOUT, Source("", dataset, frozenset()), folder)[0]


@pytest.mark.parametrize("workers", [1, 2])
def test_scoring_the_written_folder_gives_the_same_figures(dataset, tmp_path, camrank, workers):
    folder, scored = tmp_path / "out", tmp_path / "scored.json"
    figures = evaluate(replace(dataset, samples=dataset.samples[::-1]), folder)
    assert set(PUBLIC.split()) <= set(figures)
    assert json.loads((folder / "scores.json").read_text()) == figures
    assert (folder / "report.html").is_file()
    code, printed = camrank(
        "score", "--pred", folder, "--gt", dataset.root, "--json", scored, "--workers", workers
    )
    assert code == 0, printed
    assert json.loads(scored.read_text()) == figures


def evaluate_share(rank, dataset, root):
    dist.init_process_group("gloo", f"file://{root}/meet", rank=rank, world_size=3)
    results = evaluate(dataset, root / "out")
    (root / f"{rank}.json").write_text(json.dumps(results))
    dist.barrier()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_three_processes_one_without_images_give_the_same_figures(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    dataset = replace(dataset, samples=dataset.samples[1:3])
    expected = evaluate(dataset, tmp_path / "alone")
    start = multiprocessing.get_context("fork").Process
    processes = [
        start(target=evaluate_share, args=(rank, dataset, tmp_path), daemon=True)
        for rank in range(3)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        assert process.exitcode == 0
    results = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    assert results == [expected, {}, {}]
    assert PredictionFolder(tmp_path / "out").names == tuple(s.name for s in dataset.samples)


def test_validation_leaves_out_the_slow_metrics_and_changes_no_other(dataset, tmp_path):
    full, quick = evaluate(dataset, tmp_path), evaluate(dataset)
    assert quick == {k: v for k, v in full.items() if k not in ("EMD", "AUC_B", "sAUC")}


def test_no_map_is_kept_and_reset_forgets(dataset):
    evaluator, prediction = MaskEvaluator(dataset), predict(dataset.samples[1])
    watched = weakref.ref(prediction.mask)
    evaluator.add(dataset.samples[1], prediction)
    del prediction
    gc.collect()
    assert watched() is None and evaluator.evaluate()["mask"]["mask_images"] == 1
    evaluator.reset()
    assert evaluator.evaluate() == {}


def test_a_family_without_labels_is_absent(dataset):
    bare = [replace(s, fixation_file=None) for s in dataset.samples]
    figures = evaluate(replace(dataset, samples=tuple(bare)))
    assert "CC" not in figures and {"S", "r_MAE", "AUSE"} <= set(figures)


def test_a_users_evaluator_runs_beside_ours(dataset, monkeypatch):
    class Mine(DatasetEvaluator):
        def __init__(self, dataset):
            self.objects = 0

        def process(self, inputs, outputs):
            assert outputs[0]["mask"].shape == (inputs[0]["height"], inputs[0]["width"])
            self.objects += len(outputs[0]["instances"])

        def evaluate(self):
            return {"mine": {"S": self.objects}}

    monkeypatch.setitem(EVALUATOR_REGISTRY._obj_map, "Mine", Mine)
    figures = evaluate(dataset, names=["MaskEvaluator", "Mine"])
    assert figures["mine/S"] == 9
    assert 0 < figures["S"] < 1


def test_changed_labels_are_never_scored_from_a_cache(dataset, tmp_path):
    fewer = replace(dataset, samples=dataset.samples[:2])
    expected = evaluate(fewer, tmp_path / "fresh")
    assert evaluate(dataset, tmp_path / "used")["r_MAE"] != expected["r_MAE"]
    assert evaluate(fewer, tmp_path / "used") == expected


def test_an_unknown_evaluator_is_named(dataset):
    with pytest.raises(CamrankError, match="'Mask'.*MaskEvaluator"):
        evaluate(dataset, names=["Mask"])
