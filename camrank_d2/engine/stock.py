"""Training Detectron2's own `GeneralizedRCNN` from a config, and scoring it as ours are scored."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.engine import DefaultTrainer, default_writers, hooks
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import CommonMetricPrinter
from torch import nn

from ..data.catalog import find_dataset, register_dataset, registered_dataset
from ..data.splits import OUTPUTS, Source, label_of
from ..errors import CamrankError
from ..modeling.backbones.pretrained import find_pretrained
from ..modeling.backbones.resnet import detectron2_name
from ..modeling.postprocessing import Output
from ..structures.prediction import ModelInfo
from ..structures.ranks import rank_names
from ..utils.distributed import on_main
from ..utils.state_dicts import misfits, read_weights, summary, tensors_in


def open_stock_sources(cfg: CfgNode) -> list[Source]:
    """Register the datasets that are given as folders, and return the test sets."""
    for split in ("train", "test"):
        for name in cfg.DATASETS[split.upper()]:
            if name not in DatasetCatalog:
                register_dataset(name, find_dataset(name, split))
            if any("sample" in record for record in DatasetCatalog.get(name)[:1]):
                cfg.INPUT.MASK_FORMAT = "bitmask"  # our datasets hold RLE
    ours = (
        Path(MetadataCatalog.get(name).get("camrank_folder", name)) for name in cfg.DATASETS.TEST
    )
    return [
        Source(label_of(folder), registered_dataset(name)[0], frozenset(OUTPUTS))
        for name, folder in zip(cfg.DATASETS.TEST, ours, strict=True)
    ]


class _Checkpointer(DetectionCheckpointer):
    """The stock one unpickles anything."""

    def _load_file(self, filename: str) -> dict[str, Any]:
        content = read_weights(Path(filename))
        if "model" in content:
            return content
        tensors = {k: v for k, v in tensors_in(content).items() if not k.endswith("_momentum")}
        caffe2 = {"__author__": "Caffe2", "matching_heuristics": True}
        return {"model": tensors} | (caffe2 if filename.endswith(".pkl") else {})


class _Trainer(DefaultTrainer):
    """Version 0.6 would resume without the optimiser's state."""

    def build_writers(self) -> list[Any]:
        return [CommonMetricPrinter(self.max_iter)]  # `train_stock` adds those that open files

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_trainer": self._trainer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._trainer.load_state_dict(state["_trainer"])


def train_stock(cfg: CfgNode, resume: bool, begin: Callable[[], None]) -> None:
    """`begin` runs on the main process once the model has loaded, before any file is written."""
    cfg = cfg.clone()
    cfg.DATASETS.TEST = ()  # they are scored once, at the end
    seed_all_rng(cfg.SEED if cfg.SEED >= 0 else None)
    trainer = _Trainer(cfg)
    model = trainer.checkpointer.model
    if source := cfg.MODEL.BACKBONE.PRETRAINED:
        trunk = {detectron2_name(k): v for k, v in read_weights(find_pretrained(source)).items()}
        model.backbone.bottom_up.load_state_dict(trunk, strict=False)
    elif not cfg.MODEL.WEIGHTS and cfg.MODEL.RESNETS.NORM == "FrozenBN":
        raise CamrankError("FrozenBN cannot start from random weights; set MODEL.WEIGHTS")
    trainer.checkpointer = _Checkpointer(model, cfg.OUTPUT_DIR, trainer=trainer)
    trainer.resume_or_load(resume)
    on_main(begin)
    if trainer.start_iter < trainer.max_iter:
        if comm.is_main_process():
            files = default_writers(cfg.OUTPUT_DIR, trainer.max_iter)[1:]
            trainer.register_hooks([hooks.PeriodicWriter(files)])
        trainer.train()


class StockModel(nn.Module):
    """A trained stock model that takes whole RGB photos, as `CamRankRCNN.inference` does."""

    output_names = frozenset({"instances", "mask"})  # the mask is the instances' union

    def __init__(self, cfg: CfgNode, weights: Path) -> None:
        super().__init__()
        self.model, tensors = build_model(cfg), tensors_in(read_weights(weights))
        if faults := misfits(self.model.state_dict(), tensors):
            raise CamrankError(f"{weights} does not fit the config: {summary(faults)}")
        self.model.load_state_dict(tensors, strict=False)
        self.device, self.is_bgr = self.model.device, cfg.INPUT.FORMAT == "BGR"
        self.resize = ResizeShortestEdge(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)
        data = dict.fromkeys(("instances", "rank"), [label_of(Path(n)) for n in cfg.DATASETS.TRAIN])
        ranks, threshold = cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.MODEL.RANKING.SCORE_THRESHOLD
        self.about = ModelInfo(weights.resolve().parent.name, rank_names(ranks), data, threshold)

    def inference(
        self, batch: Sequence[dict[str, Any]], wanted: Collection[str] | None
    ) -> list[Output]:
        """One at a time, since Detectron2's padding would let others change a photo's answer."""
        outputs = []
        for item in batch:
            photo = (
                (item["image"].flip(0) if self.is_bgr else item["image"]).permute(1, 2, 0).numpy()
            )
            image = torch.tensor(self.resize.get_transform(photo).apply_image(photo)).permute(
                2, 0, 1
            )
            outputs += self.model([{"image": image, "height": len(photo), "width": photo.shape[1]}])
        return outputs
