"""The export, against what Camtrap DP 1.0.2 requires."""

import json
import re
from pathlib import Path

import pytest
from support.field import ANIMAL, columns, exif, judged, photo, rows, scene, video

from camrank_d2.errors import CamrankError
from camrank_d2.survey.sites import Site, read_sites

CARDS, OUT, PACKAGE = Path("cards"), Path("out"), Path("package")
# Each table's number of columns, and those that must be filled. The first is its key.
REQUIRED = {
    "deployments": (24, "deploymentID latitude longitude deploymentStart deploymentEnd"),
    "media": (11, "mediaID deploymentID timestamp filePath filePublic fileMediatype"),
    "observations": (28, "observationID deploymentID eventStart eventEnd observationType"),
}


@pytest.fixture
def export(predict, camrank):
    for n, boxes in enumerate([[ANIMAL], [ANIMAL, (60, 30, 90, 60)], []]):
        photo(CARDS / f"north/DCIM/{n}.jpg", *boxes, exif=exif(f"2024:05:01 10:00:0{n}"))
    tags = {"creation_time": "2024-05-03T08:00:00Z"}
    video(CARDS / "north/MOVIE/a..b.mp4", [scene(seed=1)] * 20, tags=tags)
    place = ("S", (33, 51, 36), "E", (151, 12, 0))
    photo(CARDS / "=south/1.jpg", seed=2, exif=exif(gps=place, OffsetTimeOriginal="+09:30"))
    predict()
    judged(OUT, "north/DCIM/0.jpg", "Ardea cinerea")
    Path("sites.csv").write_text("folder,latitude,longitude\nnorth,51.5,-1.25\n")
    project = ("--title", "Herons", "--contact", "Ann", "--design", "targeted")
    return lambda *more: camrank("camtrap-dp", OUT, "--output", PACKAGE, *project, *more)


def test_a_survey_as_a_package(export):
    assert export("--sites", "sites.csv", "--utc-offset", -4)[0] == 0
    tables = {name: rows(PACKAGE / f"{name}.csv") for name in REQUIRED}
    for name, (count, required) in REQUIRED.items():
        assert len(tables[name][0]) == count
        assert all(row[column] for row in tables[name] for column in required.split())
        assert len({row[required.split()[0]] for row in tables[name]}) == len(tables[name])
        assert {row["deploymentID"] for row in tables[name]} == {"'=south", "north"}
    assert columns(PACKAGE / "deployments.csv", "latitude", "deploymentStart", "deploymentEnd") == [
        ("-33.86", *["2024-05-01T13:02:11+09:30"] * 2),
        ("51.5", "2024-05-01T10:00:00-04:00", "2024-05-03T08:00:01-04:00"),
    ]
    assert not any(re.search(r"^[./~']|\.\.", row["filePath"]) for row in tables["media"])
    assert [row["fileMediatype"] for row in tables["media"]] == ["image/jpeg"] * 4 + ["video/mp4"]
    keys = ("eventID", "observationType", "scientificName", "count", "classificationMethod")
    levels = {"media": [], "event": []}
    for row in tables["observations"]:
        levels[row["observationLevel"]].append(row)
    assert [tuple(map(row.get, keys)) for row in levels["event"]] == [
        ("s1", "blank", "", "", "machine"),
        ("s2", "animal", "", "1", "machine"),
        ("s2", "animal", "Ardea cinerea", "1", "human"),
        ("s3", "blank", "", "", "machine"),
    ]
    assert {row["mediaID"] for row in levels["media"]} == {r["mediaID"] for r in tables["media"]}
    box = [levels["media"][1][f"bbox{side}"] for side in ("X", "Y", "Width", "Height")]
    assert box == ["0.1667", "0.125", "0.3333", "0.5"]
    package = json.loads((PACKAGE / "datapackage.json").read_text())
    assert {"profile", "created", "contributors", "project"} < package.keys()
    assert [resource["name"] for resource in package["resources"]] == list(REQUIRED)
    assert package["temporal"] == {"start": "2024-05-01", "end": "2024-05-03"}
    assert package["spatial"]["coordinates"] == [[151.2, -33.86], [-1.25, 51.5]]
    assert package["taxonomic"] == [{"scientificName": "Ardea cinerea"}]


def test_no_place_zone_or_time_is_made_up(export, predict, monkeypatch):
    for more, remedy in ((("--utc-offset", 0), "--sites"), (("--sites", "sites.csv"), "--utc-")):
        code, printed = export(*more)
        assert code == 1 and "north/" in printed and remedy in printed and not PACKAGE.exists()
    monkeypatch.setattr("camrank_d2.media.exif.of_photo", lambda _: {})
    photo(CARDS / "north/timeless.png", ANIMAL)
    predict("--resume")
    code, printed = export("--sites", "sites.csv", "--utc-offset", 0)
    assert code == 1 and "timeless.png" in printed and len(rows(PACKAGE / "media.csv")) == 5


def test_sites_as_spreadsheets_save_them(tmp_path):
    path = tmp_path / "sites.csv"
    text = "Cameras\r\nFolder;Latitude;Longitude;UTC offset (h)\r\nrío\\1\\;51,5;-1,25;2\r\n;;;\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert read_sites(path) == [Site("río/1", 51.5, -1.25, 2)]
    for row, fault in (
        ("a,91,0", "latitude is '91'"),
        ("a,1,", "longitude"),
        ("a,1,5,2,5", "more"),
    ):
        path.write_text(f"folder,latitude,longitude\n{row}\n")
        with pytest.raises(CamrankError, match=f"line 2.*{fault}"):
            read_sites(path)
