"""The frozen timm backbone: its cache, and models that leave it out."""

import os
from unittest.mock import Mock

import pytest
import timm
import torch
from safetensors.torch import load_file
from support.tiny import (
    TRANSFORMER,
    assert_same_weights,
    config,
    final_weights,
    fresh_model,
    items,
    losses_of,
    reached,
    relabelled,
    train,
)
from support.tiny import transformer_settings as settings

from camrank_d2 import Predictor
from camrank_d2.checkpoint.loading import load_model
from camrank_d2.errors import CamrankError
from camrank_d2.modeling import TimmPyramid
from camrank_d2.modeling.backbones.feature_cache import FeatureCache
from camrank_d2.modeling.backbones.pretrained import load_pretrained
from camrank_d2.modeling.folding import fold_norms


def test_features_are_computed_once_and_never_stale(scenes, trunks, tmp_path):
    def entries_after(trunk, image, *more):
        model = fresh_model(config(scenes, *settings(trunk, tmp_path), *more))
        load_pretrained(model, trunk)
        cached = model.train().backbone.stages(image)
        torch.testing.assert_close(cached, model.eval().backbone.stages(image), atol=5e-3, rtol=0)
        return len(list(tmp_path.iterdir()))

    image = torch.randn(1, 3, 64, 64)
    retouched = image.clone()
    retouched[0, 0, 0, 0] += 0.02
    assert entries_after(trunks[0], image) == entries_after(trunks[0], image) == 1
    assert entries_after(trunks[0], retouched) == 2
    assert entries_after(trunks[1], image) == 3
    assert entries_after(trunks[0], image, "MODEL.TIMM.BLOCKS", [1, 2, 3, 5]) == 4


def test_lora_trains_the_last_blocks_over_cached_ones_and_merges_into_timms_own(
    scenes, trunks, tmp_path
):
    lora = (
        *settings(trunks[0], tmp_path / "cache"),
        "MODEL.TIMM.LORA_BLOCKS",
        2,
        "MODEL.TIMM.LORA_RANK",
        4,
    )
    run = train(scenes, tmp_path / "run", *lora, "SOLVER.BACKBONE_LR", 0.02)
    stored = load_file(run / "model.safetensors")
    ups = [value for key, value in stored.items() if "lora" in key and key.endswith(".up")]
    assert (
        len(ups) == 2 * 4
        and all(up.any() for up in ups)
        and not any("bottom_up" in k for k in stored)
    )
    entries = {file: file.read_bytes() for file in (tmp_path / "cache").iterdir()}
    assert len(entries) == 12  # one for each photo, whatever the updates were by then

    # The same trunk, with the updates added by hand.
    theirs, image = timm.create_model(TRANSFORMER, img_size=64), torch.randn(2, 3, 64, 64)
    loaded = load_model(run, {"MODEL.BACKBONE.PRETRAINED": trunks[0], "MODEL.DEVICE": "cpu"}).model
    theirs.load_state_dict(loaded.backbone.bottom_up.state_dict(), strict=False)
    before = theirs.forward_intermediates(image, [0, 1, 2, 3], norm=True, intermediates_only=True)
    layers = [each for each in theirs.blocks[2:4].modules() if isinstance(each, torch.nn.Linear)]
    for number, layer in enumerate(layers):
        layer.weight.data += (
            stored[f"backbone.lora.{number}.up"] @ stored[f"backbone.lora.{number}.down"]
        )
    expected = theirs.forward_intermediates(image, [0, 1, 2, 3], norm=True, intermediates_only=True)
    assert not torch.allclose(before[3], expected[3], atol=0.01)
    torch.testing.assert_close(loaded.backbone.stages(image), expected, atol=1e-4, rtol=0)
    fold_norms(loaded)
    torch.testing.assert_close(loaded.backbone.stages(image), expected, atol=1e-4, rtol=0)

    kept = ("MODEL.WEIGHTS", str(run), "DATASETS.SUPERVISES", [[str(scenes), ["mask"]]])
    later = final_weights(train(scenes, tmp_path / "later", *lora, *kept))
    assert all(torch.equal(later[key], value) for key, value in stored.items() if "lora" in key)
    with pytest.raises(CamrankError, match=r"lora.* has no place"):
        train(scenes, tmp_path / "without", *settings(trunks[0], tmp_path / "cache"), *kept)


def test_a_trunk_with_rotary_positions_gives_timms_own_features(tmp_path):
    name, image = "vit_small_patch16_dinov3", torch.randn(1, 3, 64, 64)
    theirs = timm.create_model(name, num_classes=0, img_size=64).eval()
    ours = TimmPyramid(name=name, blocks=(1, 2, 3, 12), size=64, channels=0)
    ours.load_pretrained(theirs.state_dict())
    expected = theirs.forward_intermediates(image, [11], norm=True, intermediates_only=True)[0]
    torch.testing.assert_close(ours.stages(image)[-1], expected, atol=1e-4, rtol=0)


