#!/usr/bin/env python
"""Try ROI heads in minutes: train_roi_heads.py OUTPUT.safetensors [KEY VALUE...].

It keeps `small` but for its pyramid, RPN and ROI heads, which learn from close-ups whose features
are held in memory. They see no whole photo, so the result is a trial of small animals alone.
"""

import argparse
import random
from pathlib import Path

import torch
from detectron2.utils.events import EventStorage

from camrank_d2.checkpoint.initialisation import initialise
from camrank_d2.checkpoint.loading import build, load_model
from camrank_d2.checkpoint.model_file import Header, save_model
from camrank_d2.config import load_config
from camrank_d2.data.mapper import CamRankMapper, Draw, scales
from camrank_d2.data.splits import open_sources
from camrank_d2.data.supervision import plan_examples
from camrank_d2.utils.progress import track


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("settings", nargs="*")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} already exists; choose another name")
    settings = ["MODEL.RANKING.SEARCH_TIME", True, "MODEL.DEVICE", "cpu", *args.settings]
    cfg, small = load_config("ablations/small_roi_heads.yaml", settings), load_model("small")
    random.seed(cfg.SEED)
    torch.manual_seed(cfg.SEED)
    initialise(cfg, model := build(cfg), None)
    own = model.state_dict()  # but for the score's last layer, which must heed the box head
    fits = {k: v for k, v in small.model.state_dict().items() if v.shape == own[k].shape}
    model.load_state_dict({k: v for k, v in fits.items() if "evidence" not in k}, strict=False)
    model.keep(["mask", "fixation", "uncertainty", "rank"])
    ranking, solver = model.train().ranking, cfg.SOLVER
    assert ranking is not None

    examples = [e for e in plan_examples(cfg, open_sources(cfg, "TRAIN")) if e.sample.annotations]
    mapper, views = CamRankMapper(cfg, examples=examples), []
    draws = [Draw(n, 0, *scale) for scale in scales(cfg) if scale[1] for n in range(len(examples))]
    for item in map(mapper.__getitem__, track(draws, "Close-ups")):
        if len(item["instances"]):
            with torch.no_grad():
                seen = model.encode(item["image"][None], fixation=False, mask=True)
            views.append((torch.cat(seen.stages).half(), seen.dense.masks[-1][0].sigmoid(), item))

    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, weight_decay=solver.WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, solver.BASE_LR, solver.MAX_ITER, pct_start=0.1
    )
    with EventStorage():
        for _ in track(range(solver.MAX_ITER), "Training"):
            stages, masks, items = zip(*random.sample(views, solver.IMS_PER_BATCH), strict=True)
            mask = torch.stack(masks)
            features = ranking.prepare(
                model.backbone.pyramid([*torch.stack(stages, 1).float()]), mask
            )
            optimizer.zero_grad()
            torch.stack(
                [*ranking.detection_losses(mask, features, mask, items).values()]
            ).sum().backward()
            optimizer.step()
            schedule.step()
    header = small.header
    save_model(
        args.output,
        model,
        Header.describe(cfg, header.trained_on, header.rank_names, header.fingerprint),
    )


if __name__ == "__main__":
    main()
