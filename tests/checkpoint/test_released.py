"""Our networks, loaded through `import-weights`, against the released ones' recorded logits."""

import runpy

import numpy as np
import pytest
import torch

from camrank_d2.checkpoint.loading import load_model


@pytest.fixture(scope="module")
def released(shared):
    return shared / "reference" / "released"


@pytest.fixture(scope="module")
def weights(released):
    return runpy.run_path(str(released / "make_checkpoint.py"))["state_dict"]


def imported(camrank, folder, *checkpoints):
    files = [folder / f"{index}.pth" for index in range(len(checkpoints))]
    for file, checkpoint in zip(files, checkpoints, strict=True):
        torch.save(checkpoint, file)
    code, printed = camrank("import-weights", *files, "--output", folder / "m.safetensors")
    assert code == 0, printed
    settings = {"MODEL.PRECISION": "float32", "MODEL.DEVICE": "cpu"}
    return load_model(folder / "m.safetensors", settings).model


@torch.no_grad()
def dense_logits(model, recorded):
    image = torch.from_numpy(recorded["input"])
    dense = model.dense(model.backbone.stages(image), image, model.backbone)
    return dense.fixation, dense.masks


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.detach().numpy(), theirs, atol=1e-4, rtol=0)


def millions(module):
    return round(sum(parameter.numel() for parameter in module.parameters()) / 1e6, 2)


def test_lsr(camrank, tmp_path, released, weights):
    parallel = {f"module.{key}": value for key, value in weights("lsr_joint").items()}
    model = imported(camrank, tmp_path, parallel)
    recorded = np.load(released / "lsr_joint.npz")
    fixation, (coarse, refined) = dense_logits(model, recorded)
    assert_close(fixation, recorded["fixation"])
    assert_close(coarse, recorded["coarse"])
    assert_close(refined, recorded["refined"])
    assert (model.size, model.output_names, millions(model)) == (480, {"fixation", "mask"}, 55.45)


def test_canet(camrank, tmp_path, released, weights):
    model = imported(camrank, tmp_path, weights("canet_unet"), weights("canet_cod"))
    recorded = np.load(released / "canet_cod.npz")
    _, (initial, refined) = dense_logits(model, recorded)
    assert_close(initial, recorded["initial"])
    assert_close(refined, recorded["refined"])
    recorded = np.load(released / "canet_unet.npz")
    assert_close(
        model.unet(*torch.from_numpy(recorded["input"]).split([1, 3], 1)), recorded["uncertainty"]
    )
    assert (model.size, model.output_names) == (480, {"mask", "uncertainty"})
    assert millions(model.unet) == 2.14


def test_missing_and_misshapen_keys_are_named(camrank, tmp_path, weights):
    checkpoint = weights("lsr_joint")
    del checkpoint["sal_encoder.HA.gaussian_kernel"]
    checkpoint["sal_encoder.resnet.bn1.bias"] = torch.zeros(3)
    torch.save(checkpoint, tmp_path / "lsr.pth")
    output = tmp_path / "m.safetensors"
    code, printed = camrank("import-weights", tmp_path / "lsr.pth", "--output", output)
    assert code == 1 and not output.exists()
    assert "sal_encoder.HA.gaussian_kernel is missing" in printed
    assert "sal_encoder.resnet.bn1.bias is (3,), not (64,)" in printed
