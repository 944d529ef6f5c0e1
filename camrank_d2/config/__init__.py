"""Config keys, and reading them from files and the command line."""

from .keys import add_camrank_config, default_config
from .yaml_files import find_config, load_config

__all__ = ["add_camrank_config", "default_config", "find_config", "load_config"]
