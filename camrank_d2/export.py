"""One ONNX file with all of a model's outputs, checked in ONNX Runtime against torch."""

import io
import json
import tempfile
import warnings
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args

from .datasets.generated_scenes import write_scenes
from .errors import CamrankError
from .inference import as_tensor
from .media.images import read_labels, read_photo
from .modeling import CamRankRCNN
from .modeling.inputs import resize_pixels
from .modeling.postprocessing import mask_of
from .structures.prediction import MAPS, ModelInfo

_OPSET = 18  # the first whose scatter takes a minimum
_PER_INSTANCE = ("boxes", "scores", "rank_probs", "instance_masks")
_TOLERANCE = 5e-3  # about one grey level of a stored map


class _Exportable(nn.Module):
    """Tensors in and tensors out."""

    def __init__(self, model: CamRankRCNN) -> None:
        super().__init__()
        self.model = model
        self.names = [name for name in MAPS if name in model.output_names]
        if "instances" in model.output_names:
            if model.rank_head is not None and model.rank_head.timed:
                self.model = copy(model)
                self.model.rank_names = ()  # ONNX has no operators for the cues of a time
            self.names += [n for n in _PER_INSTANCE if n != "rank_probs" or self.model.rank_names]

    def forward(self, image: Tensor, min_score: Tensor) -> tuple[Tensor, ...]:
        """For `image` (S, S, 3) uint8 RGB."""
        (values,) = self.model.predict(
            image.float().permute(2, 0, 1)[None], self.model.output_names
        )
        if (found := values.get("instances")) is not None:
            rows = (found.scores >= min_score).nonzero()[:, 0]
            masks = (
                found.pred_masks[rows]
                if found.has("pred_masks")
                else mask_of(values, rows[:, None, None] + 1)
            )
            fields = (
                found.pred_boxes.tensor[rows],
                found.scores[rows],
                found.rank_probs[rows],
                masks,
            )
            values |= zip(_PER_INSTANCE, fields, strict=True)
        return tuple(values[name] for name in self.names)


def _search_sorted(graph: Any, ordered: Any, values: Any, *_: Any) -> Any:
    """ONNX lacks it, so count the smaller items."""
    last = graph.op("Constant", value_t=torch.tensor([1]))
    less = graph.op("Less", ordered, graph.op("Unsqueeze", values, last))
    return graph.op(
        "ReduceSum", graph.op("Cast", less, to_i=onnx.TensorProto.INT64), last, keepdims_i=0
    )


@parse_args("v", "i", "v", "v", "s", "b")
def _scatter_reduce(
    graph: Any, into: Any, axis: int, index: Any, values: Any, how: str, _: bool
) -> Any:
    """Torch's own translation branches on the rank, which ONNX Runtime then cannot infer."""
    return graph.op(
        "ScatterElements", into, index, values, axis_i=axis, reduction_s=how.removeprefix("a")
    )


@torch.no_grad()
def export_onnx(model: CamRankRCNN, about: ModelInfo) -> tuple[bytes, list[int]]:
    """The file's bytes, and the numbers of instances on which it was seen to agree with torch."""
    network, scenes = _Exportable(model).eval(), _scenes(model.size)
    traced = io.BytesIO()
    torch.onnx.register_custom_op_symbolic("aten::searchsorted", _search_sorted, _OPSET)
    torch.onnx.register_custom_op_symbolic("aten::scatter_reduce", _scatter_reduce, _OPSET)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of what tracing may get wrong, which is checked below
        torch.onnx.export(
            network,
            (scenes[-1], torch.tensor(0.0)),
            traced,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=["image", "min_score"],
            output_names=network.names,
            dynamic_axes={n: {0: "instances"} for n in network.names if n in _PER_INSTANCE},
        )
    graph = onnx.load_from_string(traced.getvalue())
    if "scores" in network.names:  # an input with an initialiser may be left out
        default = np.array(about.score_threshold, np.float32)
        graph.graph.initializer.append(onnx.numpy_helper.from_array(default, "min_score"))
    described = {"rank_names": about.rank_names, "trained_on": about.trained_on}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in described.items()})
    content = graph.SerializeToString()
    return content, _check(content, network, scenes)


def _scenes(size: int) -> list[Tensor]:
    """Generated scenes with no object, one and several, as (S, S, 3) uint8."""
    with tempfile.TemporaryDirectory() as folder:
        write_scenes(Path(folder), 40, seed=0)
        by_count = {
            min(int(read_labels(next(Path(folder).glob(f"Instance/{p.stem}.*"))).max()), 2): p
            for p in sorted(Path(folder, "Imgs").iterdir())
        }
        photos = [read_photo(by_count[count]) for count in range(3)]
    return [
        resize_pixels(as_tensor(photo), (size, size)).permute(1, 2, 0).contiguous()
        for photo in photos
    ]


def _check(content: bytes, network: _Exportable, scenes: list[Tensor]) -> list[int]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    counts = []
    for scene, wanted in zip(scenes, (0, 1, 3), strict=True):
        feed, cut = {"image": scene.numpy()}, 1.0
        if "scores" in network.names:
            # A model may find any number in a scene, so the threshold sets how many it keeps.
            scores = network(scene, torch.tensor(0.0))[network.names.index("scores")].tolist()
            bounds = [1.0, *scores, *[0.0] * 4]
            cut = (bounds[wanted] + bounds[wanted + 1]) / 2
            feed["min_score"] = np.array(cut, np.float32)
            counts.append(min(wanted, len(scores)))
        expected = network(scene, torch.tensor(cut))
        for name, ours, theirs in zip(
            network.names, expected, session.run(None, feed), strict=True
        ):
            tolerance = _TOLERANCE * (20 if name == "boxes" else 1)
            if ours.shape != theirs.shape or not np.allclose(theirs, ours.numpy(), 0, tolerance):
                raise CamrankError(
                    f"ONNX Runtime and torch disagree on {name}, so nothing was written; "
                    "try the versions in environment.yml"
                )
    return counts
