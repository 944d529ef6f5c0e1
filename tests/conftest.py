from pathlib import Path

import pytest

from camrank_d2.cli.main import main

pytest_plugins = ["support.results"]
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real data and reference figures, kept beside the checkout and never in it."""
    if not SHARED.is_dir():
        pytest.skip("no ../shared folder")
    return SHARED


@pytest.fixture
def camrank(capsys):
    """Run a command in this process; returns its exit code and everything it printed."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        printed = capsys.readouterr()
        return stop.value.code or 0, printed.out + printed.err

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A dataset of twelve generated scenes with every label. Tests must not change it."""
    from camrank_d2.datasets.generated_scenes import write_scenes
    from camrank_d2.studies.gaze import label_dataset

    root = tmp_path_factory.mktemp("scenes")
    write_scenes(root / "raw", 12, seed=0, size=96)
    label_dataset(root / "raw", [root / "raw" / "gaze.csv"], root / "scenes")
    return root / "scenes"


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The folder of a short, evaluated run of the tiny model. Tests must not change it."""
    from support.tiny import train

    return train(scenes, tmp_path_factory.mktemp("trained") / "run", "DATASETS.TEST", str(scenes))


@pytest.fixture(scope="session")
def finder(scenes, tmp_path_factory):
    """The same, run until its mask shows something, since instances are parts of the mask."""
    from support.tiny import train

    longer = ("SOLVER.MAX_ITER", 80, "SOLVER.BASE_LR", 0.008, "SOLVER.CHECKPOINT_PERIOD", 99)
    return train(
        scenes, tmp_path_factory.mktemp("finder") / "run", "DATASETS.TEST", str(scenes), *longer
    )


@pytest.fixture(scope="session")
def trunks(tmp_path_factory):
    """The folders of two small transformers with random weights."""
    import timm
    import torch
    from safetensors.torch import save_file
    from support.tiny import TRANSFORMER

    folders = [tmp_path_factory.mktemp("trunk") for _ in range(2)]
    for seed, folder in enumerate(folders):
        torch.manual_seed(seed)
        save_file(timm.create_model(TRANSFORMER).state_dict(), folder / "model.safetensors")
    return [*map(str, folders)]
