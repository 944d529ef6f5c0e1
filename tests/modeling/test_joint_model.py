"""Which loss trains which part."""

import math

import pytest
import torch
from detectron2.layers import FrozenBatchNorm2d
from support.tiny import (
    config,
    fresh_model,
    items,
    losses_of,
    predict_background,
    reached,
    with_objects,
)
from torch import nn

from camrank_d2.modeling import DECODER_REGISTRY, Decoder
from camrank_d2.modeling.dense_heads.blocks import ChannelAttention, PositionAttention
from camrank_d2.modeling.dense_heads.criterion import DenseCriterion
from camrank_d2.modeling.dense_heads.network import DenseLogits
from camrank_d2.modeling.dense_heads.uncertainty import UncertaintyUNet
from camrank_d2.modeling.folding import fold_norms

PARTS = ("fixation_decoder", "mask_decoder", "unet", "proposal_generator", "box_head", "rank_head")


def parts(names):
    return {part for part in PARTS if any(part in name for name in names)}


@pytest.fixture
def joint(scenes):
    cfg = config(scenes)
    return fresh_model(cfg), with_objects(items(cfg))[:3]


@pytest.mark.parametrize("supervision", ["dynamic", "adversarial"])
def test_no_gradient_crosses_between_unet_and_mask_network(scenes, supervision):
    cfg = config(scenes, "MODEL.UNCERTAINTY.SUPERVISION", supervision)
    model = fresh_model(cfg)
    losses = losses_of(model, items(cfg)[:2])
    from_unet = reached(model, losses.pop("loss_uncertainty"))
    assert from_unet and all(name.startswith("unet.") for name in from_unet)
    assert "mask_decoder" in parts(reached(model, losses["loss_camouflage"]))
    assert "unet" not in parts(reached(model, sum(losses.values())))


def test_the_unet_learns_the_error_of_the_sharpened_mask():
    dense = DenseLogits(None, [torch.full((1, 1, 4, 4), math.log(3))])  # p = 3/4; doubled, 9/10
    batch = [{"supervises": {"uncertainty"}, "mask": torch.full((4, 4), 255)}]
    unet = UncertaintyUNet(widths=(2, 2))
    unet.forward = lambda probability, _: torch.full_like(probability, 0.2).logit()
    criterion, plain = DenseCriterion(sharpness=2), torch.autocast("cpu", enabled=False)
    loss = criterion.masks(dense, torch.zeros(1, 3, 4, 4), batch, unet, plain)["loss_uncertainty"]
    assert loss == pytest.approx(-0.1 * math.log(0.2) - 0.9 * math.log(0.8))


def test_confidence_weighs_the_mask_loss(scenes):
    def loss(*settings):
        cfg = config(scenes, *settings)
        return losses_of(fresh_model(cfg), items(cfg)[:2])["loss_camouflage"].item()

    without = loss("MODEL.UNCERTAINTY.LAMBDA", 0)
    assert loss("MODEL.UNCERTAINTY.LAMBDA", 10) != pytest.approx(without)
    assert loss("MODEL.UNCERTAINTY.DYNAMIC_LAMBDA", True) == without  # in the first epoch


@pytest.mark.parametrize(
    ("supervises", "expected"),
    [
        ({"fixation"}, {"fixation_decoder"}),
        ({"mask"}, {"mask_decoder"}),
        ({"uncertainty"}, {"unet"}),
        ({"rank"}, {"rank_head"}),
        ({"fixation", "rank"}, {"fixation_decoder", "rank_head"}),
    ],
)
def test_a_missing_label_trains_nothing(joint, supervises, expected):
    model, batch = joint
    losses = losses_of(model, [item | {"supervises": frozenset(supervises)} for item in batch])
    assert parts(reached(model, sum(losses.values()))) == expected


def test_an_unlabelled_image_adds_nothing_to_a_mixed_batch(joint):
    model, batch = joint
    batch[0] = batch[0] | {"supervises": frozenset({"mask"})}
    before = losses_of(model, batch)["loss_fixation"]
    batch[0]["fixation"] = 255 - batch[0]["fixation"]
    assert losses_of(model, batch)["loss_fixation"] == before


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_image_without_a_mask_leaves_no_trace_in_the_mask_decoder(scenes, precision):
    cfg = config(scenes, "MODEL.PRECISION", precision)
    first, second, third = with_objects(items(cfg))[:3]

    def trained_beside(other):
        model = fresh_model(cfg)
        for part in (model.backbone, model.dense.fixation_decoder):
            FrozenBatchNorm2d.convert_frozen_batchnorm(part)
        losses = losses_of(model, [other | {"supervises": frozenset({"fixation", "rank"})}, first])
        assert "dense.mask_decoder.head.weight" in reached(model, losses["loss_camouflage"])
        return losses["loss_camouflage"], model.dense.mask_decoder.state_dict()

    torch.testing.assert_close(trained_beside(second), trained_beside(third))


def test_unranked_instances_train_the_detector_and_no_rank(scenes):
    cfg = config(scenes, "DATASETS.SUPERVISES", [[str(scenes), ["instances"]]])
    model = fresh_model(cfg)
    losses = losses_of(model, with_objects(items(cfg))[:2])
    assert parts(reached(model, sum(losses.values()))) == {"proposal_generator", "box_head"}


