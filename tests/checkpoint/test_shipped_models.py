"""The models in the package."""

import numpy as np
import pytest

from camrank_d2 import Predictor
from camrank_d2.checkpoint.model_file import SHIPPED, Header, find_model, read_header
from camrank_d2.config import load_config
from camrank_d2.datasets.cutouts import place, read_cutout
from camrank_d2.errors import CamrankError
from camrank_d2.media.images import read_mask, read_photo
from camrank_d2.modeling.backbones.pretrained import find_pretrained


def shipped(name):
    try:
        find_pretrained(read_header(find_model(name)).config["MODEL.BACKBONE.PRETRAINED"])
    except CamrankError:
        pytest.skip("the backbone cannot be downloaded")
    return Predictor(name)


@pytest.fixture(scope="module", params=["small", "base"])
def predictor(request):
    return shipped(request.param)


def test_each_is_small_and_names_what_trained_it():
    files = sorted(SHIPPED.glob("*.safetensors"))
    assert [file.stem for file in files] == ["base", "r50", "small"]
    for file in files:
        trained = read_header(file).trained_on
        assert file.stat().st_size <= (40e6 if file.stem == "r50" else 25e6)
        outlined = {*trained["mask"]} & {*trained["instances"]}
        assert "CAMO-instances" in outlined and ("pasted-scenes" in outlined or file.stem == "r50")
        assert not any("test" in name or "val" in name for own in trained.values() for name in own)
        assert trained["rank"] == trained["search_time"] == ["Butterflies"]
        assert trained["fixation"] == ["OSIE train"]


@pytest.mark.parametrize(("name", "threshold"), [("small", 0.65), ("base", 0.65), ("r50", 0.5)])
def test_each_has_the_settings_of_its_recipe(name, threshold):
    recipe = Header.describe(load_config(f"shipped/{name}.yaml", []), {}, ())
    stored = Header.describe(read_header(find_model(name)).to_config(find_model(name)), {}, ())
    stored.config.pop("MODEL.REHEARSAL.ANIMALS", None)  # training sets it
    recipe.config.pop("MODEL.REHEARSAL.ANIMALS", None)
    packed = {"MODEL.RANKING.SEARCH_TIME": True, "MODEL.RANKING.SCORE_THRESHOLD": threshold}
    assert stored.config == recipe.config | packed


def test_a_blank_photo_holds_nothing(predictor):
    result = predictor(np.full((300, 400, 3), (90, 110, 70), np.uint8))
    assert result.instances == () and result.mask.max() < 0.5
    assert result.fixation.shape == result.uncertainty.shape == (300, 400)


def test_it_outlines_a_training_animal_and_times_it_quicker_once_recoloured(predictor, shared):
    folder = shared / "data" / "CAMO" / "train"
    photo = read_photo(folder / "Imgs" / "camourflage_00001.jpg")
    truth = read_mask(folder / "GT" / "camourflage_00001.png")
    found = predictor(photo).rank_map > 0
    assert (found & truth).sum() / (found | truth).sum() > 0.7
    purple = np.where(truth[..., None], photo * (1, 0.3, 1), photo).astype(np.uint8)
    before, after = (predictor.rate(each, truth)[0] for each in (photo, purple))
    assert after.search_time_s < before.search_time_s


def test_it_finds_a_small_butterfly_and_nothing_on_its_bare_ground(predictor, shared):
    folder = shared / "data" / "Butterflies"
    ground = read_photo(next(folder.glob("grounds/grass2.*")))  # not one that they trained on
    scene, truth = place(ground, read_cutout(min(folder.glob("targets/*"))), (300, 400), 70, 30)
    bare, (found,) = (result.instances for result in predictor([ground, scene]))
    assert bare == () and (found.mask & truth).sum() / (found.mask | truth).sum() > 0.7


def test_r50_gives_every_output_from_one_resnet(shared):
    folder, predictor = shared / "data" / "CAMO" / "train", shipped("r50")
    result = predictor(folder / "Imgs" / "camourflage_00001.jpg")
    truth, found = read_mask(folder / "GT" / "camourflage_00001.png"), result.rank_map > 0
    assert (found & truth).sum() / (found | truth).sum() > 0.5
    assert result.fixation.shape == result.uncertainty.shape == truth.shape
    assert result.instances[0].search_time_s > 0
    assert type(predictor.model.backbone).__name__ == "StagedResNet"


def test_r50_refuses_tiles_and_names_a_model_that_has_them():
    with pytest.raises(CamrankError, match="cannot search tile by tile; use small"):
        Predictor("r50", thorough=True)
