#!/usr/bin/env python
"""How far two prediction folders of the same photos agree: compare_predictions.py OLD NEW.

An object is the same if the two masks have an IoU of 0.5.
"""

import argparse
from pathlib import Path

import numpy as np
from pycocotools.mask import iou
from scipy.optimize import linear_sum_assignment

from camrank_d2.io.predictions import PredictionFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs=2, type=Path)
    old, new = map(PredictionFolder, parser.parse_args().folders)
    before, after, same_rank, differences = 0, 0, [], []
    for entry in old:
        first, second = entry.found, new.entry(entry.name).found
        masks = [[each.segmentation for each in found] for found in (first, second)]
        same = np.reshape(iou(*masks, [0] * len(second)), (len(first), len(second))) >= 0.5
        pairs = zip(*linear_sum_assignment(same, maximize=True), strict=True)
        same_rank += [first[i].rank == second[j].rank for i, j in pairs if same[i, j]]
        before, after = before + len(first), after + len(second)
        maps = [np.asarray(folder.read(entry.name).mask) for folder in (old, new)]
        differences.append(np.abs(maps[0] - maps[1]).mean())
    print(f"objects: {before} old, {after} new, {len(same_rank)} the same")
    print(f"of those, with the same rank: {sum(same_rank)}")
    print(f"mean difference of the mask: {np.mean(differences):.4f}")


if __name__ == "__main__":
    main()
