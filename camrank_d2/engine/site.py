"""What a run with a site decoder trains on."""

import logging
from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode

from ..checkpoint.model_file import Header
from ..data.supervision import Example
from ..datasets.pasted_scenes import write_site_scenes
from ..errors import CamrankError

logger = logging.getLogger(__name__)
# These stay as they are, since they have no copy to learn in.
_GENERAL = frozenset({"uncertainty", "instances"})


def plan_site(
    cfg: CfgNode, examples: Sequence[Example], earlier: Header | None, scratch: Path
) -> list[Example]:
    """Turn the site decoder on or off, and give the examples, with scenes made under `scratch`."""
    keys, masked = cfg.MODEL.CAMOUFLAGE, [one for one in examples if "mask" in one.supervises]
    has_one = bool(earlier and earlier.config.get("MODEL.CAMOUFLAGE.SITE_DECODER"))
    keys.SITE_DECODER = has_one or (keys.SITE_DECODER and bool(masked))
    if not keys.SITE_DECODER or not masked:
        return [*examples]
    if not earlier or "mask" not in earlier.trained_on:
        raise CamrankError(
            "a site decoder starts from a model that gives masks; name one as MODEL.WEIGHTS, "
            "or set MODEL.CAMOUFLAGE.SITE_DECODER False"
        )
    count = cfg.DATASETS.SITE_SCENES
    logger.info("A site decoder learns from %d photos and %d scenes on them", len(masked), count)
    others = (one._replace(supervises=one.supervises - _GENERAL - {"mask"}) for one in examples)
    planned = [one for one in others if one.supervises]
    scenes = write_site_scenes(scratch, [one.sample for one in masked], count)
    return planned + [
        Example(scene, frozenset({"mask"}), masked[scene.id].source) for scene in scenes
    ]
