#!/usr/bin/env python
"""Measure what the scorer cannot, because it needs true boxes or edited photos.

    probe_model.py MODEL --animals DATASET --ranked DATASET

--animals (instances of camouflaged objects): how often an object-free crop gets an instance, and
how often an object's expected rank rises when it is recoloured. --ranked: the Spearman
correlation of expected and true rank, on true boxes.
"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import spearmanr

from camrank_d2 import Predictor, rle
from camrank_d2.data.catalog import find_dataset
from camrank_d2.data.edits import empty_window, recolour
from camrank_d2.data.mapper import fit_photo
from camrank_d2.data.splits import Source, split_off
from camrank_d2.io.dataset import Annotation, Sample, load_dataset
from camrank_d2.io.images import read_photo
from camrank_d2.io.progress import track


@torch.inference_mode()
def rank_probs(
    predictor: Predictor, photo: np.ndarray, objects: Sequence[Annotation]
) -> np.ndarray:
    """(R, K) for the objects' true boxes."""
    size = predictor.model.size
    boxes = torch.tensor([rle.bbox(found.segmentation) for found in objects])
    boxes[:, 2:] += boxes[:, :2]
    boxes *= size / torch.tensor(photo.shape[1::-1] * 2)
    return predictor.model.rank_boxes(fit_photo(photo, size)[None], [boxes]).cpu().numpy()


def expectation(probs: np.ndarray) -> np.ndarray:
    return probs @ np.arange(1, probs.shape[1] + 1)


def probe_animals(predictor: Predictor, samples: Sequence[Sample]) -> dict[str, object]:
    alarms, rises, ranks = [], [], Counter[int]()
    for sample in track(samples, "Editing"):
        photo, mask = read_photo(sample.image), sample.mask()
        if mask is None:
            continue
        if window := empty_window(mask, np.random.default_rng(sample.id)):
            alarms.append(bool(predictor(photo[window]).instances))
        if sample.annotations and not mask.all():
            largest = [max(sample.annotations, key=lambda found: rle.area(found.segmentation))]
            before = rank_probs(predictor, photo, largest)
            after = rank_probs(predictor, recolour(photo, mask), largest)
            rises.append(float(expectation(after)[0] - expectation(before)[0]))
            ranks[int(before.argmax()) + 1] += 1
    return {
        "empty_crops": len(alarms),
        "empty_crops_with_instance": float(np.mean(alarms)),
        "edited_animals": len(rises),
        "rank_rises": float(np.mean(np.array(rises) > 0)),
        "median_rise": float(np.median(rises)),
        "ranks_before_editing": dict(sorted(ranks.items())),
    }


def probe_ranks(predictor: Predictor, samples: Sequence[Sample]) -> dict[str, object]:
    found, true = [], []
    for sample in track(samples, "Ranking"):
        if ranked := [annotation for annotation in sample.annotations or () if annotation.rank]:
            found.append(rank_probs(predictor, read_photo(sample.image), ranked))
            true += [annotation.rank for annotation in ranked]
    probs = np.concatenate(found)
    return {
        "true_boxes": len(true),
        "rank_spearman": float(spearmanr(expectation(probs), true).statistic),
        "rank_accuracy": float(np.mean(probs.argmax(1) + 1 == true)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--animals", metavar="DATASET")
    parser.add_argument("--ranked", metavar="DATASET")
    parser.add_argument(
        "--held-out",
        type=float,
        help="use the training split's DATASETS.VAL_FRACTION, not the test",
    )
    args = parser.parse_args()
    predictor = Predictor(args.model)
    figures: dict[str, object] = {}
    for name, probe in ((args.animals, probe_animals), (args.ranked, probe_ranks)):
        if name:
            dataset = load_dataset(find_dataset(name, "train" if args.held_out else "test"))
            if args.held_out:
                whole = Source(name, dataset, frozenset())
                dataset = split_off([whole], args.held_out)[0][1].dataset
            figures |= probe(predictor, dataset.samples)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
