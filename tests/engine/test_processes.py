"""Two processes on gloo, over loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.tiny import TINY, arguments, assert_same_weights, config, final_weights, fresh_model

TRAIN_NET = TINY.parents[1] / "tools" / "train_net.py"
PATHS = os.pathsep.join([str(TINY.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": PATHS}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_together(*commands):
    started = [
        subprocess.Popen([sys.executable, *map(str, command)], env=ENVIRONMENT)
        for command in commands
    ]
    try:
        assert [process.wait(600) for process in started] == [0] * len(started)
    finally:
        for process in started:
            process.kill()


def test_uneven_labels_keep_the_processes_in_step(scenes, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = Path(__file__).with_name("two_processes.py")
    run_together([*torchrun, f"--master-port={free_port()}", script, scenes, tmp_path])
    first, second = (torch.load(tmp_path / f"{rank}.pth") for rank in range(2))
    assert_same_weights(first["weights"], second["weights"])
    assert first["gate"] == second["gate"] == 0
    start = fresh_model(config(scenes)).state_dict()
    assert not torch.equal(first["weights"]["unet.head.weight"], start["unet.head.weight"])


def test_two_processes_give_the_one_process_figures(scenes, tmp_path, camrank):
    settings = ("DATASETS.TEST", scenes, "DATASETS.VAL_FRACTION", 0.1, "TEST.EVAL_PERIOD", 3)
    local = arguments(scenes, tmp_path / "local", *settings)
    run_together([TRAIN_NET, "--num-gpus", 2, *local, "MODEL.DEVICE", "cpu"])
    assert camrank("train", "--eval-only", *local)[0] == 0
    two, one = (
        json.loads((tmp_path / "local" / "inference" / name / "scores.json").read_text())
        for name in ("scenes", "scenes-2")
    )
    assert two["images"] == 12 and two == pytest.approx(one, abs=1e-6)

    apart = ["--num-machines", 2, "--dist-url", f"tcp://127.0.0.1:{free_port()}"]
    apart += arguments(scenes, tmp_path / "apart", *settings)
    run_together(*([TRAIN_NET, "--machine-rank", rank, *apart] for rank in range(2)))
    assert_same_weights(final_weights(tmp_path / "apart"), final_weights(tmp_path / "local"))


def test_two_processes_fine_tune_and_print_before_and_after(scenes, trained, tmp_path, capfd):
    start = ("MODEL.WEIGHTS", trained, "DATASETS.VAL_FRACTION", 0.2, "MODEL.DEVICE", "cpu")
    run_together([TRAIN_NET, "--num-gpus", 2, *arguments(scenes, tmp_path, *start)])
    assert (tmp_path / "log.txt").read_text().count("missed animals, per photo") == 1
    assert "Traceback" not in "".join(capfd.readouterr())
