"""The optimiser and the length of a run."""

import math

import torch
from detectron2.config import CfgNode
from torch import nn

from ..data.loaders import steps_per_epoch


def fit_schedule(cfg: CfgNode, lessons: int) -> None:
    """Turn epochs into iterations, and drop milestones that a short run never reaches."""
    solver, steps = cfg.SOLVER, steps_per_epoch(cfg, lessons)
    if solver.EPOCHS:
        solver.MAX_ITER = math.ceil(solver.EPOCHS * steps)
    milestones = {round(epoch * steps) for epoch in solver.DECAY_EPOCHS} or set(solver.STEPS)
    solver.STEPS = tuple(sorted(step for step in milestones if 0 < step < solver.MAX_ITER))
    solver.WARMUP_ITERS = min(solver.WARMUP_ITERS, solver.MAX_ITER // 2)


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """Adam, with a rate each for the heads, the backbone and the UNet."""
    solver = cfg.SOLVER
    rates = {"heads": solver.BASE_LR, "backbone": solver.BACKBONE_LR, "unet": solver.UNCERTAINTY_LR}
    groups: dict[tuple[str, bool], list[nn.Parameter]] = {
        (part, decays): [] for part in rates for decays in (True, False)
    }
    for name, parameter in model.named_parameters():
        part = (
            "unet" if name.startswith("unet.") else "backbone" if ".bottom_up." in name else "heads"
        )
        if parameter.requires_grad:
            groups[part, parameter.dim() > 1].append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": own,
                "name": part,
                "lr": rates[part],
                "weight_decay": solver.WEIGHT_DECAY * decays,
            }
            for (part, decays), own in groups.items()
            if own
        ],
        fused=True,
    )


def clip_gradients(cfg: CfgNode, optimizer: torch.optim.Optimizer) -> None:
    """Each group apart, so that the UNet's gradient never scales the mask network's."""
    keys = cfg.SOLVER.CLIP_GRADIENTS
    for group in optimizer.param_groups:
        if reached := [parameter for parameter in group["params"] if parameter.grad is not None]:
            if keys.CLIP_TYPE == "value":
                nn.utils.clip_grad_value_(reached, keys.CLIP_VALUE)
            else:
                nn.utils.clip_grad_norm_(reached, keys.CLIP_VALUE, keys.NORM_TYPE)
