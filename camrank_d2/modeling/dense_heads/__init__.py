"""The fixation, camouflage and confidence branches."""

from . import cascade, dual_attention, tokens
from .decoder import DECODER_REGISTRY, Decoder

__all__ = ["DECODER_REGISTRY", "Decoder", "cascade", "dual_attention", "tokens"]
