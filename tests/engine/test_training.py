"""Runs that resume exactly and lose nothing."""

import errno
import json
import math
import re
import shutil
import signal
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from support.tiny import (
    arguments,
    assert_same_weights,
    config,
    final_weights,
    fresh_model,
    relabelled,
    train,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from camrank_d2 import Predictor
from camrank_d2.engine import runs, trainer
from camrank_d2.engine.solver import build_optimizer, fit_schedule
from camrank_d2.engine.step import Step
from camrank_d2.engine.trainer import Trainer
from camrank_d2.engine.validation import validation_score
from camrank_d2.errors import CamrankError
from camrank_d2.modeling import losses

TERMS = ("fixation", "camouflage", "uncertainty", "rpn_cls", "rpn_loc", "rank", "box_reg", "mask")


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


def after_step(monkeypatch, when, action):
    step = Step.__call__

    def stepping(self, iteration, batches):
        step(self, iteration, batches)
        if iteration == when:
            action(self)

    monkeypatch.setattr(Step, "__call__", stepping)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_leaves_its_files_and_logs_each_loss(trained):
    assert sorted(p.name for p in trained.glob("model*")) == [
        "model.safetensors",
        "model_0000003.pth",
        "model_final.pth",
    ]
    assert (trained / "last_checkpoint").read_text() == "model_final.pth"
    tags = EventAccumulator(str(trained)).Reload().Tags()
    assert {f"loss_{term}" for term in TERMS} <= set(tags["scalars"])
    assert tags["images"] == ["truth and prediction"]
    assert all(f"loss_{term}:" in (trained / "log.txt").read_text() for term in TERMS)


def test_backbone_heads_and_unet_have_their_own_rates(scenes):
    rates = ("SOLVER.BASE_LR", 1, "SOLVER.BACKBONE_LR", 2, "SOLVER.UNCERTAINTY_LR", 3)
    cfg = config(scenes, *rates, "MODEL.CAMOUFLAGE.GUIDE", "HolisticGuide")
    model = fresh_model(cfg)
    rate = {
        p: group["lr"]
        for group in build_optimizer(cfg, model).param_groups
        for p in group["params"]
    }
    parts = {
        1: [model.backbone.fpn, model.ranking, model.dense.mask_decoder],
        2: [model.backbone.bottom_up, model.dense.guide.bottom_up],
        3: [model.unet],
    }
    for expected, modules in parts.items():
        assert {rate[p] for module in modules for p in module.parameters() if p.requires_grad} == {
            expected
        }


def test_the_released_schedule_decays_once():
    cfg = config("unused", file="lsr_released.yaml")
    fit_schedule(cfg, 2000)
    assert (cfg.SOLVER.MAX_ITER, cfg.SOLVER.STEPS, cfg.SOLVER.GAMMA) == (30_000, (24_000,), 0.9)


def test_milestones_apply_once_and_may_equal_the_length(scenes, tmp_path):
    steps = ("SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR", "SOLVER.STEPS", [3, 6])
    lines = (train(scenes, tmp_path, *steps) / "metrics.json").read_text().splitlines()
    rates = {line["iteration"]: line.get("lr") for line in map(json.loads, lines)}
    assert rates[5] == pytest.approx(1.5e-4)


@pytest.mark.parametrize("when", [0, 2, 4])
def test_a_killed_run_ends_as_the_uninterrupted_one(scenes, trained, tmp_path, monkeypatch, when):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        after_step(patch, when, kill)
        train(scenes, tmp_path)
    train(scenes, tmp_path, resume=True)
    assert_same_weights(final_weights(tmp_path), final_weights(trained))
    assert ("starting from iteration 0" in (tmp_path / "log.txt").read_text()) == (when == 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(scenes, trained, tmp_path, monkeypatch, camrank, number):
    with monkeypatch.context() as patch:
        after_step(patch, 2, lambda _: signal.raise_signal(number))
        assert camrank("train", *arguments(scenes, tmp_path))[0] == 128 + number
    assert (tmp_path / "last_checkpoint").read_text() == "model_0000002.pth"
    assert_same_weights(final_weights(train(scenes, tmp_path, resume=True)), final_weights(trained))


def test_a_signal_during_the_last_save_still_stops(scenes, tmp_path, monkeypatch, camrank):
    save = Trainer._save_model
    monkeypatch.setattr(
        Trainer, "_save_model", lambda self: (signal.raise_signal(signal.SIGTERM), save(self))
    )
    assert camrank("train", *arguments(scenes, tmp_path))[0] == 128 + signal.SIGTERM
    assert Predictor(tmp_path).outputs


@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_save_leaves_the_last_checkpoint_whole(
    scenes, trained, tmp_path, monkeypatch, failure
):
    save = torch.save

    def failing(state, file):
        if state["iteration"] < 3:
            return save(state, file)
        file.write(b"half a checkpoint")
        raise failure

    expected = Killed if isinstance(failure, Killed) else CamrankError
    with monkeypatch.context() as patch, pytest.raises(expected):
        patch.setattr(torch, "save", failing)
        train(scenes, tmp_path, "SOLVER.KEEP_CHECKPOINTS", 1)
    assert [path.name for path in tmp_path.glob("*model*")] == ["model_0000001.pth"]
    assert_same_weights(final_weights(train(scenes, tmp_path, resume=True)), final_weights(trained))


def test_the_best_model_survives_a_resume(scenes, tmp_path, monkeypatch):
    values = iter([0.9, 0.5, 0.7])
    monkeypatch.setattr(trainer, "validation_score", lambda *_: next(values))
    validated = ("DATASETS.VAL_FRACTION", 0.2, "TEST.EVAL_PERIOD", 2, "SOLVER.KEEP_CHECKPOINTS", 9)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(trainer, "save_model", kill)  # between the checkpoint and the model
        train(scenes, tmp_path, *validated)
    train(scenes, tmp_path, *validated, resume=True)
    best = torch.load(tmp_path / "model_0000001.pth", weights_only=True)
    fitted = best["trainer"]["best"]["fitted"]  # on the held-out photos
    assert not torch.equal(fitted["doubt.elsewhere.bias"], best["model"]["doubt.elsewhere.bias"])
    assert_same_weights(load_file(tmp_path / "model.safetensors"), best["model"] | fitted)


def test_validation_score():
    scores = [{"S": 0.8, "MAE": 0.1, "r_MAE": 0.1, "r_MAE_background": 0.4}, {"CC": 0.55}]
    assert validation_score(scores, "auto") == pytest.approx((0.8 + 0.75 + 0.55) / 3)
    assert validation_score(scores, "MAE") == -0.1
    assert validation_score([{"false_alarm_images": 0.3}], "false_alarm_images") == -0.3
    with pytest.raises(CamrankError, match="can choose by S, MAE"):
        validation_score(scores, "r_MAE_background")


def test_stock_solver_keys_reach_their_parameters(scenes):
    keys = (
        "SOLVER.BIAS_LR_FACTOR",
        2,
        "SOLVER.WEIGHT_DECAY_NORM",
        0.3,
        "SOLVER.WEIGHT_DECAY_BIAS",
        0.1,
    )
    cfg = config(scenes, *keys, "SOLVER.BASE_LR", 1, "SOLVER.WEIGHT_DECAY", 0.5)
    model = fresh_model(cfg)
    groups = Step(cfg, model).optimizer.param_groups
    found = {p: (g["lr"], g["weight_decay"]) for g in groups for p in g["params"]}
    head, norm = model.dense.mask_decoder.head, model.dense.mask_decoder.context.project.norm
    settings = [found[p] for p in (head.weight, head.bias, norm.weight, norm.bias)]
    assert settings == [(1, 0.5), (2, 0.1), (1, 0.3), (2, 0.3)]


def test_a_loss_that_is_not_finite_names_its_term_and_images(
    scenes, tmp_path, monkeypatch, camrank
):
    monkeypatch.setattr(losses, "fixation_loss", lambda logits, *_: logits.sum() * math.nan)
    code, printed = camrank("train", *arguments(scenes, tmp_path))
    assert code == 1 and f"iteration 0: loss_fixation not finite on {scenes}" in printed
    assert "Traceback" not in printed and not list(tmp_path.glob("model*"))


def test_weights_that_are_not_finite_are_never_saved(scenes, tmp_path, monkeypatch):
    after_step(monkeypatch, 5, lambda step: step.model.unet.head.bias.data.fill_(math.nan))
    with pytest.raises(CamrankError, match=f"unet.head.bias.*{scenes}"):
        train(scenes, tmp_path)
    assert (tmp_path / "last_checkpoint").read_text() == "model_0000003.pth"
    assert not (tmp_path / "model.safetensors").exists()


def test_an_earlier_run_is_replaced_only_when_asked(scenes, trained, tmp_path, camrank):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    code, printed = camrank("train", *arguments(scenes, folder))
    assert code == 1 and "--resume" in printed and contents(folder) == before
    for doomed in (["DATASETS.TRAIN", "nowhere"], ["MODEL.WEIGHTS", folder / "model.safetensors"]):
        assert camrank("train", "--overwrite", *arguments(scenes, folder, *doomed))[0] == 1
        assert contents(folder) == before
    assert camrank("train", "--overwrite", *arguments(scenes, folder, "SOLVER.MAX_ITER", 1))[0] == 0
    assert (folder / "notes.txt").exists() and not (folder / "model_0000003.pth").exists()


def test_overwriting_waits_for_the_first_step(scenes, trained, tmp_path, monkeypatch):
    folder = shutil.copytree(trained, tmp_path / "run")
    before = contents(folder)
    monkeypatch.setattr(losses, "fixation_loss", lambda logits, *_: logits.sum() * math.nan)
    with pytest.raises(CamrankError, match="iteration 0"):
        train(scenes, folder, "SEED", 5, overwrite=True)
    assert contents(folder) | {folder / "log.txt": before[folder / "log.txt"]} == before


def test_another_tools_run_is_never_replaced(scenes, tmp_path):
    (tmp_path / "model_final.pth").write_text("stock Detectron2's")
    with pytest.raises(CamrankError, match="not written by `camrank train`"):
        train(scenes, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model_final.pth"]


def test_resuming_on_changed_labels_or_photos_is_refused(scenes, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    fewer = relabelled(
        scenes, tmp_path / "a" / "scenes", lambda s: replace(s, annotations=s.annotations[:1])
    )
    swapped = shutil.copytree(scenes, tmp_path / "b" / "scenes")
    train(swapped, folder, resume=True)  # moving it changes nothing
    shutil.copy(*sorted((swapped / "images").iterdir())[:2])
    for changed in (fewer, swapped):
        with pytest.raises(CamrankError, match="checksum of the photos and labels"):
            train(changed, folder, resume=True)


def test_copies_of_one_picture_leave_no_validation_and_it_says_so(scenes, tmp_path):
    first = next((scenes / "images").iterdir())
    frames = relabelled(scenes, tmp_path / "frames", lambda sample: replace(sample, image=first))
    folder = train(frames, tmp_path / "run", "DATASETS.VAL_FRACTION", 0.3, "SOLVER.MAX_ITER", 1)
    assert "as DATASETS.VAL" in (folder / "log.txt").read_text()


def test_fine_tuning_on_masks_keeps_fixation_and_rank(scenes, trained, tmp_path):
    masks_only = ("DATASETS.SUPERVISES", [[str(scenes), ["mask", "uncertainty", "instances"]]])
    start = ("MODEL.WEIGHTS", str(trained), "DATASETS.VAL_FRACTION", 0.2)
    before = Predictor(trained)
    after = Predictor(train(scenes, tmp_path, *masks_only, *start))
    old, new = (predictor(next((scenes / "images").iterdir())) for predictor in (before, after))
    assert (old.fixation == new.fixation).all() and (old.mask != new.mask).any()
    assert new.rank_names == old.rank_names != ()
    heads = (each.model.ranking.roi_heads.rank_head.state_dict() for each in (before, after))
    assert_same_weights(*heads)
    assert re.search(
        r"before +after(?s:.*)outlines.*(better|worse|the same)", (tmp_path / "log.txt").read_text()
    )


def test_two_runs_cannot_share_a_folder(scenes, tmp_path):
    held = runs._claimed(config(scenes, "OUTPUT_DIR", str(tmp_path)), False, False)
    with held, pytest.raises(CamrankError, match="another run is using"):
        train(scenes, tmp_path, resume=True)


def test_resuming_with_another_model_is_refused(scenes, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(CamrankError, match="INPUT.CROP_SCALE was 0.8"):
        train(scenes, folder, "INPUT.CROP_SCALE", 0.5, resume=True)
    train(scenes, folder, "SOLVER.MAX_ITER", 7, resume=True)
    assert torch.load(folder / "model_final.pth", weights_only=True)["iteration"] == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["SOLVER.MAX_ITRE", 3], "did you mean SOLVER.MAX_ITER"),
        (["DATASETS.TEST", "CAMOO"], "unknown dataset 'CAMOO'"),
        (["MODEL.DEVICE", "cuda:9"], "no GPU was found"),
        (["--num-gpus", 99, "MODEL.DEVICE", "cuda"], "99 GPUs were asked for"),
        (["MODEL.CAMOUFLAGE.DECODER", "Mine"], "'Mine', which is not registered"),
        (["MODEL.RESNETS.NORM", "FrozenBN"], "cannot start from random weights"),
        (["MODEL.ROI_HEADS.NUM_CLASSES", 5], "has 3 ranks and the model has 5"),
        (["MODEL.WEIGHTS", "absent.pth"], "absent.pth: no such model"),
    ],
)
def test_a_mistake_gets_one_line(scenes, tmp_path, camrank, settings, message):
    code, printed = camrank("train", *arguments(scenes, tmp_path, *settings))
    assert code == 1 and "Traceback" not in printed
    assert printed.splitlines()[-1].startswith("error: ") and message in printed.splitlines()[-1]


def test_training_checks_the_dataset_first(scenes, tmp_path):
    folder = relabelled(scenes, tmp_path / "data", lambda sample: sample)
    lost = next((folder / "images").iterdir())
    lost.unlink()
    with pytest.raises(CamrankError, match=lost.name):
        train(folder, tmp_path / "run")


def test_evaluation_equals_scoring_its_folder_and_overwrites_nothing(
    scenes, trained, tmp_path, camrank
):
    folder = shutil.copytree(trained, tmp_path / "run")
    first = folder / "inference" / "scenes"
    scores = json.loads((first / "scores.json").read_text())
    assert {"S", "r_MAE", "AP", "CC", "SIM", "KLD", "error_AUROC"} <= set(scores)
    assert camrank("score", "--pred", first, "--gt", scenes, "--json", tmp_path / "s.json")[0] == 0
    assert json.loads((tmp_path / "s.json").read_text()) == pytest.approx(scores)
    checkpoint = ("MODEL.WEIGHTS", folder / "model_final.pth", "DATASETS.TEST", scenes)
    assert camrank("train", "--eval-only", *arguments(scenes, folder, *checkpoint))[0] == 0
    assert json.loads((folder / "inference" / "scenes-2" / "scores.json").read_text()) == scores


@pytest.mark.parametrize(("detach", "built"), [(True, False), (False, True)])
def test_an_output_that_was_never_trained_is_not_written(scenes, tmp_path, detach, built):
    def strip(sample):
        unranked = tuple(replace(annotation, rank=None) for annotation in sample.annotations)
        return replace(sample, annotations=unranked, fixation_file=None, fixation_points=None)

    data = relabelled(scenes, tmp_path / "data", strip)
    settings = ("DATASETS.TEST", str(scenes), "MODEL.CAMOUFLAGE.DETACH_GUIDE", detach)
    folder = train(data, tmp_path / "run", *settings, "SOLVER.MAX_ITER", 1)
    written = {path.name for path in (folder / "inference" / "scenes").iterdir()}
    assert {"mask", "uncertainty", "instances.json"} <= written and not {
        "fixation",
        "rank",
    } & written
    assert any("fixation_decoder" in key for key in final_weights(folder)) == built
