"""Time `camrank score` against a plain PySODMetrics loop, and see how its memory grows.

    python tools/benchmarks/score.py --pred MAPS --gt MASKS [MORE_MASKS ...]

Each run is a fresh process, so imports count. Memory is the peak of the largest process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAIN_LOOP = """
import json, pathlib, sys
import cv2, py_sod_metrics as sod
pred, gt, output = map(pathlib.Path, sys.argv[1:])
tools = [sod.Smeasure(), sod.WeightedFmeasure(), sod.Fmeasure(), sod.Emeasure(), sod.MAE()]
maps = {file.stem: file for file in pred.iterdir()}
for file in sorted(gt.iterdir()):
    truth, prediction = (cv2.imread(str(f), cv2.IMREAD_GRAYSCALE) for f in (file, maps[file.stem]))
    if prediction.shape != truth.shape:
        prediction = cv2.resize(prediction, truth.shape[::-1])
    for tool in tools:
        tool.step(prediction, truth)
found = {key: value for tool in tools for key, value in tool.get_results().items()}
metrics = {"S": found["sm"], "wF": found["wfm"], "MAE": found["mae"]}
for name, result in (("F", found["fm"]), ("E", found["em"])):
    curve = result["curve"]
    metrics |= {"adp" + name: result["adp"], "mean" + name: curve.mean(), "max" + name: curve.max()}
output.write_text(json.dumps(metrics))
"""
CAMRANK = "from camrank_d2.cli.main import main; main()"


def link(folders: list[Path], target: Path, copies: int) -> Path:
    target.mkdir(parents=True)
    for file in (file for folder in folders for file in folder.glob("*.png")):
        for copy in range(copies):
            (target / f"{copy}-{file.name}").symlink_to(file.resolve())
    return target


def measure(*arguments: str | Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of all processes, and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", "-c", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("a run failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pred", type=Path, required=True)
    parser.add_argument("--gt", type=Path, nargs="+", required=True)
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--times", type=int, default=10, help="size of the memory run; 1 skips it")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours.json"), Path(scratch, "theirs.json")
        sets = {
            copies: (
                link([options.pred], Path(scratch, str(copies), "pred"), copies),
                link(options.gt, Path(scratch, str(copies), "gt"), copies),
            )
            for copies in {1, options.times}
        }

        def score(copies: int) -> tuple[float, float, float]:
            pred, gt = sets[copies]
            ours.unlink(missing_ok=True)
            return measure(CAMRANK, "score", "--pred", pred, "--gt", gt, "--json", ours)

        runs = [(measure(PLAIN_LOOP, *sets[1], theirs), score(1)) for _ in range(options.repeats)]
        plain, camrank = (
            [statistics.median(values) for values in zip(*side, strict=True)]
            for side in zip(*runs, strict=True)
        )
        metrics, expected = (json.loads(file.read_text()) for file in (ours, theirs))
        rows = {"PySODMetrics loop": plain, "camrank score": camrank}
        if options.times > 1:
            rows[f"camrank score, x{options.times}"] = list(score(options.times))

    print(f"{metrics['images']} images, {os.cpu_count()} cores")
    for name, (wall, cpu, memory) in rows.items():
        print(f"{name:<20} {wall:6.1f} s wall {cpu:6.1f} s CPU {memory:6.0f} MB")
    print(f"speed-up: {plain[0] / camrank[0]:.1f} in wall time, {plain[1] / camrank[1]:.1f} in CPU")
    print(" ".join(f"{name} {metrics[name]:.4f}" for name in expected))
    print(f"largest difference: {max(abs(metrics[k] - expected[k]) for k in expected):.1e}")


if __name__ == "__main__":
    main()
