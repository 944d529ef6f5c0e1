import csv

import numpy as np
import pytest
from PIL import Image

from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Sample
from camrank_d2.studies.experiment import Display, LogOptions
from camrank_d2.studies.gaze.viewings import read_study


@pytest.fixture
def source(tmp_path):
    """80x60 photos. `moth` has three squares in a row, `toad` one, and `bark` nothing."""
    root = tmp_path / "source"
    for folder in ("Imgs", "Instance"):
        (root / folder).mkdir(parents=True)
    for name, count in (("moth", 3), ("toad", 1), ("bark", 0)):
        labels = np.zeros((60, 80), np.uint8)
        for number in range(1, count + 1):
            labels[10:20, 20 * number - 10 : 20 * number] = number
        Image.fromarray(labels * 60).save(root / "Imgs" / f"{name}.jpg")
        Image.fromarray(labels).save(root / "Instance" / f"{name}.png")
    return root


@pytest.fixture
def ranks():
    def read(folder):
        with (folder / "ranks.csv").open(encoding="utf-8-sig") as file:
            return [tuple(row) for row in csv.reader(file)][1:]

    return read


@pytest.fixture
def read(tmp_path):
    """Read gaze files about 800x600 images: {(observer, image): [(x, y, onset)]}.

    The notes are left in `read.notes`.
    """

    def run(
        *contents,
        names=("moth", "toad"),
        placement=None,
        screen=None,
        origin=None,
        units=None,
        **options,
    ):
        files = []
        for number, content in enumerate(contents):
            if isinstance(content, str | bytes):
                file = tmp_path / f"p{number}.csv"
                file.write_bytes(content.encode() if isinstance(content, str) else content)
            files.append(file if isinstance(content, str | bytes) else content)
        samples = [
            Sample(n, name, tmp_path / f"{name}.jpg", 600, 800) for n, name in enumerate(names)
        ]
        notes = []
        display = Display.parse(placement, screen, origin, units)
        study = read_study(files, samples, LogOptions(**options), display, notes)
        run.notes = "\n".join(notes)
        return {
            (study.observers[observer], name): [
                (*point, onset)
                for point, onset, who in zip(
                    viewing.points.tolist(), viewing.onset_ms, viewing.observer, strict=True
                )
                if who == index
            ]
            for name, viewing in study.viewings.items()
            for index, observer in enumerate(viewing.observers)
        }

    return run


@pytest.fixture
def refusal(read):
    def run(*contents, **options):
        with pytest.raises(CamrankError) as caught:
            read(*contents, **options)
        return str(caught.value)

    return run
