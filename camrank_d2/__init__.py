"""Find, outline and rank camouflaged objects, and show where the answer is likely wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api import Predictor
    from .checkpoint.default_predictor import detectron2_config
    from .config import add_camrank_config
    from .structures.prediction import Prediction

__all__ = ["Prediction", "Predictor", "add_camrank_config", "detectron2_config"]

# Resolved on first use, so that commands which need no torch start at once.
_HOMES = {
    "Prediction": ".structures.prediction",
    "Predictor": ".api",
    "add_camrank_config": ".config",
    "detectron2_config": ".checkpoint.default_predictor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
