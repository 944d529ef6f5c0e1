"""`camrank predict` in two processes on gloo, over loopback."""

import pytest
import torch
from engine.test_processes import free_port, pytestmark, run_together  # noqa: F401
from support.field import MODEL, photo, result, scene, video


@pytest.mark.parametrize("launcher", ["--num-gpus", "torchrun"])
def test_two_processes_write_what_one_does(tmp_path, camrank, launcher):
    cards, script = tmp_path / "cards", tmp_path / "run.py"
    for number in range(5):
        photo(cards / f"{number % 2}/{number // 2}.jpg", seed=number)
    video(cards / "clip.avi", [scene()] * 2, "mjpeg", rate=1)
    script.write_text("from camrank_d2.cli.main import main\nif __name__ == '__main__': main()")
    command = ["predict", cards, "--model", MODEL, "--device", "cpu", "--precision", "float32"]
    shared = [script, *command, "--output", tmp_path / "two"]
    if launcher == "torchrun":
        place = ("--master-addr=127.0.0.1", f"--master-port={free_port()}")
        run_together(["-m", "torch.distributed.run", "--nproc-per-node=2", *place, *shared])
    else:
        run_together([*shared, "--num-gpus", 2])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as each of the two has, so that sums round alike
    try:
        assert camrank(*command, "--output", tmp_path / "one")[0] == 0
    finally:
        torch.set_num_threads(threads)
    assert result(tmp_path / "two") == result(tmp_path / "one")
