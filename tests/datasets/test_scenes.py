import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, stats

from camrank_d2.datasets.generated_scenes import write_scenes

COUNT = 80


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """(photo, instance numbers, fixations) of each scene."""
    root = tmp_path_factory.mktemp("scenes")
    write_scenes(root, COUNT, seed=1)
    return [
        (*(np.asarray(Image.open(root / kind / name)) for kind in ("Imgs", "Instance")), gaze)
        for name, gaze in pd.read_csv(root / "gaze.csv").groupby("image")
    ]


def test_the_seed_decides_everything(tmp_path):
    def made(name, seed):
        write_scenes(tmp_path / name, 3, seed, size=64)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert made("a", 5) == made("b", 5) != made("c", 6)


def test_scenes_have_none_one_or_several_large_objects_that_do_not_touch(scenes):
    counts = [int(labels.max()) for _, labels, _ in scenes]
    assert len(counts) == COUNT and set(counts) == {0, 1, 2, 3} and counts.count(0) < COUNT / 5
    for _, labels, _ in scenes:
        for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            assert 28 <= max(rows.stop - rows.start, columns.stop - columns.start) <= 76
            near = ndimage.binary_dilation(labels == number, iterations=2)
            assert set(labels[near].tolist()) == {0, number}


def test_an_observer_looks_at_one_place_at_a_time(scenes):
    for _, _, gaze in scenes:
        assert gaze[["x", "y"]].stack().between(0, 127.99).all()
        waited = gaze.groupby("observer").onset_ms.diff().dropna()
        assert (waited >= gaze.duration_ms.max()).all()


def test_the_delay_can_be_read_from_the_picture(scenes):
    found = []
    for photo, labels, gaze in scenes:
        on = labels[gaze.y.astype(int), gaze.x.astype(int)]
        for number in range(1, labels.max() + 1):
            onsets = gaze[on == number].groupby("observer").onset_ms.median()
            contrast = photo[labels == number].mean() - photo[labels == 0].mean()
            found.append((contrast, onsets.median(), len(onsets)))
    contrast, delay, observers = np.transpose(found)
    assert stats.spearmanr(contrast, delay, nan_policy="omit").statistic < -0.85
    assert (observers < 4).any()  # hard samples
    assert (observers[contrast > np.median(contrast)] == 8).all()
