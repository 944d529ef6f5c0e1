#!/usr/bin/env python
"""Time models against stock Detectron2 Mask R-CNN R50-FPN, in turn on the same batches of photos.

Each takes decoded photos to `Instances` and maps at the photos' size, in a process of its own, so
that its peak memory is its own too. A model is a name, a model file, or a config, whose heads are
then untrained. The stock model runs at 352 x 352 with untrained heads: it finds nothing and so
skips its mask head, which makes the ratios err against our models.

With --profile, it also counts the backbone's passes, the time outside torch's operators, and the
time that a survey spends on decoding and on writing. The slowest of the three limits a survey.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from tabulate import tabulate  # type: ignore[import-untyped]

from camrank_d2.media.images import read_photo
from camrank_d2.media.photos import find_photos
from camrank_d2.utils.progress import track

STOCK = "stock Mask R-CNN"
_STOCK_SIZE = (352, 352)


def stock_model(device: str) -> Any:
    """The model zoo's mask_rcnn_R_50_FPN_1x, on an ImageNet trunk."""
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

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
    return network


@cache
def load(name: str, device: str, precision: str) -> Any:
    from camrank_d2 import Predictor
    from camrank_d2.checkpoint.initialisation import initialise
    from camrank_d2.checkpoint.loading import build
    from camrank_d2.config import load_config
    from camrank_d2.modeling.folding import fold_norms

    if name == STOCK:
        return stock_model(device)
    if not name.endswith(".yaml"):
        return Predictor(name, device=device, precision=precision).model
    cfg = load_config(name, ["MODEL.DEVICE", device, "MODEL.PRECISION", precision])
    model = build(cfg).eval()
    initialise(cfg, model, None)
    fold_norms(model)
    return model


def time_batch(name: str, device: str, precision: str, paths: list[Path]) -> list[float]:
    """Seconds, and the peak memory so far of the process and the GPU, in MB."""
    import torch

    from camrank_d2.inference import as_tensor
    from camrank_d2.modeling.inputs import resize_pixels

    model, photos = load(name, device, precision), [as_tensor(read_photo(p)) for p in paths]
    mixed = name == STOCK and precision != "float32"  # ours choose their layers' formats
    start = time.perf_counter()
    with (
        torch.inference_mode(),
        torch.autocast(
            torch.device(device).type, getattr(torch, precision) if mixed else None, mixed
        ),
    ):
        batch: list[Any] = [{"image": p, "height": p.shape[1], "width": p.shape[2]} for p in photos]
        for item in batch if name == STOCK else ():
            item["image"] = resize_pixels(item["image"].to(device), _STOCK_SIZE)
        model(batch)
    if device != "cpu":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    return [seconds, peak, 0.0 if device == "cpu" else torch.cuda.max_memory_allocated() / 1e6]


def profile(name: str, device: str, precision: str, paths: list[Path]) -> dict[str, float]:

    import torch

    from camrank_d2 import Predictor
    from camrank_d2.inference import as_tensor
    from camrank_d2.results.writer import PredictionWriter

    predictor, passes = Predictor(name, device=device, precision=precision), []
    model: Any = predictor.model
    stages = model.backbone.stages

    def counted(image: torch.Tensor) -> Any:
        passes.append(len(image))
        return stages(image)

    start = time.perf_counter()
    photos = [*map(read_photo, paths)]
    decoding = time.perf_counter() - start
    outputs, model.backbone.stages = predictor.run(photos), counted
    with (
        torch.inference_mode(),
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace,
    ):
        start = time.perf_counter()
        model([{"image": as_tensor(photo)} for photo in photos])
        whole = time.perf_counter() - start
    operators = sum(e.cpu_time_total for e in trace.events() if e.cpu_parent is None) / 1e6
    with tempfile.TemporaryDirectory() as folder:
        writer, start = PredictionWriter(Path(folder), predictor.about), time.perf_counter()
        for number, (path, photo, output) in enumerate(zip(paths, photos, outputs, strict=True)):
            writer.add(str(number), number, path, predictor.finish(output, *photo.shape[:2]), photo)
        writing = time.perf_counter() - start
    seconds = {
        "network": whole,
        "outside operators": whole - operators,
        "decoding": decoding,
        "writing": writing,
    }
    return {"passes": len(passes), "views": sum(passes)} | {
        f"{k}, ms a photo": 1000 * v / len(paths) for k, v in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("--models", nargs="+", default=["small", "base"])
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--precision", default="float32", choices=["float32", "bfloat16", "float16"]
    )
    parser.add_argument("--profile", action="store_true", help="of the first batch")
    args = parser.parse_args()
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as `camrank` does; the stock model too
    paths = [path for _, path in find_photos([args.photos])][: args.count]
    batches = [paths[start : start + args.batch] for start in range(0, len(paths), args.batch)]
    context, how = multiprocessing.get_context("spawn"), (args.device, args.precision)
    workers = {name: ProcessPoolExecutor(1, context) for name in (STOCK, *args.models)}
    # A GPU chooses its kernels anew for each shape.
    warm_up = batches[:1] if args.device == "cpu" else batches
    runs: dict[str, list[list[float]]] = {name: [] for name in workers}
    for batch in track(warm_up + batches, "Timing"):
        for name, worker in workers.items():
            runs[name].append(worker.submit(time_batch, name, *how, batch).result())
            time.sleep(0.25)  # its idle threads spin for a moment, and would slow the next
    means = {
        name: sum(run[0] for run in own[len(warm_up) :]) / len(paths) for name, own in runs.items()
    }
    rows = [
        [name, round(1000 * s, 1), round(s / means[STOCK], 2), *map(round, runs[name][-1][1:])]
        for name, s in means.items()
    ]
    print(tabulate(rows, ["model", "ms a photo", "ratio", "peak MB", "GPU MB"], "github"))
    for name in args.models if args.profile else ():
        figures = workers[name].submit(profile, name, *how, batches[0]).result()
        print("", tabulate(figures.items(), [name, ""], "github", floatfmt=".1f"), sep="\n")


if __name__ == "__main__":
    main()
