#!/usr/bin/env python
"""What `camrank predict` costs around the network, on Linux.

start PHOTO     one photo, from the command to its exit
large FOLDER    its photos, enlarged to grainy 12-megapixel JPEGs, against the network's own time
many COUNT      small generated photos, then --resume. The network's answers are replayed
huge PHOTO      it, enlarged to 200 megapixels, under a 5 GB cap on the address space
"""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from camrank_d2.media.images import read_photo
from camrank_d2.media.photos import images_under

TINY = Path(__file__).parents[2] / "tests" / "stored" / "0.1.0" / "model.safetensors"
CAMRANK = ("-c", "from camrank_d2.cli.main import main; main()")


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float = 0

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} CPU s, {self.wall_s:.2f} s, peak {self.peak_mb:,.0f} MB"


def run(*arguments: object) -> Cost:
    """Python in a process of its own."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1e3)


def timed(work: Callable[[], object]) -> Cost:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return Cost(time.process_time() - cpu, time.perf_counter() - wall)


def start(photo: str, scratch: Path, model: str) -> None:
    command = (*CAMRANK, "predict", photo, "--model", model, "--output")
    costs = [run(*command, scratch / str(turn)) for turn in range(3)]
    print("median of 3:", Cost(*map(median, zip(*costs, strict=True))))


def large(folder: str, scratch: Path, model: str, count: int = 8) -> None:
    from camrank_d2 import Predictor
    from camrank_d2.io.predictions import PredictionFolder
    from camrank_d2.survey.batch import predict_into
    from camrank_d2.survey.inputs import find_inputs

    sources, random = images_under(Path(folder)), np.random.default_rng(0)
    sources = sources[:: max(len(sources) // count, 1)][:count]
    photos = [scratch / f"{number}.jpg" for number in range(len(sources))]
    grain = random.integers(0, 16, (3000, 4000, 1), np.uint8)
    for source, photo in zip(sources, photos, strict=True):
        pixels = np.asarray(Image.fromarray(read_photo(source)).resize((4000, 3000)))
        Image.fromarray(np.minimum(pixels, 240) + grain).save(photo, quality=92)
    predictor = Predictor(model)
    predictor.run([read_photo(photos[0])])
    looks = []
    for photo in photos:
        pixels = read_photo(photo)
        looks.append(timed(lambda: predictor.run([pixels])))  # noqa: B023
    network = Cost(*map(sum, zip(*looks, strict=True)))
    print(f"the network on {len(photos)} photos: {network.cpu_s:.2f} CPU s, {network.wall_s:.2f} s")
    for maps in ("all", "found"):
        out = scratch / maps
        cost = timed(lambda: predict_into(out, predictor, find_inputs(photos), maps))  # noqa: B023
        print(
            f"--maps {maps}: {cost.cpu_s / network.cpu_s:.2f} of the network's CPU time, "
            f"{cost.wall_s / network.wall_s:.2f} of its wall time"
        )
        own = {e.name: e.status for e in PredictionFolder(out)}
        sizes = [(own.get(f.stem), f.stat().st_size) for f in out.rglob("*") if f.is_file()]
        shared = sum(size for of, size in sizes if not of) / len(own)
        for status in sorted(set(own.values())):
            many = list(own.values()).count(status)
            each = sum(size for of, size in sizes if of == status) / many
            print(f"  {many} {status}: {each / 1e6:.3f} MB each, and {shared / 1e6:.3f} in tables")


def many(count: str, scratch: Path, model: str) -> None:
    random, kinds = np.random.default_rng(0), [scratch / f"{number}.jpg" for number in range(100)]
    for kind in kinds:
        Image.fromarray(random.integers(0, 255, (6, 8, 3), np.uint8)).resize((64, 48)).save(kind)
    for number in range(int(count)):  # 20 sites, whose names clash
        photo = scratch / "cards" / f"site {number % 20}" / f"IMG_{number // 20:05}.JPG"
        photo.parent.mkdir(parents=True, exist_ok=True)
        photo.hardlink_to(kinds[number // 20 % len(kinds)])
    command = (__file__, "replay", "predict", scratch / "cards", "--output", scratch / "out")
    cost = run(*command, "--model", TINY)
    print(f"{count} photos: {cost}; {1e3 * cost.cpu_s / int(count):.2f} CPU ms each")
    print("--resume:", run(*command, "--model", TINY, "--resume"))


def replay(arguments: list[str]) -> None:
    """`camrank`, with the network's first answer for every photo. One in ten keeps its objects."""
    from camrank_d2.cli.main import main
    from camrank_d2.predictor import BatchPredictor

    run, turns = BatchPredictor.run, itertools.count()
    answers: list[dict[str, Any]] = []

    def replayed(self: BatchPredictor, photos: list[np.ndarray]) -> Any:
        if not answers:
            (found,) = run(
                self, [read_photo(TINY.with_name("dataset") / "images" / "scene_0001.png")]
            )
            answers.extend([found, found | {"instances": found["instances"][:0]}])
        return [answers[next(turns) % 10 > 0] for _ in photos]

    BatchPredictor.run = replayed  # type: ignore[method-assign, assignment]
    main(arguments)


def huge(photo: str, scratch: Path, model: str) -> None:
    files = [scratch / "huge.jpg", scratch / "huge.png"]
    # Apart from this process, whose peak memory its children would inherit.
    enlarge = "import sys, cv2; a = cv2.resize(cv2.imread(sys.argv[1]), (16320, 12240))\n"
    run("-c", enlarge + "for file in sys.argv[2:]: cv2.imwrite(file, a)", photo, *files)
    resource.setrlimit(resource.RLIMIT_AS, (5 * 10**9,) * 2)
    for file in files:
        cost = run(*CAMRANK, "predict", file, "--model", model, "--output", f"{file}.out")
        print(f"{file.suffix}: {cost}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["replay"]:
        replay(sys.argv[2:])
    cases = {case.__name__: case for case in (start, large, many, huge)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("argument")
    parser.add_argument("--model", default="small")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases[options.case](options.argument, Path(folder), options.model)  # type: ignore[operator]
