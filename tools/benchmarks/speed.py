#!/usr/bin/env python
"""Time models against stock Detectron2 Mask R-CNN R50-FPN, in turn on the same photos.

Each takes a decoded photo to results at the photo's size, one at a time, in a process of its own,
so that its peak memory is its own too. A model is a name, a model file, or a config, whose heads
are then untrained. The stock model runs in float32 at 352 x 352 with untrained heads: it finds
nothing and so skips its mask head, which makes the ratios err against our models.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2.media.images import read_photo
from camrank_d2.media.photos import find_photos
from camrank_d2.utils.progress import track

STOCK = "stock Mask R-CNN"
_WARM_UP = 2
_loaded: dict[str, Any] = {}


def stock_model(device: str) -> Callable[[np.ndarray], object]:
    """The model zoo's mask_rcnn_R_50_FPN_1x, on an ImageNet trunk."""
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

    from camrank_d2.data.mapper import fit_photo
    from camrank_d2.modeling.backbones.pretrained import find_pretrained
    from camrank_d2.modeling.backbones.resnet import STAGES, detectron2_name
    from camrank_d2.utils.state_dicts import read_weights

    cfg = get_cfg()
    model = cfg.MODEL
    model.DEVICE, model.MASK_ON, model.BACKBONE.NAME = device, True, "build_resnet_fpn_backbone"
    model.PIXEL_STD = [57.375, 57.12, 58.395]
    model.RESNETS.OUT_FEATURES = model.FPN.IN_FEATURES = list(STAGES)
    model.ANCHOR_GENERATOR.SIZES = [[32], [64], [128], [256], [512]]
    model.RPN.IN_FEATURES = ["p2", "p3", "p4", "p5", "p6"]
    model.RPN.PRE_NMS_TOPK_TEST = model.RPN.POST_NMS_TOPK_TEST = 1000
    model.ROI_HEADS.NAME, model.ROI_HEADS.IN_FEATURES = "StandardROIHeads", ["p2", "p3", "p4", "p5"]
    model.ROI_BOX_HEAD.NAME, model.ROI_BOX_HEAD.NUM_FC = "FastRCNNConvFCHead", 2
    model.ROI_BOX_HEAD.POOLER_RESOLUTION, model.ROI_MASK_HEAD.NUM_CONV = 7, 4
    network = build_model(cfg).eval()
    trunk = read_weights(find_pretrained("timm/resnet50.tv_in1k"))
    network.backbone.bottom_up.load_state_dict(
        {detectron2_name(k): v for k, v in trunk.items()}, False
    )
    return lambda photo: network(
        [{"image": fit_photo(photo, 352), "height": photo.shape[0], "width": photo.shape[1]}]
    )


def our_model(name: str, device: str, precision: str) -> Callable[[np.ndarray], object]:
    from camrank_d2 import Predictor
    from camrank_d2.checkpoint.initialisation import initialise
    from camrank_d2.checkpoint.loading import build
    from camrank_d2.config import load_config
    from camrank_d2.conversion import to_prediction
    from camrank_d2.data.mapper import fit_photo
    from camrank_d2.modeling.folding import fold_norms

    if not name.endswith(".yaml"):
        return Predictor(name, device=device, precision=precision)
    cfg = load_config(name, ["MODEL.DEVICE", device, "MODEL.PRECISION", precision])
    model = build(cfg).eval()
    initialise(cfg, model, None)
    fold_norms(model)
    return lambda photo: to_prediction(
        model.infer(fit_photo(photo, model.size)[None])[0],
        len(photo),
        photo.shape[1],
        model.rank_names,
        0.5,
    )


def time_one(name: str, device: str, precision: str, path: Path) -> tuple[float, float, float]:
    """Seconds for one photo, and the peak memory so far of the process and the GPU, in MB."""
    import torch

    warnings.filterwarnings("ignore", "torch.meshgrid")
    if name not in _loaded:
        _loaded[name] = stock_model(device) if name == STOCK else our_model(name, device, precision)
    photo = read_photo(path)
    start = time.perf_counter()
    with torch.inference_mode():
        _loaded[name](photo)
    if device != "cpu":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    return seconds, peak, 0.0 if device == "cpu" else torch.cuda.max_memory_allocated() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--models", nargs="+", default=["camrank_R50_FPN.yaml", "small", "base"])
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto", help="of our models")
    args = parser.parse_args()
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as `camrank` does; the stock model too
    paths = [path for _, path in find_photos([args.photos])][: args.count]
    context = multiprocessing.get_context("spawn")
    workers = {name: ProcessPoolExecutor(1, context) for name in (STOCK, *args.models)}
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in workers}
    for path in track([*paths[:1] * _WARM_UP, *paths], "Timing"):
        for name, worker in workers.items():
            runs[name].append(
                worker.submit(time_one, name, args.device, args.precision, path).result()
            )
            time.sleep(0.25)  # its idle threads spin for a moment, and would slow the next
    seconds = {name: median(run[0] for run in runs[name][_WARM_UP:]) for name in runs}
    rows = [
        [
            name,
            round(1000 * s, 1),
            round(s / seconds[STOCK], 2),
            round(1 / s, 1),
            *map(round, runs[name][-1][1:]),
        ]
        for name, s in seconds.items()
    ]
    print(
        tabulate(rows, ["model", "median ms", "ratio", "images/s", "peak MB", "GPU MB"], "github")
    )


if __name__ == "__main__":
    main()
