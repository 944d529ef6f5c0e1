"""Batches. A training batch depends only on the seed and the iteration, so resuming is exact."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, cast

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader

from ..errors import CamrankError
from .mapper import CamRankMapper, Draw, is_tall, scales
from .supervision import Example


def steps_per_epoch(cfg: CfgNode, examples: int) -> float:
    return examples * len(scales(cfg)) / cfg.SOLVER.IMS_PER_BATCH


def draws(cfg: CfgNode, examples: Sequence[Example], start: int) -> Iterator[list[Draw]]:
    """This process's part of each batch, from iteration `start` on."""
    own = slice(comm.get_rank(), None, comm.get_world_size())
    steps = (
        [Draw(*use, *scale) for use in batch[own]]
        for batch in _batches(cfg, examples)
        for scale in scales(cfg)
    )
    return islice(steps, start, None)


def _batches(cfg: CfgNode, examples: Sequence[Example]) -> Iterator[list[tuple[int, int]]]:
    """Of examples and their epochs. Views at their own shape are all wide or all tall."""
    waiting = defaultdict(list)
    for epoch in count():
        for number in np.random.default_rng([cfg.SEED, epoch]).permutation(len(examples)).tolist():
            tall = bool(cfg.INPUT.CLOSE_UP_SIZE) and is_tall(examples[number].sample)
            waiting[tall].append((number, epoch))
            if len(waiting[tall]) == cfg.SOLVER.IMS_PER_BATCH:
                yield waiting.pop(tall)


def build_train_loader(cfg: CfgNode, examples: Sequence[Example], start: int = 0) -> DataLoader:
    if cfg.SOLVER.IMS_PER_BATCH % comm.get_world_size():
        raise CamrankError(
            f"SOLVER.IMS_PER_BATCH must be a multiple of the {comm.get_world_size()} processes"
        )
    # On a CPU, workers would only take cores from the network.
    workers = 0 if cfg.MODEL.DEVICE == "cpu" else cfg.DATALOADER.NUM_WORKERS
    return DataLoader(
        cast(Any, CamRankMapper(cfg, examples=examples)),
        batch_sampler=draws(cfg, examples, start),
        num_workers=workers,
        collate_fn=list,
        worker_init_fn=_shield_worker,
        generator=torch.Generator(),  # or starting to load would draw from the global one
    )


def _shield_worker(_: int) -> None:
    """Signals to the whole job must leave workers alive while the trainer saves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)
