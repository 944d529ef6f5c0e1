#!/usr/bin/env python
"""Let a model label the photos that have no labels: label_photos.py SOURCES [--model base].

It writes Field/TrailCams, Field/ImageNet and Field/Woodland. None of their photos is known to be
empty, so one in which the model finds nothing is left out.
"""

import argparse
from pathlib import Path

from camrank_d2 import Predictor
from camrank_d2.data.catalog import datasets_root
from camrank_d2.datasets.convert import write_dataset
from camrank_d2.io.dataset import Annotation, Dataset, Sample
from camrank_d2.media.photos import images_under
from camrank_d2.utils.progress import track

STEPS = {"TrailCams": 1, "ImageNet": 1, "Woodland": 12}  # every so many-th photo is taken
KINDS = ("test", "train", "train", "val", "train", "train", "test", "train", "train", "train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--sets", nargs="*", choices=STEPS, default=STEPS)
    args = parser.parse_args()
    predictor = Predictor(args.model, outputs="instances")
    if zoom := predictor.model.zoom:
        zoom.keys.LARGE_WEIGHT = 0.0  # these animals are in plain view, and it halves the time
    for name in args.sets:
        photos = images_under(args.sources / name)[:: STEPS[name]]
        # ImageNet's names start with the kind of animal, and some kinds stay unseen.
        kinds = sorted({photo.stem.split("_")[0] for photo in photos})
        splits: dict[str, list[Sample]] = {}
        for number, photo in enumerate(track(photos, name), 1):
            result, kind = predictor(photo), kinds.index(photo.stem.split("_")[0])
            if found := tuple(Annotation(one.segmentation) for one in result.instances or ()):
                split = KINDS[kind % len(KINDS)] if name == "ImageNet" else "train"
                splits.setdefault(split, []).append(
                    Sample(number, f"{name}_{number}", photo, result.height, result.width, found)
                )
        for split, samples in splits.items():
            root = datasets_root() / "Field" / name / split
            info = {"model_labelled": f"all objects, by {predictor.about.name}"}
            write_dataset(Dataset(root, tuple(samples), info=info), root)


if __name__ == "__main__":
    main()
