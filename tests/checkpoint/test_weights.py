"""Other people's weights: loaded strictly, and never run."""

import errno
import json
import logging
import os
import pickle
from random import Random
from unittest.mock import Mock

import pytest
import torch
import torchvision
from detectron2.config import get_cfg
from detectron2.modeling import build_model
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support.tiny import assert_same_weights, config, final_weights, fresh_model, relabelled, train

from camrank_d2.checkpoint.initialisation import initialise, starting_weights
from camrank_d2.checkpoint.loading import load_for_config, load_model
from camrank_d2.checkpoint.model_file import read_header
from camrank_d2.errors import CamrankError
from camrank_d2.modeling.backbones.pretrained import find_pretrained
from camrank_d2.utils.state_dicts import read_weights


def rewritten(trained, path, tensors=None, **metadata):
    with safe_open(trained / "model.safetensors", "pt") as file:
        metadata = file.metadata() | metadata
    changed = load_file(trained / "model.safetensors") | (tensors or {})
    save_file({key: value for key, value in changed.items() if value is not None}, path, metadata)
    return path


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_a_pickle_cannot_run_code(tmp_path, suffix):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with (tmp_path / f"weights{suffix}").open("wb") as file:
        (pickle.dump if suffix == ".pkl" else torch.save)({"model": Payload()}, file)
    with pytest.raises(CamrankError, match="could run code"):
        read_weights(tmp_path / f"weights{suffix}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("tensors", "metadata", "message"),
    [
        ({"unet.head.bias": None}, {}, "unet.head.bias is missing"),
        ({"unet.head.bias": torch.zeros(2)}, {}, r"unet.head.bias is \(2,\), not \(1,\)"),
        ({"extra": torch.zeros(2)}, {}, "extra has no place"),
        ({"unet.head.bias": torch.tensor([torch.nan])}, {}, "not finite: unet.head.bias"),
        ({}, {"camrank_format": "3"}, "newer model format"),
        ({}, {"camrank": "{"}, "damaged header"),
    ],
)
def test_a_faulty_model_is_an_error(trained, tmp_path, tensors, metadata, message):
    with pytest.raises(CamrankError, match=message):
        load_model(rewritten(trained, tmp_path / "m.safetensors", tensors, **metadata))


@pytest.mark.parametrize(
    "change", [("MODEL.DECODERS.CHANNELS", 16), ("MODEL.UNCERTAINTY.STRIDE", 2)]
)
def test_weights_must_fit_the_config(scenes, trained, change):
    with pytest.raises(CamrankError, match="does not fit the config"):
        load_for_config(config(scenes, *change), trained / "model.safetensors")


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_cut_off_file_is_called_so(scenes, trained, tmp_path, share):
    for name in ("model.safetensors", "model_final.pth"):
        whole = (trained / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(CamrankError, match="cut off"):
            load_for_config(config(scenes), tmp_path / name)


@pytest.mark.parametrize("seed", range(6))
def test_any_header_gives_a_model_or_our_error(trained, tmp_path, seed):
    random, refused = Random(seed), 0
    values = [None, -1, 0, 10**9, 0.5, "", "x", True, [], [[]], ["x"], [10**9] * 4, {"a": 1}]
    for _ in range(12):
        header = vars(read_header(trained / "model.safetensors"))
        part = header["config"] if random.random() < 0.8 else header
        part[random.choice(sorted(part))] = random.choice(values)
        try:
            load_model(rewritten(trained, tmp_path / "m.safetensors", camrank=json.dumps(header)))
        except CamrankError:
            refused += 1
    assert refused


@pytest.mark.parametrize(
    ("error", "offline", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), False, "No space left.*HF_HOME"),
        (OSError(errno.EACCES, "Permission denied"), False, "Permission denied.*HF_HOME"),
        (ValueError("not found"), True, "HF_HUB_OFFLINE is set"),
        (ConnectionError(111, "refused"), False, "refused; check the name and the connection"),
    ],
)
def test_a_failed_download_names_its_cause(monkeypatch, error, offline, cause):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
    with pytest.raises(CamrankError, match=f"{cause}.*huggingface.co/timm/x/resolve.*--backbone"):
        find_pretrained("timm/x")


def test_a_model_file_holds_its_config_and_no_path(scenes, trained):
    header = read_header(trained / "model.safetensors")
    assert header.rank_names == ["hardest", "median", "easiest"]
    assert header.trained_on == dict.fromkeys(
        ["fixation", "mask", "uncertainty", "instances", "rank"], ["scenes"]
    )
    assert "MODEL.RPN.NMS_THRESH" not in header.config  # Detectron2's own defaults are left out
    assert header.to_config(trained).MODEL.RESNETS == config(scenes).MODEL.RESNETS
    assert str(scenes.parent).encode() not in (trained / "model.safetensors").read_bytes()


