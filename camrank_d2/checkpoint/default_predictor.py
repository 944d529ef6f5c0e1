"""Trained models for Detectron2's own `DefaultPredictor` and `Visualizer`."""

from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.modeling import META_ARCH_REGISTRY

from ..config.merging import flatten
from ..modeling import CamRankRCNN
from ..modeling.folding import fold_norms
from ..modeling.postprocessing import Output
from .loading import load_model
from .model_file import find_model, read_header


@META_ARCH_REGISTRY.register()
def StoredCamRank(cfg: CfgNode) -> CamRankRCNN:
    """Loads its own weights, strictly, since Detectron2's checkpointer cannot read safetensors."""
    settings = {
        key: value for key, value in flatten(cfg) if key.startswith(("MODEL.", "INPUT.", "TEST."))
    }
    del settings["MODEL.META_ARCHITECTURE"]
    # Weaker candidates still count for the doubt, so they are dropped only at the end.
    threshold = settings.pop("MODEL.ROI_HEADS.SCORE_THRESH_TEST")
    model = load_model(settings.pop("MODEL.STORED"), settings).model
    fold_norms(model)

    def drop_weak(_: object, __: object, outputs: list[Output]) -> None:
        for output in filter(lambda output: "instances" in output, outputs):
            output["instances"] = output["instances"][output["instances"].scores >= threshold]

    model.register_forward_hook(drop_weak)
    return model


def detectron2_config(model: str | Path = "small") -> CfgNode:
    """A config for `DefaultPredictor`, whose `metadata` then names the ranks for `Visualizer`."""
    path = find_model(model)
    header = read_header(path)
    cfg = header.to_config(path)
    cfg.MODEL.META_ARCHITECTURE = StoredCamRank.__name__
    cfg.MODEL.STORED = str(path.resolve())
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = cfg.MODEL.RANKING.SCORE_THRESHOLD
    classes = list(header.rank_names) or ["object"]
    cfg.DATASETS.TEST = (f"camrank: {', '.join(classes)}",)
    MetadataCatalog.get(cfg.DATASETS.TEST[0]).set(thing_classes=classes)
    return cfg
