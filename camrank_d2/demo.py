"""The whole pipeline on generated scenes."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .config import load_config
from .config.keys import SHIPPED
from .datasets.generated_scenes import write_scenes
from .engine.runs import run
from .io.dataset import load_dataset
from .predictor import BatchPredictor
from .studies.gaze import label_dataset
from .studies.report import write_label_report
from .survey.batch import predict_into
from .survey.inputs import find_inputs

SCENES = {"train": 800, "test": 100}
_SHOWN = 6


def run_demo(folder: Path, settings: Sequence[str] = ()) -> dict[str, float]:
    """Fill the empty `folder`: its top level is the prediction folder of the unseen scenes."""
    data = {split: folder / "generated scenes" / split for split in SCENES}
    places = ["DATASETS.TRAIN", [str(data["train"])], "DATASETS.TEST", [str(data["test"])]]
    cfg = load_config(
        SHIPPED / "demo.yaml", [*places, "OUTPUT_DIR", str(folder / "run"), *settings]
    )
    for seed, (split, count) in enumerate(SCENES.items()):
        print(f"Generating and labelling {count} {split} scenes, watched by simulated observers")
        with tempfile.TemporaryDirectory() as scratch:
            scenes = Path(scratch)
            write_scenes(scenes, count, seed, cfg.INPUT.SIZE_TEST)
            cuts = data["train"] if split == "test" else None
            label_dataset(
                scenes,
                [scenes / "gaze.csv"],
                data[split],
                cuts_from=cuts,
                report=write_label_report,
            )
    ((name, scores),) = run(cfg).items()
    for result in (folder / "run" / "inference" / name).glob("[!.]*"):
        shutil.move(result, folder)
    shutil.rmtree(folder / "run" / "inference")
    shown = [sample.image for sample in load_dataset(data["test"]).samples[:_SHOWN]]
    predict_into(folder / "predicted", BatchPredictor(folder / "run"), find_inputs(shown))
    return scores
