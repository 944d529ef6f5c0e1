"""Writes small files of each stored format, with the release that is on PYTHONPATH.

Run it once for each release that changes a format: `python make.py FOLDER`.
"""

import sys
import tempfile
from pathlib import Path

from camrank_d2.cli.main import main
from camrank_d2.datasets.generated_scenes import write_scenes


def camrank(*words):
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        assert not stop.code


if __name__ == "__main__":
    out = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        raw, run = Path(scratch, "raw"), Path(scratch, "run")
        write_scenes(raw, 4, seed=1, size=64)
        camrank("label", raw, "--gaze", raw / "gaze.csv", "--output", out / "dataset")
        config = Path(__file__).with_name("model.yaml")
        camrank(
            "train", "--config-file", config, "DATASETS.TRAIN", out / "dataset", "OUTPUT_DIR", run
        )
        (run / "model.safetensors").replace(out / "model.safetensors")
    model = ("--model", out / "model.safetensors", "--precision", "float32")
    camrank("predict", out / "dataset" / "images", "--output", out / "predictions", *model)
    scored = ("--pred", out / "predictions", "--gt", out / "dataset")
    camrank("score", *scored, "--json", out / "scores.json")
