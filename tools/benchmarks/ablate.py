#!/usr/bin/env python
"""Switch one part of the method at a time: ablate.py STUDY RESULTS.jsonl [--seeds 3].

Each run trains ablations/quick_STUDY.yaml with one change, and is scored on the held-out part of
its training sets. Runs that RESULTS holds already are not repeated. A difference is paired by seed,
and its 95% interval says how far other seeds would move it.
"""

import argparse
import json
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from detectron2.modeling import BACKBONE_REGISTRY
from detectron2.solver import build_lr_scheduler
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from scipy import stats
from torch import Tensor

from camrank_d2.checkpoint.initialisation import initialise
from camrank_d2.checkpoint.loading import build
from camrank_d2.checkpoint.model_file import Header
from camrank_d2.config import load_config
from camrank_d2.data.loaders import draws
from camrank_d2.data.mapper import CamRankMapper, Draw
from camrank_d2.data.splits import training_sources
from camrank_d2.data.supervision import plan_examples, trained_on
from camrank_d2.engine.solver import fit_schedule
from camrank_d2.engine.step import Step
from camrank_d2.engine.validation import evaluate
from camrank_d2.modeling import TimmPyramid

FULL = "everything"
_NO = {name: [f"MODEL.{name}.ENABLED", False] for name in ("FIXATION", "CAMOUFLAGE", "RANKING")}
STUDIES: dict[str, dict[str, list[Any]]] = {
    "masks": {
        FULL: [],
        "no reverse attention": ["MODEL.CAMOUFLAGE.GUIDE", ""],
        "no confidence weighting": ["MODEL.UNCERTAINTY.LAMBDA", 0.0],
    },
    "ranks": {
        FULL: [],
        "no prior": ["MODEL.RANKING.PRIOR", [[0.2] * 4] * 4],
        "no mask gate": ["MODEL.RANKING.MASK_GATE", False],
        "fixation alone": _NO["CAMOUFLAGE"] + _NO["RANKING"],
        "mask alone": _NO["FIXATION"] + _NO["RANKING"],
        "ranks alone": _NO["FIXATION"] + _NO["CAMOUFLAGE"],
    },
}
METRICS = ("S", "wF", "MAE", "CC", "AP50", "r_MAE", "rank_accuracy")
_tokens: dict[int, Tensor] = {}


@BACKBONE_REGISTRY.register()
class RememberingPyramid(TimmPyramid):
    """Keeps what its frozen blocks give in memory, for every run, and for scoring too."""

    def _tokens(self, image: Tensor) -> Tensor:
        keys = [zlib.crc32(one.contiguous().numpy().data) for one in image]
        for key, one in zip(keys, image, strict=True):
            if key not in _tokens:
                with torch.inference_mode(False):
                    _tokens[key] = super()._tokens(one[None].clone())[0].half()
        return torch.stack([_tokens[key] for key in keys]).float()


@cache
def prepared(config: str) -> tuple[Any, ...]:
    """The sources, and a function from a `Draw` to its view. All runs share the views."""
    cfg = load_config(config, [])
    train, held = training_sources(cfg)
    mapper = CamRankMapper(cfg, examples=plan_examples(cfg, train))
    view = cache(mapper.__getitem__)
    return train, held, lambda draw: view(Draw(draw.example, draw.epoch % mapper.views, draw.size))


def run(config: str, settings: list[Any], seed: int) -> Iterator[dict[str, Any]]:
    cfg = load_config(config, [*settings, "SEED", seed])
    cfg.MODEL.BACKBONE.NAME, cfg.MODEL.DEVICE = "RememberingPyramid", "cpu"
    train, held, view = prepared(config)
    examples = plan_examples(cfg, train)
    fit_schedule(cfg, len(examples))
    seed_all_rng(seed)
    initialise(cfg, model := build(cfg), None)
    step = Step(cfg, model)
    schedule = build_lr_scheduler(cfg, step.optimizer)
    batches = (
        [view(draw) | {"supervises": examples[draw.example].supervises} for draw in batch]
        for batch in islice(draws(cfg, examples, 0), cfg.SOLVER.MAX_ITER)
    )
    with EventStorage():
        for iteration in range(cfg.SOLVER.MAX_ITER):
            step(iteration, batches)
            schedule.step()
    header = Header.describe(cfg, trained_on(cfg, examples), model.rank_names)
    for source in held:
        scores = evaluate(cfg, model, header.about("", model), source)[0]
        yield from ({"metric": name, "value": scores[name]} for name in METRICS if name in scores)


def table(rows: pd.DataFrame) -> str:
    values = rows.pivot(index=["variant", "metric"], columns="seed", values="value")
    cells = {}
    for (variant, metric), own in values.iterrows():
        change = (own - values.loc[FULL, metric]).dropna()
        reach = stats.t.ppf(0.975, len(change) - 1) * change.sem()
        shown = f"{own.mean():.3f}" if variant == FULL else f"{change.mean():+.3f} ± {reach:.3f}"
        cells[variant, metric] = shown
    order = {"index": rows.variant.unique(), "columns": rows.metric.unique()}
    return pd.Series(cells).unstack().reindex(**order).fillna("").to_markdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    args.results.touch()
    rows = [json.loads(line) for line in args.results.read_text("utf-8").splitlines()]
    for seed in range(args.seeds):
        for variant, settings in STUDIES[args.study].items():
            if not any((row["variant"], row["seed"]) == (variant, seed) for row in rows):
                scores = run(f"ablations/quick_{args.study}.yaml", settings, seed)
                rows += [{"variant": variant, "seed": seed, **row} for row in scores]
                args.results.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    print(table(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