def test_the_draft_learns_from_the_images_that_teach_masks(scenes, trunks, tmp_path):
    cfg = config(scenes, *settings(trunks[0], tmp_path))
    gaze_only, first, second = items(cfg)[:3]
    gaze_only["supervises"] = frozenset({"fixation"})

    def draft_loss(*batch):
        model = fresh_model(cfg)
        load_pretrained(model, trunks[0])
        return model, losses_of(model, batch)["loss_camouflage_draft"]

    model, loss = draft_loss(gaze_only, first)
    layers = {name.split(".")[2] for name in reached(model, loss)}
    assert layers == {"mix", "draft_head"}
    assert draft_loss(gaze_only | {"mask": second["mask"]}, first)[1] == loss
    assert draft_loss(gaze_only, first | {"mask": second["mask"]})[1] != loss


@pytest.mark.parametrize(("amx", "fused"), [(False, False), (True, True)])
def test_bfloat16_gives_the_same_tokens_with_either_attention(
    scenes, trunks, monkeypatch, amx, fused
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    image, tokens = torch.randn(1, 3, 64, 64), []
    for precision, expected in (("float32", True), ("auto", fused)):
        model = fresh_model(config(scenes, *settings(trunks[0], ""), "MODEL.PRECISION", precision))
        load_pretrained(model, trunks[0])
        assert all(block.attn.fused_attn == expected for block in model.backbone.bottom_up.blocks)
        with torch.autocast("cpu", enabled=precision == "auto"):
            tokens.append(model.backbone.stages(image)[-1].float())
    assert torch.cosine_similarity(*tokens).min() > 0.999


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "auto"])
def test_a_second_run_reads_the_cache_and_ends_the_same(
    scenes, trunks, tmp_path, monkeypatch, precision
):
    both = (*settings(trunks[0], tmp_path / "cache"), "SOLVER.MAX_ITER", 8)
    both += ("MODEL.PRECISION", precision)
    first = train(scenes, tmp_path / "first", *both)
    assert len(list((tmp_path / "cache").iterdir())) == 12  # 16 draws of 12 images
    with monkeypatch.context() as patch:
        patch.setattr(TimmPyramid, "_tokens", None)
        second = train(scenes, tmp_path / "second", *both)
    assert_same_weights(final_weights(first), final_weights(second))

    assert not any("bottom_up" in key for key in load_file(first / "model.safetensors"))
    assert trunks[0].encode() not in (first / "model.safetensors").read_bytes()
    assert Predictor(first, backbone=trunks[0]).model.backbone.fingerprint
    with pytest.raises(CamrankError, match="not the backbone that"):
        Predictor(first, backbone=trunks[1])
    with pytest.raises(CamrankError, match="--backbone"):
        Predictor(first)


def test_the_cache_tells_kept_loras_apart_by_their_bytes(scenes, trunks, tmp_path):
    """Not by a sum, which differs with the number of threads, and is the same for these two."""
    cfg = config(scenes, *settings(trunks[0], tmp_path), "MODEL.TIMM.LORA_BLOCKS", 1)
    backbone, image = fresh_model(cfg).backbone.train(), torch.randn(1, 3, 64, 64)
    backbone.lora.requires_grad_(False)
    for row in (0, 1, 0):
        backbone.lora[0].up.zero_()[row] = 1
        backbone.stages(image)
    assert len([*tmp_path.glob("*.safetensors")]) == 2


def test_the_cache_is_bounded_and_mends_itself(tmp_path):
    images, compute = torch.randn(4, 3, 8, 8), Mock(side_effect=lambda image: 2 * image)
    (tmp_path / "mine.safetensors").write_text("not an entry")

    def run(*rows):
        cache = FeatureCache(tmp_path, limit=1000)  # an entry takes 384 bytes and its header
        compute.reset_mock()
        for row in rows:
            assert torch.equal(cache.get("", images[row], compute), (2 * images[row]).half())
        assert len(list(tmp_path.iterdir())) == 3
        for path in tmp_path.iterdir():
            os.utime(path, (0, 0))
        return compute.call_count

    assert run(0, 1, 2, 0, 1, 2) == 4  # the third has no room, and evicts neither
    assert run(2, 3, 2, 3) == 2  # an earlier run's entries make way
    entry = next(path for path in tmp_path.iterdir() if path.stem != "mine")
    entry.write_bytes(entry.read_bytes()[:100])
    assert (run(2, 3), run(2, 3)) == (1, 0) and (tmp_path / "mine.safetensors").exists()


def test_a_photo_keeps_its_views_when_others_go(scenes, tmp_path):
    fewer = relabelled(scenes, tmp_path / "fewer", lambda sample: sample if sample.id > 1 else None)
    before, after = (items(config(data, "INPUT.VIEWS", 3))[-1] for data in (scenes, fewer))
    assert torch.equal(before["image"], after["image"])
