"""Configs as people type and save them."""

import pytest
import yaml

from camrank_d2.config import load_config
from camrank_d2.errors import CamrankError

CLEAN = "_BASE_: demo.yaml\nSOLVER:\n  BASE_LR: 0.001\n  MAX_ITER: 1000\nDATASETS:\n  TRAIN: [é]\n"


def load(tmp_path, content, *overrides):
    file = tmp_path / "mine.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(file, overrides)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.001", "1e-3").replace("1000", "1e3"),
        CLEAN.replace("0.001", '"0.001"'),
        CLEAN.replace("[é]", '("é",)'),
        CLEAN.replace("[é]", "é"),
        CLEAN.replace("demo.yaml", "configs/demo.yaml"),
        CLEAN + "INPUT:\n  RANDOM_FLIP: Horizontal\n",
        CLEAN + "TEST:\n  # EVAL_PERIOD: 5\n",
    ],
)
def test_the_same_config_in_another_form(tmp_path, content):
    cfg = load(tmp_path, content)
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.MAX_ITER, cfg.DATASETS.TRAIN) == (0.001, 1000, ("é",))
    assert cfg == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("BASE_LR", "BASE_RL"), "mine.yaml: .*did you mean SOLVER.BASE_LR"),
        (CLEAN + "SOLVER:\n  GAMMA: 0.5\n", "line 7: SOLVER is given twice"),
        (CLEAN.replace("0.001", "0,001"), "SOLVER.BASE_LR must be a number"),
        (CLEAN.replace("1000", "1,000"), "SOLVER.MAX_ITER must be a whole number"),
        (CLEAN.replace("  BASE", "\tBASE"), "mine.yaml, line 3"),
        (CLEAN.replace("LR: ", "LR:\xa0"), "line 3: a non-breaking space"),
        (CLEAN.encode("latin1"), "save it as UTF-8"),
        (CLEAN.replace("demo", "mine"), "its own _BASE_"),
        (CLEAN + "INPUT:\n  MIN_SIZE_TRAIN: [480]\n", "set INPUT.SIZES_TRAIN"),
        (CLEAN + "INPUT:\n  SIZE_TEST: 100\n", "SIZE_TEST takes multiples of 32"),
        (CLEAN + "MODEL:\n  RANKING:\n    PRIOR: [[1, 1], [1, 1]]\n", "4 x 4"),
        (CLEAN + "MODEL:\n  FIXATION:\n    ENABLED: no\n", "the guide needs the fixation map"),
        (CLEAN.replace("MAX_ITER", "EPOCHS: 2\n  MAX_ITER"), "both set"),
        (CLEAN.replace("MAX_ITER: 1000", "NESTEROV: True"), "the optimiser is Adam"),
        (CLEAN + "DATALOADER:\n  FILTER_EMPTY_ANNOTATIONS: True\n", "--skip-empty"),
        ("_BASE_: camrank_dinov2_s.yaml\nMODEL.BACKBONE.FREEZE_AT: 0", "is for a ResNet"),
        ("", "no settings"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(CamrankError, match=message):
        load(tmp_path, content)


def test_a_config_cannot_run_code(tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(CamrankError, match="line 1"):
        load(tmp_path, f"SEED: !!python/object/apply:os.mkdir ['{marker}']\n")
    assert not marker.exists()


def test_overrides_as_a_shell_gives_them(tmp_path):
    words = ["SOLVER.BASE_LR", "1", "MODEL.UNCERTAINTY.ENABLED", "false", "OUTPUT_DIR", "2024"]
    cfg = load(tmp_path, CLEAN, *words, "DATASETS.TEST", "data/my set")
    assert (cfg.SOLVER.BASE_LR, cfg.MODEL.UNCERTAINTY.ENABLED) == (1.0, False)
    assert (cfg.OUTPUT_DIR, cfg.DATASETS.TEST) == ("2024", ("data/my set",))
    with pytest.raises(CamrankError, match="KEY VALUE pairs"):
        load(tmp_path, CLEAN, "SEED")


def test_the_length_that_was_set_last_holds():
    solver = load_config("lsr_released.yaml", ["SOLVER.MAX_ITER", 9, "SOLVER.STEPS", [4]]).SOLVER
    assert (solver.EPOCHS, solver.DECAY_EPOCHS) == (0, ())
    assert load_config("demo.yaml", ["SOLVER.EPOCHS", 2]).SOLVER.EPOCHS == 2


def test_a_config_with_no_base_or_several_starts_from_our_defaults(tmp_path):
    assert load(tmp_path, "SEED: 1").MODEL.META_ARCHITECTURE == "CamRankRCNN"
    assert load(tmp_path, "_BASE_: [canet.yaml, demo.yaml]").MODEL.RESNETS.DEPTH == 18


def test_a_runs_saved_config_loads_as_it_was(tmp_path):
    cfg = load_config("shipped/small.yaml")
    assert yaml.safe_load(load(tmp_path, cfg.dump()).dump()) == yaml.safe_load(cfg.dump())
