"""From dataset folders to batches. Importing this package registers the built-in datasets."""

from .catalog import register_builtin_datasets, register_dataset
from .mapper import CamRankMapper

__all__ = ["CamRankMapper", "register_dataset"]

register_builtin_datasets()
