"""Importing torch for a command that only predicts. For one photo, that is most of the wait."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

_COMPILER_UTILS = "torch._dynamo.utils"
_CHECKED_TORCH = "2.10."  # the shortcut leans on what torchvision imports from it, which may change


@contextmanager
def quick_imports() -> Iterator[None]:
    """Modules live until the end, so the collector need not search them, now or at the exit."""
    if "torch" in sys.modules:  # this process is another program's
        yield
        return
    gc.disable()
    try:
        _import_without_compiler()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_without_compiler() -> None:
    """torchvision and timm import torch.compile, which takes a second and is never used here."""
    import torch

    if not torch.__version__.startswith(_CHECKED_TORCH) or _COMPILER_UTILS in sys.modules:
        return

    def is_compile_supported(device: str) -> bool:
        return import_module(_COMPILER_UTILS).is_compile_supported(device)

    stand_in: Any = SimpleNamespace(is_compile_supported=is_compile_supported)
    compiler: Any = torch.compiler
    disable, compiler.disable = (
        compiler.disable,
        lambda function=None, **_: function or (lambda f: f),
    )
    sys.modules[_COMPILER_UTILS] = stand_in
    try:
        import_module("timm")
    finally:
        del sys.modules[_COMPILER_UTILS]
        compiler.disable = disable
