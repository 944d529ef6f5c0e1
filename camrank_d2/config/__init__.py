"""Config keys, and reading them from files and the command line."""

from .keys import CONFIG_REGISTRY, add_camrank_config, default_config, is_stock
from .yaml_files import find_config, load_config

__all__ = [
    "CONFIG_REGISTRY",
    "add_camrank_config",
    "default_config",
    "find_config",
    "is_stock",
    "load_config",
]
