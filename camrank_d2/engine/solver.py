"""The optimiser and the length of a run."""

import math
from itertools import groupby
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import nn

from ..data.loaders import steps_per_epoch


def fit_schedule(cfg: CfgNode, examples: int) -> None:
    """Turn epochs into iterations, and drop milestones that a short run never reaches."""
    solver, steps = cfg.SOLVER, steps_per_epoch(cfg, examples)
    if solver.EPOCHS:
        solver.MAX_ITER = math.ceil(solver.EPOCHS * steps)
    milestones = {round(epoch * steps) for epoch in solver.DECAY_EPOCHS} or set(solver.STEPS)
    solver.STEPS = tuple(sorted(step for step in milestones if 0 < step < solver.MAX_ITER))
    solver.WARMUP_ITERS = min(solver.WARMUP_ITERS, solver.MAX_ITER // 2)


def build_optimizer(cfg: CfgNode, model: Any) -> torch.optim.Optimizer:
    """Adam, with a rate each for the heads, the backbone, the UNet and fine-tuning's layers."""
    solver = cfg.SOLVER
    rates = {"heads": solver.BASE_LR, "backbone": solver.BACKBONE_LR, "unet": solver.UNCERTAINTY_LR}
    rates["site"] = solver.SITE_LR
    rehearsed = getattr(model, "rehearsed", [])
    norms = nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm
    bias_decay = (
        solver.WEIGHT_DECAY if solver.WEIGHT_DECAY_BIAS is None else solver.WEIGHT_DECAY_BIAS
    )

    def settings(name: str, parameter: nn.Parameter) -> tuple[str, bool, float, float]:
        part = "backbone" if ".bottom_up." in name or ".lora." in name else "heads"
        part = "unet" if name.startswith("unet.") else part
        part = "site" if any(parameter is each for each in rehearsed) else part
        layer, _, kind = name.rpartition(".")
        decay = solver.WEIGHT_DECAY if parameter.dim() > 1 else bias_decay
        decay = solver.WEIGHT_DECAY_NORM if isinstance(model.get_submodule(layer), norms) else decay
        rate = rates[part] * (solver.BIAS_LR_FACTOR if kind == "bias" else 1)
        return part, parameter.dim() == 1, rate, float(decay)

    # In an order that no setting changes, since a checkpoint knows parameters by their place.
    listed = [
        (settings(*named), named[1]) for named in model.named_parameters() if named[1].requires_grad
    ]
    listed.sort(key=lambda item: ([*rates].index(item[0][0]), item[0][1]))
    groups = [
        {
            "params": [parameter for _, parameter in own],
            "name": part,
            "lr": rate,
            "weight_decay": decay,
        }
        for (part, _, rate, decay), own in groupby(listed, lambda item: item[0])
    ]
    return torch.optim.AdamW(groups, fused=True)


def clip_gradients(cfg: CfgNode, optimizer: torch.optim.Optimizer) -> None:
    """Each group apart, so that the UNet's gradient never scales the mask network's."""
    keys = cfg.SOLVER.CLIP_GRADIENTS
    for group in optimizer.param_groups:
        if reached := [parameter for parameter in group["params"] if parameter.grad is not None]:
            if keys.CLIP_TYPE == "value":
                nn.utils.clip_grad_value_(reached, keys.CLIP_VALUE)
            else:
                nn.utils.clip_grad_norm_(reached, keys.CLIP_VALUE, keys.NORM_TYPE)
