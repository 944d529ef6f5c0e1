"""Keeping numpy's threads out of torch's way."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds


def one_blas_thread() -> AbstractContextManager[object]:
    """For numpy's small products between torch's, since each one's idle threads stall the other."""
    # Where numpy has MKL, torch shares its threads, and both gain from them.
    return _pools().select(internal_api="openblas").limit(limits=1)