def test_reverse_attention_joins_the_two_decoders(scenes):
    cfg = config(
        scenes, "MODEL.CAMOUFLAGE.GUIDE", "RerunGuide", "MODEL.CAMOUFLAGE.DETACH_GUIDE", False
    )
    model = fresh_model(cfg)
    assert "fixation_decoder" in parts(
        reached(model, losses_of(model, items(cfg)[:2])["loss_camouflage"])
    )
    # Where F is 1, the mask decoder's first stage is 0.
    nn.init.constant_(model.dense.fixation_decoder.head.bias, 50)
    seen = []
    model.dense.mask_decoder.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    model.eval().predict(torch.rand(1, 3, 64, 64) * 255, model.output_names)
    assert seen[0].abs().max() < 1e-6


def test_a_batch_with_no_object_trains(scenes):
    cfg = config(scenes)
    model = fresh_model(cfg)
    empty = [item for item in items(cfg) if not len(item["instances"])][:1] * 2
    losses = losses_of(model, empty)
    assert all(loss.isfinite() for loss in losses.values()) and losses["loss_mask"] == 0
    assert parts(reached(model, sum(losses.values()))) >= {
        "mask_decoder",
        "proposal_generator",
        "box_head",
    }


def test_easier_copies_train_only_the_order_of_ranks(scenes):
    cfg = config(scenes, "INPUT.PAIR_PROB", 1.0)
    model, batch = fresh_model(cfg), [item for item in items(cfg) if "easier_copy" in item][:2]
    assert parts(reached(model, losses_of(model, batch)["loss_rank_pairs"])) == {"rank_head"}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_keeps_losses_in_float32(scenes, device, precision):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    if (device, precision) == ("cpu", "float16"):
        pytest.skip("processors use bfloat16")
    cfg = config(scenes, "MODEL.DEVICE", device, "MODEL.PRECISION", precision)
    model, seen = fresh_model(cfg), []
    model.dense.mask_decoder.head.register_forward_hook(lambda *call: seen.append(call[2].dtype))
    losses = losses_of(model, with_objects(items(cfg))[:2])
    sum(losses.values()).backward()
    assert seen == [getattr(torch, precision)]
    assert all(loss.dtype == torch.float32 and loss.isfinite() for loss in losses.values())


def test_sharpness_squares_the_masks_odds_and_changes_nothing_else(scenes):
    pixels = items(config(scenes))[0]["image"][None]
    models = (fresh_model(config(scenes, "MODEL.CAMOUFLAGE.SHARPNESS", s)) for s in (1.0, 2.0))
    with torch.no_grad():
        (plain,), (sharp,) = (model.eval().predict(pixels, model.output_names) for model in models)
    p = plain["mask"]
    assert torch.allclose(sharp["mask"], p**2 / (p**2 + (1 - p) ** 2), atol=1e-6)
    assert not torch.allclose(sharp["mask"], p, atol=1e-3)
    assert torch.equal(sharp["uncertainty"], plain["uncertainty"])
    assert torch.equal(sharp["instance_map"][0], plain["instance_map"][0])


def test_outputs_that_nobody_asked_for_cost_nothing(joint):
    model, ran = joint[0].eval(), set()
    for name, module in model.named_modules():
        module.register_forward_hook(lambda *_, name=name: ran.add(name))
    (raw,) = model.predict(torch.zeros(1, 3, 64, 64), ["fixation"])
    assert parts(ran) == {"fixation_decoder"} and not any("fpn" in name for name in ran)
    assert list(raw) == ["fixation"]


@torch.no_grad()
def test_folding_and_batching_change_nothing(joint):
    model, batch = joint
    losses_of(model, batch)  # moves the running statistics off their start
    predict_background(model, -1)
    model.dense.mask_decoder.head.bias.fill_(3)  # instances are parts of the mask
    pixels = torch.stack([item["image"] for item in batch])
    together = model.eval().predict(pixels, model.output_names)
    fold_norms(model)
    for image, expected in zip(pixels, together, strict=True):
        (alone,) = model.predict(image[None], model.output_names)
        for kind in ("mask", "fixation", "uncertainty"):
            torch.testing.assert_close(alone[kind], expected[kind], atol=1e-5, rtol=0)
        torch.testing.assert_close(alone["instances"].scores[0], expected["instances"].scores[0])


def test_attention_follows_its_definition():
    torch.manual_seed(0)
    x, position, channel = torch.randn(1, 16, 3, 4), PositionAttention(16), ChannelAttention()
    nn.init.ones_(position.gamma)
    nn.init.ones_(channel.gamma)
    query, key, value = (f(x).flatten(2)[0] for f in (position.query, position.key, position.value))
    torch.testing.assert_close(position(x).flatten(2)[0], value @ (query.T @ key).softmax(1).T)
    flat = x.flatten(2)[0]
    gram = flat @ flat.T
    weights = (gram.max(1, keepdim=True).values - gram).softmax(1)
    torch.testing.assert_close(channel(x).flatten(2)[0], weights @ flat)


def test_users_can_register_a_decoder(scenes):
    @DECODER_REGISTRY.register()
    class LastStage(Decoder):
        def __init__(self, cfg, stage_channels):
            super().__init__()
            self.head = nn.Conv2d(stage_channels[-1], 1, 1)

        def forward(self, stages, image):
            return self.head(stages[-1])

    cfg = config(scenes, "MODEL.CAMOUFLAGE.DECODER", "LastStage")
    model = fresh_model(cfg)
    loss = losses_of(model, items(cfg)[:2])["loss_camouflage"]
    assert "dense.mask_decoder.head.weight" in reached(model, loss)
