"""Writes a model that looks closer and has search times and a site decoder, and what it predicts.

Run it from a checkout of version 0.2.0, with that on PYTHONPATH: `python make_site.py FOLDER`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np


def write_trunk(folder):
    """Too large to store, so it is drawn from a generator that no version changes."""
    import timm
    from safetensors.numpy import save_file

    shapes = timm.create_model("vit_tiny_patch16_224").state_dict()
    noise = np.random.RandomState(0)
    weights = {
        key: ("norm" in key and key.endswith("weight"))
        + noise.uniform(-0.04, 0.04, shapes[key].shape)
        for key in sorted(shapes)
    }
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return str(folder)


if __name__ == "__main__":
    sys.path.insert(0, "tests")
    import timed
    from PIL import Image
    from tiny import train, transformer_settings

    from camrank_d2 import Predictor

    out, tint = Path(sys.argv[1]), timed.tinted
    timed.tinted = lambda photo, mask, red: tint(photo, mask, 80 + red)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        data, trunk = timed.write_timed(scratch / "discs", 10), write_trunk(scratch)
        shared = (*transformer_settings(trunk, scratch / "cache"), "INPUT.CLOSE_UP_SIZE", 64)
        shared += ("INPUT.SIZES_TRAIN", [128], "INPUT.SIZE_TEST", 128, "SOLVER.BASE_LR", 0.005)
        shared += ("SOLVER.CHECKPOINT_PERIOD", 999, "MODEL.RANKING.SCORE_THRESHOLD", 0.3)
        general = train(data, scratch / "general", *shared, "SOLVER.MAX_ITER", 200)
        site = ("MODEL.CAMOUFLAGE.SITE_DECODER", True, "MODEL.WEIGHTS", str(general))
        site += ("DATASETS.SUPERVISES", [[str(data), ["mask"]]], "SOLVER.MAX_ITER", 10)
        run = train(data, scratch / "site", *shared, *site)
        out.mkdir()
        (out / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes())
        Image.open(data / "0.png").save(out / "photo.png")
        result = Predictor(out, backbone=trunk, precision="float32")(out / "photo.png")
    np.savez_compressed(
        out / "expected.npz",
        mask=np.rint(255 * result.mask).astype(np.uint8),
        outlines=[found.mask for found in result.instances],
        figures=[(found.score, found.search_time_s, found.rank) for found in result.instances],
    )
