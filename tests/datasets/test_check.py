import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.drawn import blocks, coco, photo, save, source, square, write_coco

from camrank_d2.datasets import duplicates
from camrank_d2.datasets.faults import quick_faults
from camrank_d2.datasets.readers import read_source
from camrank_d2.io.dataset import Sample, load_dataset, save_dataset
from camrank_d2.visualization.drawing import rank_colours


def lines(printed, kind):
    return [line for line in printed.splitlines() if line.startswith(f"{kind}: ")]


def test_a_sound_dataset_gets_counts_and_a_sheet(camrank, tmp_path):
    src = source(tmp_path / "src", "ab", GT=blocks(), Instance=blocks(1, 2), Rank=blocks(1, 3))
    source(src, "c", seed=9, GT=blocks(), Instance=blocks(1, 2), Rank=blocks(1, 1))
    code, printed = camrank("check", src, "--sheet", tmp_path / "sheet.png")
    assert code == 0 and "faults: 0, warnings: 0" in printed
    assert re.findall(r"rank \d, \w+ +(\d+)", printed) == ["4", "0", "2"]
    with Image.open(tmp_path / "sheet.png") as sheet:
        tiles = np.asarray(sheet)[30:]
    assert [(tiles == colour).all(2).sum() > 100 for colour in rank_colours(3)] == [1, 0, 1]
    assert "--overwrite" in camrank("check", src, "--sheet", tmp_path / "sheet.png")[1]


def test_the_sheet_never_replaces_a_photo(camrank, tmp_path):
    picture = source(tmp_path, GT=blocks()) / "Imgs/a.jpg"
    before = picture.read_bytes()
    assert camrank("check", tmp_path, "--sheet", picture, "--overwrite")[0] == 1
    assert picture.read_bytes() == before


@pytest.mark.parametrize("name", ["sheet.jpg", "sheet.png"])
def test_the_sheet_replaces_an_earlier_sheet(camrank, tmp_path, name):
    src = source(tmp_path / "src", GT=blocks())
    for _ in range(2):
        assert camrank("check", src, "--sheet", tmp_path / name, "--overwrite")[0] == 0


def test_every_fault_is_listed_at_once(camrank, tmp_path):
    train = source(tmp_path / "train", "abcdef", GT=blocks(), Fix=blocks())
    test = source(tmp_path / "test", "y", seed=50, GT=blocks())
    (train / "GT/a.png").rename(train / "GT/stray.png")
    save(train / "GT/b.png", blocks()[:40])
    save(train / "GT/c.png", 255 - blocks())
    (train / "Imgs/d.jpg").write_bytes((train / "Imgs/d.jpg").read_bytes()[:-300])
    save(train / "Fix/e.png", photo())
    save(test / "Imgs/z.jpg", photo(5, (128, 96)), quality=50)
    save(test / "GT/z.png", np.kron(blocks(), np.ones((2, 2), np.uint8)))
    code, printed = camrank("check", tmp_path, "--sheet", tmp_path / "sheet.jpg")
    wanted = [
        r"stray\.png has no photo",
        r"a\.jpg has no file in",
        r"b\.png is 64x40, but .*b\.jpg is 64x48",
        r"e\.png is in colour",
        r"c\.png: the mask looks inverted",
        r"d\.jpg cannot be read",
        r"f\.jpg and .*z\.jpg are the same picture, in two splits",
    ]
    assert code == 1
    for pattern, line in zip(wanted, lines(printed, "fault"), strict=True):
        assert re.search(pattern, line)


def test_faults_in_the_json_do_not_hide_each_other(camrank, tmp_path):
    content = coco()
    first = content["annotations"][0]
    content["annotations"] += [
        first | {"segmentation": square(8.1, 8.1, 16)},
        first | {"segmentation": [[1, 1, 2, 2]]},
        first | {"image_id": 7, "category_id": 5},
        first | {"image_id": 99},
    ]
    _, printed = camrank("check", write_coco(tmp_path, content), "--sheet", tmp_path / "s.png")
    wanted = [
        "no category",
        "no image",
        "instance 4 is empty",
        "instances 1 and 3 outline the same",
    ]
    for words, line in zip(wanted, lines(printed, "fault"), strict=True):
        assert words in line


def test_doubts_are_warnings(camrank, tmp_path):
    src = source(tmp_path / "src", GT=blocks(255, 99), Instance=blocks(0, 1), Fix=blocks(0, 0))
    save(src / "Imgs/a.jpg", photo(), orientation=3)
    code, printed = camrank("check", src, "--sheet", tmp_path / "s.png")
    assert code == 0
    wanted = ["is blank", "EXIF orientation", "grey regions", "different regions"]
    for words, line in zip(wanted, lines(printed, "warning"), strict=True):
        assert words in line


def test_quick_faults_need_only_headers(tmp_path):
    dataset = read_source(source(tmp_path, "abc", GT=blocks()))
    (tmp_path / "Imgs/a.jpg").write_bytes((tmp_path / "Imgs/a.jpg").read_bytes()[:-300])
    assert quick_faults(dataset) == []
    (tmp_path / "Imgs/b.jpg").unlink()
    save(tmp_path / "GT/c.png", blocks()[:40])
    missing, resized = quick_faults(dataset)
    assert "b.jpg: no such file" in missing and "c.png is 64x40" in resized


def test_coco_made_on_the_unrotated_photo_is_caught(tmp_path):
    write_coco(tmp_path, coco())
    save(tmp_path / "images/a.jpg", photo(), orientation=6)
    (fault,) = quick_faults(load_dataset(tmp_path))
    assert "fits only the unrotated photo" in fault


def test_copies_share_a_group(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_BLOCK", 3)  # so that duplicates lie in different blocks
    paths = [
        save(tmp_path / "0.png", photo(0, (400, 300))),
        save(tmp_path / "1.png", photo(1)),
        save(tmp_path / "2.jpg", photo(0, (120, 90)), quality=30),
        save(tmp_path / "3.png", photo(2)),
        save(tmp_path / "4.jpg", np.rot90(photo(1)), orientation=6),
        save(tmp_path / "5.png", blocks(0, 0)),
        tmp_path / "gone.jpg",
    ]
    samples = [Sample(number, path.stem, path, 1, 1) for number, path in enumerate(paths)]
    assert duplicates.picture_groups(samples) == [0, 1, 0, 2, 1, 3, 4]
    assert duplicates.picture_groups([]) == []


def test_camo_trains_known_groups_are_found(shared):
    paths = sorted((shared / "data/CAMO/train/Imgs").iterdir())
    groups = duplicates.picture_groups([Sample(0, path.stem, path, 1, 1) for path in paths])
    group_of = {int(path.stem[-5:]): group for path, group in zip(paths, groups, strict=True)}
    for known in ((261, 401, 596), (32, 216, 271, 451, 611)):
        assert len({group_of[number] for number in known}) == 1
    assert len(set(groups)) > 980


def test_splits_must_share_their_rank_scale(camrank, tmp_path):
    for seed, (split, cuts) in enumerate({"train": [800, 1600], "test": [900]}.items()):
        dataset = read_source(source(tmp_path / split, seed=seed, GT=blocks()))
        names = ("x",) * (len(cuts) + 1)
        save_dataset(replace(dataset, rank_names=names, info={"gaze": {"cuts_ms": cuts}}))
    count, cuts = lines(camrank("check", tmp_path, "--sheet", tmp_path / "s.png")[1], "fault")
    assert "number of ranks differs" in count and "--cuts-from" in cuts
