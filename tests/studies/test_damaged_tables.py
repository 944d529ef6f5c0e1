"""Whatever a table holds, reading it ends in a result or in our own error."""

import os
import random
import re
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from support import vendors

from camrank_d2.errors import CamrankError
from camrank_d2.io.dataset import Annotation, Sample
from camrank_d2.structures import rle
from camrank_d2.studies.experiment import Display, LogOptions
from camrank_d2.studies.experiment.scale import RankScale
from camrank_d2.studies.gaze.viewings import read_study
from camrank_d2.studies.times.trials import read_trials

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 16))
NAMES = ("moth", "toad", "wasp", "frog")
OBJECT = (Annotation(rle.encode(np.ones((60, 80), bool))),)
SAMPLES = [Sample(n, name, Path(f"{name}.jpg"), 60, 80, OBJECT) for n, name in enumerate(NAMES)]
LOOKS = [
    (who, f"{name}.jpg", 10.0 * n + len(who), 20.5, 300 * n, 200)
    for who in ("ann", "bo")
    for name in NAMES
    for n in range(2)
]
TIMES = (
    "observer,image,rt_ms,correct,instance\nann,moth,900,1,1\nbo,moth,,,1\nbo,toad,2100,0,1\n",
    "rt,stimulus,trial_type,trial_index,x,y\n900,<img src='moth.jpg'>,a,0,5,6\nnull,toad,a,1,,\n",
    'image,time,x,y,frameRate\nmoth,"[0.5, 1.2]","[1, 9]","[2, 7]",60\ntoad,[],[],[],60\n',
)
CELLS = (
    "",
    "-",
    "0",
    "-1",
    "1e308",
    "1e-320",
    "9e18",
    "nan",
    "inf",
    "1,234",
    '"',
    "[",
    "[1,",
    "\0",
)
CELLS += ("\n", "Fixation", "moth.jpg", "x", "Left", "²", "٣", "9" * 5000, "a/" * 5000, " " * 5000)


def damaged(content, rng):
    """Cells, columns and lines changed, swapped or lost; or plain bytes, as a bad disk would."""
    if content.startswith((b"PK", b"\xff\xfe")) or rng.random() < 0.15:
        at = rng.randrange(len(content))
        return (
            content[:at] + rng.randbytes(rng.randrange(4)) + content[at + rng.choice((1, 9999)) :]
        )
    mark = "\t" if b"\t" in content else ","
    rows = [line.split(mark) for line in content.decode(errors="replace").splitlines()]
    for _ in range(rng.randint(1, 3)):
        row, new, kind = rng.choice(rows), rng.choice(CELLS), rng.randrange(5)
        column = rng.randrange(len(row))
        for changed in ([row], rows[1:], [], [], [])[kind]:
            changed[column : column + 1] = [new]
        if kind == 2:
            rows = [other[:column] + other[column + 1 :] or [""] for other in rows]
        elif kind == 3:
            rows.insert(rng.randrange(len(rows)), list(row))
        elif kind == 4:
            rows = rows[: rng.randint(1, len(rows))]
    return "\n".join(map(mark.join, rows)).encode()


def read_gaze(file, options=None, display=None):
    study = read_study([file], SAMPLES, options or LogOptions(), display or Display(), [])
    for viewing in study.viewings.values():
        assert ((viewing.points >= 0) & (viewing.points < (80, 60))).all()
        assert np.isfinite(viewing.onset_ms).all() and (viewing.onset_ms >= 0).all()


@pytest.mark.parametrize("writer", [vendors.plain, *vendors.VENDORS, vendors.tobii_workbook])
def test_damaged_gaze_tables(writer, tmp_path):
    flags = writer(tmp_path, LOOKS, (80, 60))
    given = dict(zip(flags[::2], flags[1::2], strict=True))
    display = Display.parse(given.get("--placement"), given.get("--screen"))
    columns = {"image": "scene"} if "--column" in given else {}
    file, rng = min(tmp_path.iterdir()), random.Random(writer.__name__)
    read_gaze(file, LogOptions(columns), display)
    content = file.read_bytes()
    if writer is vendors.eyelink:
        content = content.decode("utf-16").encode()
    for _ in range(ROUNDS):
        file.write_bytes(damaged(content, rng))
        clock = rng.choice((None, None, "stimulus", "first-fixation", "durations"))
        with suppress(CamrankError):
            read_gaze(file, LogOptions(columns, clock=clock), display)


@pytest.mark.parametrize("content", TIMES)
def test_damaged_tables_of_times(content, tmp_path):
    def read(data):
        (file := tmp_path / "times.csv").write_bytes(data)
        scale = RankScale((), None, limit_ms=5000)
        means = read_trials([file], SAMPLES, LogOptions(), Display("image"), scale, [])[1].means()
        assert ((means >= 0) & (means <= 5000)).all()

    read(content.encode())
    rng = random.Random(content)
    for _ in range(ROUNDS):
        with suppress(CamrankError):
            read(damaged(content.encode(), rng))


@pytest.mark.parametrize(
    "content",
    [
        "image,x,y,onset_ms\n" + "a/" * 50_000 + ",1,1,0\n",
        "image,x,y,onset_ms\n" + "0" * 100_000 + "x,1,1,0\n",
        "," * 20_000 + "image,x,y,onset_ms\n" + "a\n" * 20_000,
        "Subject:" + " " * 50_000 + "a b\nEvent Type,Start,Location X,Location Y\nFixation,1,1,1\n",
    ],
    ids=["folders", "zeros", "columns", "spaces"],
)
def test_memory_follows_the_size_of_the_file(content, tmp_path):
    (file := tmp_path / "gaze.csv").write_text(content)
    tracemalloc.start()
    try:
        with pytest.raises(CamrankError):
            read_gaze(file)
        assert tracemalloc.get_traced_memory()[1] < 100 * len(content)
    finally:
        tracemalloc.stop()


def test_a_stray_cell_in_a_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "image", 1
    book.save(tmp_path / "gaze.xlsx")
    with pytest.raises(CamrankError, match=re.escape("reaches to cell XFD1048576")):
        read_gaze(tmp_path / "gaze.xlsx")
