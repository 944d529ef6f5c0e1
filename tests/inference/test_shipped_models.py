"""The models in the package. They are also stored files of format 1, which must keep opening."""

import numpy as np
import pytest

from camrank_d2 import Predictor
from camrank_d2.config import load_config
from camrank_d2.data.edits import recolour
from camrank_d2.errors import CamrankError
from camrank_d2.io.images import read_mask, read_photo
from camrank_d2.weights.model_file import SHIPPED, Header, find_model, read_header
from camrank_d2.weights.pretrained import find_pretrained


@pytest.fixture(scope="module", params=["small", "base"])
def predictor(request):
    try:
        find_pretrained(read_header(find_model(request.param)).config["MODEL.BACKBONE.PRETRAINED"])
    except CamrankError:
        pytest.skip("the backbone cannot be downloaded")
    return Predictor(request.param)


def test_each_is_small_and_learnt_detection_from_camouflage_alone():
    files = sorted(SHIPPED.glob("*.safetensors"))
    assert [file.stem for file in files] == ["base", "small"]
    for file in files:
        taught = read_header(file).trained_on
        assert file.stat().st_size <= 15e6
        assert taught["mask"] == taught["instances"] == ["CAMO-instances train"]
        assert taught["fixation"] == ["OSIE train"]


@pytest.mark.parametrize("name", ["small", "base"])
def test_each_has_the_settings_of_its_recipe(name):
    recipe = Header.describe(load_config(f"shipped/{name}_first.yaml", []), {}, ())
    stored = read_header(find_model(name)).config
    assert stored.items() <= recipe.config.items()


def test_a_blank_photo_holds_nothing(predictor):
    result = predictor(np.full((300, 400, 3), (90, 110, 70), np.uint8))
    assert result.instances == () and result.mask.max() < 0.5
    assert result.fixation.shape == result.uncertainty.shape == (300, 400)


def test_it_outlines_a_training_animal_and_ranks_it_easier_once_recoloured(predictor, shared):
    folder = shared / "data" / "CAMO" / "train"
    photo = read_photo(folder / "Imgs" / "camourflage_00001.jpg")
    truth = read_mask(folder / "GT" / "camourflage_00001.png")
    before, after = (r.instances[0] for r in predictor([photo, recolour(photo, truth)]))
    assert (before.mask & truth).sum() / (before.mask | truth).sum() > 0.7
    assert after.expected_rank > before.expected_rank
