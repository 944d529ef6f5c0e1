#!/usr/bin/env python
"""Give a model the search times of a dataset, and store it as the shipped ones are.

    fit_search_time.py MODEL DATASET OUTPUT [--cues FILE.npz]

The cues read only the frozen trunk, so --cues keeps them for any later model on the same trunk.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np

from camrank_d2.checkpoint.loading import load_model
from camrank_d2.checkpoint.model_file import save_model
from camrank_d2.data.splits import OUTPUTS, Source
from camrank_d2.engine.search_time import Timed, give_times, measure, with_times
from camrank_d2.io.dataset import ANNOTATIONS, Dataset, load_dataset
from camrank_d2.modeling import CamRankRCNN
from camrank_d2.modeling.roi_heads.appearance_cues import CUES


def kept_cues(model: CamRankRCNN, dataset: Dataset, file: Path | None) -> Timed:
    if file is None or not model.backbone.fingerprint or getattr(model.backbone, "lora", None):
        return measure(model, dataset.samples)
    labels = hashlib.sha256((dataset.root / ANNOTATIONS).read_bytes()).hexdigest()
    key = f"{model.backbone.fingerprint} {model.size} {model.zoom is not None} {CUES} {labels}"
    if not file.exists():
        timed = measure(model, dataset.samples)
        np.savez(file, key=key, cues=timed.cues, mirrored=timed.mirrored)
    kept = np.load(file)
    if kept["key"] != key:
        raise SystemExit(f"{file} is of another trunk, input size or dataset; name a new file")
    return with_times(kept["cues"], kept["mirrored"], dataset.samples)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--cues", type=Path)
    args = parser.parse_args()
    if args.output.exists():
        raise SystemExit(f"{args.output} already exists; choose another name")
    loaded = load_model(args.model, {"MODEL.PRECISION": "float32"})
    dataset = load_dataset(args.dataset)
    source = Source(args.dataset.resolve().name, dataset, frozenset(OUTPUTS))
    header = give_times(loaded, [source], kept_cues(loaded.model, dataset, args.cues))
    save_model(args.output, loaded.model, header, compact=True)


if __name__ == "__main__":
    main()
