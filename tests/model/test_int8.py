"""The frozen trunk in 8-bit integers, against float32."""

import copy
import pickle
import platform

import pytest
import torch
from tiny import config
from torch import nn

from camrank_d2.errors import CamrankError
from camrank_d2.modeling import precision
from camrank_d2.modeling.backbones.int8 import Int8Linear, use_int8

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 needs x86")


def both(inputs=128, outputs=96, bias=True):
    torch.manual_seed(0)
    exact = nn.Sequential(nn.Linear(inputs, outputs, bias=bias)).requires_grad_(False)
    fast = copy.deepcopy(exact)
    use_int8(fast)
    return exact, fast


@pytest.mark.parametrize("bias", [True, False])
def test_each_token_keeps_its_value_beside_huge_tokens_and_channels(bias):
    exact, fast = both(bias=bias)
    tokens = torch.randn(2, 50, 128)
    tokens[0, 0] *= 1000
    tokens[:, :, 7] *= 30
    errors = (fast(tokens) - exact(tokens)).norm(dim=-1) / exact(tokens).norm(dim=-1)
    assert errors.min() > 0 and errors.max() < 0.03
    assert torch.equal(fast(tokens)[1, 3:9], fast(tokens[1, 3:9]))
    assert torch.equal(fast(torch.zeros(1, 128)), exact(torch.zeros(1, 128)))


def test_the_largest_products_do_not_overflow():
    exact, _ = both(bias=False)
    spike = torch.zeros(128)
    spike[::32] = 1  # rotated, it is level at the top of the range
    exact[0].weight[:] = spike
    fast = copy.deepcopy(exact)
    use_int8(fast)
    torch.testing.assert_close(fast(spike[None]), torch.full((1, 96), 4.0))


def test_a_used_layer_keeps_its_weights_and_can_be_pickled():
    exact, fast = both()
    tokens = torch.randn(5, 128)
    before = fast(tokens)
    assert isinstance(fast[0], Int8Linear)
    torch.testing.assert_close(fast.state_dict(), exact.state_dict(), atol=0, rtol=0)
    assert torch.equal(pickle.loads(pickle.dumps(fast))(tokens), before)


def test_auto_takes_it_only_where_nothing_faster_is_native(scenes, monkeypatch):
    def chosen(name, machine="x86_64", bfloat16=False):
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: bfloat16)
        return precision.trunk_in_int8(config(scenes, "MODEL.PRECISION", name))

    assert chosen("auto") and chosen("auto", "AMD64") and chosen("int8", bfloat16=True)
    assert not (chosen("float32") or chosen("auto", bfloat16=True) or chosen("auto", "arm64"))
    with pytest.raises(CamrankError, match="x86"):
        chosen("int8", "arm64")
