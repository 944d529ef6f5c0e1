"""A ResNet model that holds only what training changed."""

from dataclasses import replace

import pytest
import torch
import torchvision
from safetensors.torch import save_file
from support.tiny import config

from camrank_d2.checkpoint.initialisation import initialise, starting_weights
from camrank_d2.checkpoint.loading import build, load_model
from camrank_d2.checkpoint.model_file import Header, save_model
from camrank_d2.errors import CamrankError

TRUNK = "MODEL.BACKBONE.PRETRAINED"
RESNET_18 = ["MODEL.RESNETS.DEPTH", 18, "MODEL.RESNETS.RES2_OUT_CHANNELS", 64]
RESNET_18 += ["MODEL.RESNETS.STEM_OUT_CHANNELS", 64]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A folder with two pretrained trunks and a model whose last stage has left the first."""
    folder = tmp_path_factory.mktemp("differences")
    torch.manual_seed(0)
    for name in ("trunk", "other"):
        save_file(torchvision.models.resnet18().state_dict(), folder / f"{name}.safetensors")
    cfg = config("unused", *RESNET_18, TRUNK, trunk := str(folder / "trunk.safetensors"))
    initialise(cfg, model := build(cfg), None)
    for weight in model.backbone.bottom_up.res5.parameters():
        weight.data += 1e-3 * torch.randn_like(weight)
    header = Header.describe(cfg, {"mask": ["scenes"]}, [])
    header = replace(header, config=header.config | {TRUNK: trunk})
    save_model(folder / "model.safetensors", model, header, compact=True)
    return folder, cfg, model.backbone.bottom_up.state_dict()


def test_it_takes_a_byte_for_each_changed_weight_and_comes_back(stored):
    folder, cfg, trunk = stored
    assert 8.4e6 < (folder / "model.safetensors").stat().st_size < 9.2e6  # res5 has 8.4 million
    tuned = config(
        "unused", *RESNET_18, TRUNK, cfg.MODEL.BACKBONE.PRETRAINED, "MODEL.WEIGHTS", str(folder)
    )
    initialise(tuned, started := build(tuned), starting_weights(tuned))
    for model in (load_model(folder).model, started):
        found = model.backbone.bottom_up.state_dict()
        torch.testing.assert_close(found, trunk, rtol=0, atol=3e-5)


def test_another_trunk_is_refused(stored):
    with pytest.raises(CamrankError, match="other.safetensors is not the backbone that"):
        load_model(stored[0], {TRUNK: str(stored[0] / "other.safetensors")})
