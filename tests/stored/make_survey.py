"""Writes a reviewed survey with release 0.2.0: `PYTHONPATH=.:tests python make_survey.py FOLDER`.

Run it in that release's checkout. The network is its tests' stand-in.
"""

import os
import sys
from pathlib import Path

from camrank_d2.report.reviewing import Review
from inference.field import ANIMAL, MODEL, RedFinder, photo, scene, video
from PIL import Image

from camrank_d2.cli.main import main
from camrank_d2.inference import survey

os.chdir(sys.argv[1])
for number in range(6):
    exif = Image.Exif()
    exif[0x0132] = f"2024:05:01 1{number}:00:00"
    box = (16, 8, 48, 40 + number) if number < 5 else (60, 30, 90, 60)
    photo(Path(f"cards/north/{number}.jpg"), box, exif=exif)
video(Path("cards/clip.avi"), [scene(ANIMAL, seed=1), scene(seed=1)], "mjpeg", rate=1)
survey.Predictor = RedFinder
try:
    main(["predict", "cards", "--output", "out", "--model", str(MODEL), "--maps", "none"])
except SystemExit as stop:
    assert not stop.code
review = Review(Path("out"), None)
for number, label in ((0, "peccary"), (7, "Peccary")):
    objects = [{"id": 0, "verdict": "accepted", "label": label}]
    review.decide({"photo": number, "since": 9, "checked": True, "objects": objects})
review.dismiss({"group": 1})
review.publish()
