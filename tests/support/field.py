"""Cards as cameras fill them, and a stand-in for the network whose answers are known."""

import csv
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from camrank_d2.api import Predictor
from camrank_d2.io.decisions import ACCEPTED, Decisions, Judged, decide
from camrank_d2.io.predictions import PredictionFolder
from camrank_d2.structures.prediction import ModelInfo

MODEL = Path(__file__).parents[1] / "stored" / "0.1.0" / "model.safetensors"
ANIMAL = (16, 8, 48, 40)


class RedFinder(Predictor):
    """Whatever is bright red is an animal."""

    looks = 0

    def __init__(self, model, *, score_threshold=None, outputs=None, **_):
        self.model_file = Path(model)
        self.model = torch.zeros(0)  # it has a device
        self.outputs = outputs or ["mask", "instances"]
        self.about = ModelInfo("red", ("hard", "easy"), {}, score_threshold or 0.5)

    def run(self, photos):
        return [*map(self.look, photos)]

    def look(self, photo):
        type(self).looks += 1
        red = (photo[..., 0] > 180) & (photo[..., 1] < 90)
        count, regions, stats, _ = cv2.connectedComponentsWithStats(red.astype(np.uint8))
        corners = np.c_[stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]
        found = Instances(
            red.shape,
            pred_boxes=Boxes(torch.tensor(corners)),
            scores=torch.full((count - 1,), 0.75),
            pred_classes=torch.zeros(count - 1, dtype=int),
            pred_masks=torch.tensor(regions == np.arange(1, count)[:, None, None]),
        )
        output = {"mask": torch.tensor(red).float(), "instances": found}
        return {key: output[key] for key in self.outputs} | {"doubt": 0.25}


def scene(*boxes, seed=0, size=(96, 64)):
    coarse = np.random.default_rng(seed).integers(100, 220, (8, 12), dtype=np.uint8)
    pixels = np.dstack([cv2.resize(coarse, size)] * 3)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = (255, 0, 0)
    return pixels


def exif(time="2024:05:01 13:02:11", gps=None, **tags):
    data = Image.Exif()
    data[Base.Make], data[Base.Model] = "ACME Corp.\0\0", "ACME T9 "
    data[IFD.Exif] = {Base.DateTimeOriginal: time} | {Base[k]: v for k, v in tags.items()}
    if gps:
        keys = (GPS.GPSLatitudeRef, GPS.GPSLatitude, GPS.GPSLongitudeRef, GPS.GPSLongitude)
        data[IFD.GPSInfo] = dict(zip(keys, gps, strict=True))
    return data.tobytes()


def tag(path):
    """Add XMP to a JPEG, as a tagging program does."""
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta>heron</x:xmpmeta>"
    data = path.read_bytes()
    path.write_bytes(data[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp + data[2:])


def judged(root, path, label):
    """Accept a photo's objects under a label."""
    entry = next(entry for entry in PredictionFolder(root) if entry.path == path)
    Decisions(root).add([decide(entry, True, [Judged(o, ACCEPTED, label) for o in entry.found])])


def photo(path, *boxes, exif=b"", **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(*boxes, **how)).save(path, exif=exif, quality=98, subsampling=0)
    return path


def video(path, frames, codec="mpeg4", rate=10, tags=None, options=None, rotation=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as movie:
        movie.metadata.update(tags or {})
        stream = movie.add_stream(codec, rate)
        codec_context = stream.codec_context
        codec_context.height, codec_context.width = frames[0].shape[:2]
        codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        movie.mux(stream.encode())
    return path


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def columns(path, *names):
    return [tuple(row[name] for name in names) for row in rows(path)]


def result(root):
    """Every file that a user sees. A PNG gives its pixels, as ISA-L may pack them otherwise."""
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    return {name: _content(path) for name, path in files.items() if not name.startswith(".")}


def _content(path):
    if path.suffix != ".png":
        return path.read_bytes()
    with Image.open(path) as image:
        return image.size, image.getpalette(), image.tobytes()


def fill(photo, box):
    """An outliner that fills the box. It only guesses in the photo's last rows."""
    mask, (x0, y0, x1, y1) = np.zeros(photo.shape[:2], bool), map(round, box)
    mask[y0:y1, x0:x1] = True
    return mask, y0 >= 0.8 * len(photo)
