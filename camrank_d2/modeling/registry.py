"""Users' own losses, and looking up a name that the user typed."""

from typing import Any

from detectron2.utils.registry import Registry

from ..errors import CamrankError

# Each is built as `cls(cfg)`, and called with a pass's `Encoded` and its batch for named losses.
LOSS_REGISTRY = Registry("LOSS")


def look_up(registry: Registry, name: str) -> Any:
    if name not in registry:
        known = ", ".join(sorted(key for key, _ in registry))
        raise CamrankError(
            f"the config names {name!r}, which is not registered; choose from {known}"
        )
    return registry.get(name)
