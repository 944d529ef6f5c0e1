"""Which number formats the network runs in."""

import torch
from detectron2.config import CfgNode


def cpu_has_bfloat16() -> bool:
    """Emulated bfloat16 is many times slower than float32, so only the real thing counts."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def compute_dtype(cfg: CfgNode) -> torch.dtype:
    if cfg.MODEL.PRECISION != "auto":
        return getattr(torch, cfg.MODEL.PRECISION)
    if torch.device(cfg.MODEL.DEVICE).type == "cpu":
        return torch.bfloat16 if cfg.SOLVER.AMP.ENABLED or cpu_has_bfloat16() else torch.float32
    if torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16 if cfg.SOLVER.AMP.ENABLED else torch.float32


def fused_attention_is_slow(cfg: CfgNode) -> bool:
    """With AVX-512's bfloat16, plain matrix products take under half the fused kernel's time."""
    on_cpu = torch.device(cfg.MODEL.DEVICE).type == "cpu"
    avx512 = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
    return on_cpu and avx512 and compute_dtype(cfg) == torch.bfloat16
