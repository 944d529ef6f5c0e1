"""`camrank scenes`."""

import numpy as np
import pytest
from PIL import Image

from camrank_d2.io.dataset import load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.structures import rle


@pytest.fixture
def sources(tmp_path):
    for folder in ("animals", "grounds"):
        (tmp_path / folder).mkdir()
    cutout = Image.new("RGBA", (60, 40))
    cutout.paste((255, 255, 255, 255), (10, 10, 50, 30))
    cutout.save(tmp_path / "animals" / "moth.png")
    for size in ((300, 200), (150, 260)):
        Image.new("RGB", size, (10, 10, 10)).save(tmp_path / "grounds" / f"{size[0]}.png")
    return ("scenes", tmp_path / "animals", "--grounds", tmp_path / "grounds", "--count", 12)


def test_outlines_cover_the_animals_and_no_decoy(sources, tmp_path, camrank):
    assert camrank(*sources, "--output", tmp_path / "out")[0] == 0
    samples = load_dataset(tmp_path / "out").samples
    assert len(samples) == 14 and [s.annotations for s in samples[:2]] == [(), ()]
    assert sum(len(sample.annotations) for sample in samples) > 10
    for sample in samples:
        photo, mask = read_photo(sample.image)[..., 0], sample.mask()
        assert sum(rle.area(found.segmentation) for found in sample.annotations) == mask.sum()
        assert np.percentile(photo[~mask], 90) < 16
        assert all(np.median(photo[rle.decode(a.segmentation)]) > 25 for a in sample.annotations)


def test_a_seed_gives_the_same_scenes(sources, tmp_path, camrank):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        camrank(*sources, "--output", tmp_path / name, "--seed", seed)
    a, b, c = ((tmp_path / name / "annotations.json").read_text() for name in "abc")
    assert a == b != c


def test_a_photo_is_no_cut_out(sources, tmp_path, camrank):
    Image.new("RGB", (9, 9)).save(tmp_path / "animals" / "whole.jpg")
    code, printed = camrank(*sources, "--output", tmp_path / "out")
    assert code == 1 and "whole.jpg is no cut-out" in printed and not (tmp_path / "out").exists()