def test_a_run_can_start_from_a_model(scenes, trained, tmp_path):
    data = relabelled(scenes, tmp_path / "mine", lambda sample: sample)
    still = ("SOLVER.BASE_LR", 0, "SOLVER.BACKBONE_LR", 0, "SOLVER.UNCERTAINTY_LR", 0)
    folder = train(
        data, tmp_path / "run", "MODEL.WEIGHTS", str(trained), *still, "SOLVER.MAX_ITER", 1
    )
    ours, theirs = (
        {k: v for k, v in final_weights(f).items() if v.dim() > 1} for f in (folder, trained)
    )
    assert_same_weights(ours, theirs)
    assert read_header(folder / "model.safetensors").trained_on["mask"] == ["scenes", "mine"]
    assert "Starting afresh: nothing" in (folder / "log.txt").read_text()


@torch.no_grad()
def test_torchvision_weights_give_torchvision_features(scenes, tmp_path):
    theirs = torchvision.models.resnet18()
    theirs(torch.randn(2, 3, 64, 64))
    torch.save(theirs.state_dict(), tmp_path / "resnet18.pth")
    changes = ("MODEL.BACKBONE.PRETRAINED", str(tmp_path / "resnet18.pth"))
    cfg = config(scenes, *changes, "MODEL.CAMOUFLAGE.GUIDE", "HolisticGuide", file="demo.yaml")
    model = fresh_model(cfg).cpu().eval()
    initialise(cfg, model, starting_weights(cfg))
    image = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*[*theirs.eval().children()][:-2])(image)
    stages = model.backbone.stages(image)
    torch.testing.assert_close(stages[3], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model.dense.guide.bottom_up["res5"](stages[2]), stages[3])


@torch.no_grad()
@pytest.mark.parametrize("protocol", [2, 5])
def test_detectron2_mask_rcnn_weights_give_its_features(scenes, tmp_path, caplog, protocol):
    cfg = config(scenes, "MODEL.WEIGHTS", str(tmp_path / "zoo.pkl"))
    stock = get_cfg()
    for section in ("RESNETS", "FPN", "RPN", "ANCHOR_GENERATOR", "ROI_BOX_HEAD"):
        stock.MODEL[section] = cfg.MODEL[section].clone()
    stock.MODEL.merge_from_list(
        [
            "DEVICE",
            "cpu",
            "BACKBONE.NAME",
            "build_resnet_fpn_backbone",
            "RESNETS.STRIDE_IN_1X1",
            True,
        ]
        + ["ROI_HEADS.NAME", "StandardROIHeads", "ROI_HEADS.IN_FEATURES", ["p3"]]
    )
    theirs = build_model(stock).eval()
    arrays = {key: value.numpy() for key, value in theirs.state_dict().items()}
    zoo = {"model": arrays, "__author__": "Detectron2 Model Zoo"}
    (tmp_path / "zoo.pkl").write_bytes(pickle.dumps(zoo, protocol))
    with pytest.raises(CamrankError, match="STRIDE_IN_1X1 True"):
        starting_weights(cfg)

    cfg.MODEL.RESNETS.STRIDE_IN_1X1 = True
    model = fresh_model(cfg).eval()
    with caplog.at_level(logging.INFO):
        initialise(cfg, model, starting_weights(cfg))
    assert "backbone.fpn" in caplog.text and "Starting afresh: dense." in caplog.text
    rgb = torch.rand(1, 3, 64, 64) * 255
    expected = theirs.backbone(rgb.flip(1) - theirs.pixel_mean)["p3"]
    ours = model.backbone((rgb - model.pixel_mean) / model.pixel_std)["p3"]
    torch.testing.assert_close(ours, expected, atol=1e-4 * expected.abs().max(), rtol=0)


def test_caffe2_imagenet_weights_start_the_trunk(scenes, tmp_path):
    changes = ("MODEL.WEIGHTS", str(tmp_path / "R-50.pkl"), "MODEL.RESNETS.STRIDE_IN_1X1", True)
    cfg = config(scenes, *changes, "MODEL.RESNETS.NORM", "FrozenBN")
    model, blobs = fresh_model(cfg), {"fc1000_w": torch.zeros(9, 9).numpy()}
    branches = {
        "shortcut": "branch1",
        "conv1": "branch2a",
        "conv2": "branch2b",
        "conv3": "branch2c",
    }
    for name, layer in model.backbone.bottom_up.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            *block, branch = name.split(".")
            stem = block == ["stem"]
            conv = "conv1" if stem else "_".join([*block, branches[branch]])
            norm = "res_conv1" if stem else conv
            blobs[f"{conv}_w"] = torch.full(layer.weight.shape, 0.5).numpy()
            blobs[f"{norm}_bn_s"] = blobs[f"{norm}_bn_b"] = torch.full(
                [layer.out_channels], 0.25
            ).numpy()
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps(blobs, 2))
    initialise(cfg, model, starting_weights(cfg))
    last = model.backbone.bottom_up.res5[2].conv3
    assert (last.weight == 0.5).all() and (last.norm.weight == 0.25).all()
