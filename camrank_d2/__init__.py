"""Find, outline and rank camouflaged objects, and show where the answer is likely wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config import add_camrank_config
    from .inference.default_predictor import detectron2_config
    from .inference.predictor import Predictor
    from .prediction import Prediction

__version__ = "0.2.0"
__all__ = ["Prediction", "Predictor", "add_camrank_config", "detectron2_config"]

# Resolved on first use, so that commands which need no torch start at once.
_HOMES = {
    "Prediction": ".prediction",
    "Predictor": ".inference.predictor",
    "add_camrank_config": ".config",
    "detectron2_config": ".inference.default_predictor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
