import pytest
from support.field import MODEL, RedFinder


@pytest.fixture
def predict(camrank, monkeypatch, tmp_path):
    """`camrank predict cards --output out`, in `tmp_path` and with the stand-in network."""
    monkeypatch.setattr("camrank_d2.survey.run.BatchPredictor", RedFinder)
    monkeypatch.chdir(tmp_path)

    def run(*options, given=("cards",), output="out", model=MODEL):
        RedFinder.looks = 0
        return camrank("predict", *given, "--output", output, "--model", model, *options)

    return run
