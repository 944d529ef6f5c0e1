"""Batches. A training batch depends only on the seed and the iteration, so resuming is exact."""

import os
import signal
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, cast

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader

from ..errors import CamrankError
from .mapper import CamRankMapper, Draw, scales
from .supervision import Example


def steps_per_epoch(cfg: CfgNode, examples: int) -> float:
    return examples * len(scales(cfg)) / cfg.SOLVER.IMS_PER_BATCH


def draws(cfg: CfgNode, examples: int, start: int) -> Iterator[list[Draw]]:
    """This process's part of each batch, from iteration `start` on."""

    @lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([cfg.SEED, epoch]).permutation(examples)

    sizes, total = scales(cfg), cfg.SOLVER.IMS_PER_BATCH
    for iteration in count(start):
        batch, scale = divmod(iteration, len(sizes))
        own = range(batch * total + comm.get_rank(), (batch + 1) * total, comm.get_world_size())
        places = (divmod(position, examples) for position in own)
        yield [Draw(int(order(epoch)[place]), epoch, *sizes[scale]) for epoch, place in places]


def build_train_loader(cfg: CfgNode, examples: Sequence[Example], start: int = 0) -> DataLoader:
    if cfg.SOLVER.IMS_PER_BATCH % comm.get_world_size():
        raise CamrankError(
            f"SOLVER.IMS_PER_BATCH must be a multiple of the {comm.get_world_size()} processes"
        )
    # On a CPU, workers would only take cores from the network.
    workers = 0 if cfg.MODEL.DEVICE == "cpu" else cfg.DATALOADER.NUM_WORKERS
    return DataLoader(
        cast(Any, CamRankMapper(cfg, examples=examples)),
        batch_sampler=draws(cfg, len(examples), start),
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
