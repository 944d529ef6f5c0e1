"""A survey as a Camtrap DP 1.0.2 data package: camtrap-dp.tdwg.org."""

import json
import mimetypes
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from ..errors import CamrankError
from ..io.entries import EMPTY, FOUND, Entry, Json, printable
from ..io.predictions import PredictionFolder
from ..media.videos import VIDEO_SUFFIXES
from ..results.photos import File, Photo, files_of
from ..utils.tables import csv_file
from ..version import __version__
from .sites import Site

_SPECIFICATION = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
# Each table must have all of its columns, in this order.
_COLUMNS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty
        deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight
        cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType
        habitat deploymentGroups deploymentTags deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName
        fileMediatype exifData favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd
        observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior
        individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY
        bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp
        classificationProbability observationTags observationComments""",
}


class Project(NamedTuple):
    title: str
    contact: str
    sampling_design: str
    capture_method: str


class _Frame(NamedTuple):
    """What an event needs of a photo or frame."""

    deployment: str
    time: datetime
    labels: Counter[str]
    checked: bool
    is_empty: bool  # its whole file was read, and holds nothing


def write_package(
    folder: PredictionFolder,
    target: Path,
    sites: Sequence[Site],
    utc_offset_h: float | None,
    project: Project,
) -> list[str]:
    """Returns the files that are left out, because they have no time."""
    deployments: dict[str, Json] = {}
    events: dict[object, list[_Frame]] = defaultdict(list)
    timeless, model = [], f"camrank {folder.about.name}"
    with ExitStack() as stack:

        def table(name: str) -> Callable[[Json], object]:
            columns = _COLUMNS[name].split()
            add = stack.enter_context(csv_file(target / f"{name}.csv", columns))
            return lambda row: add(_cell(row.get(column)) for column in columns)

        add_deployment, add_media, add_observation = map(table, _COLUMNS)
        for file in (file for file in files_of(folder) if file.photos):
            first = file.photos[0].entry
            if not first.taken_at:
                timeless.append(printable(file.path))
                continue
            site = _site_of(file, sites, utc_offset_h)
            times = [_time(photo.entry, site) for photo in file.photos]
            _extend(deployments.setdefault(site.folder, {}), site, first, times)
            ids = {"deploymentID": site.folder, "mediaID": f"m{first.image_id}"}
            add_media(ids | _media(file) | {"timestamp": times[0]})
            for photo, time in zip(file.photos, times, strict=True):
                event = {
                    "eventID": f"s{photo.entry.sequence}",
                    "eventStart": time,
                    "eventEnd": time,
                }
                for row in _observations(photo, model):
                    add_observation(ids | event | row | {"observationLevel": "media"})
                labels = Counter(found.label for found in photo.kept)
                labels.update([""] * (photo.status == FOUND and not labels))  # by its mask alone
                frame = _Frame(site.folder, time, labels, photo.checked, file.status == EMPTY)
                events[photo.entry.sequence].append(frame)
        if not deployments:
            raise CamrankError(f"no photo in {folder.root} has a time, which Camtrap DP requires")
        for sequence, frames in events.items():
            for row in _event(f"s{sequence}", frames, model):
                add_observation(row)
        for name, row in deployments.items():
            add_deployment(row | {"deploymentID": name, "locationName": name})
    labels_used = {label for frames in events.values() for f in frames for label in f.labels}
    package = _package(project, list(deployments.values()), sorted(labels_used - {""}))
    (target / "datapackage.json").write_text(json.dumps(package, indent=2) + "\n")
    return timeless


def _site_of(file: File, sites: Sequence[Site], utc_offset_h: float | None) -> Site:
    """The nearest listed folder above the file, or else its own folder."""
    path, entry = PurePosixPath(printable(file.path)), file.photos[0].entry
    above = [site for site in sites if site.holds(path)]
    site = max(above, key=lambda site: len(site.folder), default=Site(str(path.parent)))
    if site.latitude is None:
        site = site._replace(latitude=entry.latitude, longitude=entry.longitude)
    offsets = (site.utc_offset_h, entry.utc_offset_h, utc_offset_h)
    if (offset := next((hours for hours in offsets if hours is not None), None)) is None:
        raise CamrankError(f"{path} does not say its clock's time zone; give --utc-offset HOURS")
    return site._replace(utc_offset_h=offset)


def _time(entry: Entry, site: Site) -> datetime:
    zone = timezone(timedelta(minutes=round(60 * (site.utc_offset_h or 0))))
    return datetime.fromisoformat(entry.taken_at or "").replace(tzinfo=zone)


def _extend(deployment: Json, site: Site, entry: Entry, times: list[datetime]) -> None:
    """A deployment lasts from its first photo to its last."""
    if site.latitude is not None:
        deployment |= {"latitude": site.latitude, "longitude": site.longitude}
    if entry.camera:
        model, _, serial = entry.camera.partition("#")
        deployment |= {"cameraModel": model.strip(), "cameraID": serial}
    if entry.time_source == "file":
        deployment["timestampIssues"] = "true"
    deployment["deploymentStart"] = min(times[0], deployment.get("deploymentStart", times[0]))
    deployment["deploymentEnd"] = max(times[-1], deployment.get("deploymentEnd", times[-1]))
    deployment["locationID"] = site.folder


def _media(file: File) -> Json:
    path = PurePosixPath(printable(file.path))
    kind = "video" if path.suffix.lower() in VIDEO_SUFFIXES else "image"
    guess = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
    # The schema forbids some paths, and a spreadsheet would run others.
    escaped = re.sub(r"^[./~=+\-@\s]|\.(?=\.)", lambda odd: f"%{ord(odd[0]):02X}", str(path))
    return {
        "filePath": escaped if escaped == str(path) else quote(escaped, "/%"),
        "filePublic": "false",
        "fileName": path.name,
        "fileMediatype": guess if guess.startswith(kind) else f"{kind}/x-{path.suffix[1:].lower()}",
        "mediaComments": file.gap and "not read to its end",
    }


def _observations(photo: Photo, model: str) -> Iterator[Json]:
    entry = photo.entry
    for number, found in enumerate(photo.kept, 1):
        sides = zip(found.instance.box, (entry.width, entry.height) * 2, strict=True)
        x0, y0, x1, y1 = (min(max(at / side, 0), 1) for at, side in sides)
        box = {"X": x0, "Y": y0, "Width": max(x1 - x0, 1e-4), "Height": max(y1 - y0, 1e-4)}
        row: Json = {f"bbox{key}": round(value, 4) for key, value in box.items()}
        row |= _by(bool(found.verdict), model) | {"observationID": f"m{entry.image_id}-{number}"}
        row["classificationProbability"] = None if found.verdict else round(found.instance.score, 4)
        yield row | {"observationType": "animal", "scientificName": found.label, "count": 1}
    if not photo.kept:
        kind = {FOUND: "animal", EMPTY: "blank"}.get(photo.status, "unclassified")
        row = {"observationID": f"m{entry.image_id}-0", "observationType": kind}
        yield row | _by(photo.checked, model)


def _event(name: str, frames: list[_Frame], model: str) -> Iterator[Json]:
    """A row for each label, which counts the most in any one frame."""
    times, most = [frame.time for frame in frames], Counter[str]()
    for frame in frames:
        most |= frame.labels
    # An unlabelled animal is taken to be a labelled one, unless a frame has more than those.
    most[""] = max(sum(frame.labels.values()) for frame in frames) - (sum(most.values()) - most[""])
    row: Json = {"deploymentID": frames[0].deployment, "eventID": name, "observationLevel": "event"}
    row |= {"eventStart": min(times), "eventEnd": max(times)}
    row |= _by(all(frame.checked for frame in frames), model)
    for number, (label, count) in enumerate(sorted((+most).items()), 1):
        animal = {"observationType": "animal", "scientificName": label, "count": count}
        yield (
            row
            | animal
            | {"observationID": f"{name}-{number}"}
            | (_by(True, model) if label else {})
        )
    if not +most:
        kind = "blank" if all(frame.is_empty for frame in frames) else "unclassified"
        yield row | {"observationID": f"{name}-0", "observationType": kind}


def _by(is_human: bool, model: str) -> Json:
    if is_human:
        return {"classificationMethod": "human", "classifiedBy": None}
    return {"classificationMethod": "machine", "classifiedBy": model}


def _cell(value: object) -> object:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value


def _package(project: Project, deployments: list[Json], labels: list[str]) -> Json:
    if unplaced := [row["locationID"] for row in deployments if "latitude" not in row]:
        raise CamrankError(
            f"Camtrap DP needs each camera's position, and the photos in {len(unplaced):,} "
            f"folders have none: {', '.join(unplaced[:5])}. Give --sites a CSV file with the "
            "columns folder, latitude and longitude"
        )
    points = [[row["longitude"], row["latitude"]] for row in deployments]
    resources = [
        {"name": name, "path": f"{name}.csv", "profile": "tabular-data-resource"}
        | {"format": "csv", "mediatype": "text/csv", "encoding": "utf-8"}
        | {"schema": f"{_SPECIFICATION}/{name}-table-schema.json"}
        for name in _COLUMNS
    ]
    return {
        "profile": f"{_SPECIFICATION}/camtrap-dp-profile.json",
        "resources": resources,
        "created": _cell(datetime.now().astimezone()),
        "contributors": [{"title": project.contact, "role": "contact"}],
        "sources": [{"title": "camrank_d2", "version": __version__}],
        "project": {
            "title": project.title,
            "samplingDesign": project.sampling_design,
            "captureMethod": [project.capture_method],
            "individualAnimals": False,
            "observationLevel": ["media", "event"],
        },
        "spatial": {"type": "MultiPoint", "coordinates": points},
        "temporal": {
            "start": str(min(row["deploymentStart"] for row in deployments).date()),
            "end": str(max(row["deploymentEnd"] for row in deployments).date()),
        },
        "taxonomic": [{"scientificName": label} for label in labels],
    }
