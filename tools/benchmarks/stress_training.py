#!/usr/bin/env python
"""Check a config's training under abuse, on Linux. Everything is written to a temporary folder.

kills: train once undisturbed, then again under SIGKILL at random moments, half of them during
a save, and compare the final weights. memory: print a run's resident memory as it goes.
Other arguments go to `camrank train`.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from camrank_d2.engine.checkpoints import latest_checkpoint


def start(folder: Path, arguments: list[str]) -> subprocess.Popen[bytes]:
    command = [sys.executable, str(Path(__file__).parents[1] / "train_net.py"), *arguments]
    return subprocess.Popen([*command, "OUTPUT_DIR", folder], stdout=subprocess.DEVNULL)


def wait_for(process: subprocess.Popen[bytes], condition: Callable[[], bool]) -> None:
    while not condition():
        if process.poll() is not None:
            sys.exit("the run ended early; if it did not fail, raise SOLVER.MAX_ITER")
        time.sleep(0.002)


def saved(folder: Path) -> dict:
    last = latest_checkpoint(folder)
    return torch.load(last, weights_only=True) if last else {"iteration": -1}


def kills(scratch: Path, arguments: list[str], count: int) -> None:
    calm, rough = scratch / "calm", scratch / "rough"
    start(calm, arguments).wait()
    rng, reached, torn, log = random.Random(0), -1, 0, rough / "log.txt"
    for kill in range(count):
        process = start(rough, ["--resume", *arguments])
        wait_for(process, lambda k=kill: log.exists() and log.read_text().count("Starting tr") > k)  # type: ignore[misc]
        time.sleep(rng.uniform(0, 1))
        if kill % 2:
            wait_for(process, lambda: any(rough.glob(".model*.partial")))
        process.kill()
        process.wait()
        torn += any(rough.glob(".*.partial"))
        if (now := saved(rough)["iteration"]) < reached:
            sys.exit(f"kill {kill + 1} set the run back from iteration {reached} to {now}")
        reached = now
    start(rough, ["--resume", *arguments]).wait()
    ours, theirs = saved(rough), saved(calm)
    same = all(torch.equal(ours["model"][key], value) for key, value in theirs["model"].items())
    same &= ours["trainer"]["best"] == theirs["trainer"]["best"]
    print(f"{count} kills, {torn} during a save, by iteration {reached}; identical result: {same}")
    sys.exit(not same)


def memory(scratch: Path, arguments: list[str]) -> None:
    process, sizes = start(scratch, arguments), []
    while process.poll() is None:
        sizes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
        time.sleep(0.2)
    tenths = (sizes[len(sizes) * n // 10 : len(sizes) * (n + 1) // 10] for n in range(10))
    print("peak resident MB in each tenth of the run:", *(round(max(t, default=0)) for t in tenths))
    sys.exit(process.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=["kills", "memory"])
    parser.add_argument("--count", type=int, default=20, help="of kills")
    args, arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.check == "kills":
            kills(Path(scratch), arguments, args.count)
        else:
            memory(Path(scratch), arguments)


if __name__ == "__main__":
    main()
