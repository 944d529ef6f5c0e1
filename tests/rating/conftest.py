import pytest
from support.timed import STORED, write_timed
from support.tiny import train

from camrank_d2 import Predictor


@pytest.fixture(scope="session")
def timed_scenes(tmp_path_factory):
    return write_timed(tmp_path_factory.mktemp("timed") / "discs")


@pytest.fixture(scope="session")
def timed_model(timed_scenes, tmp_path_factory):
    """The run of a stored model that was then trained times, and nothing else."""
    only = f"[['{timed_scenes}', ['search_time']]]"
    folder = tmp_path_factory.mktemp("timed") / "run"
    return train(timed_scenes, folder, "MODEL.WEIGHTS", str(STORED), "DATASETS.SUPERVISES", only)


@pytest.fixture(scope="session")
def rater(timed_model):
    return Predictor(timed_model)
