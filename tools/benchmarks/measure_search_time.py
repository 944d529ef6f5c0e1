#!/usr/bin/env python
"""The search-time figures of docs/results.md. Each part prints a table.

    measure_search_time.py accuracy MODEL BUTTERFLIES [--alone SINGLES]
    measure_search_time.py baselines BUTTERFLIES
    measure_search_time.py edits MODEL DATASET... [--count N]
    measure_search_time.py giveaways MODEL GROUNDS [--count N]
    measure_search_time.py speed MODEL TARGETS ANIMALS [--count N]

BUTTERFLIES is from draw_butterflies.py, and SINGLES from the same with --per-scene 1.
"""

import argparse
import io
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.stats import spearmanr

from camrank_d2 import Predictor
from camrank_d2.datasets.cutouts import cut_out, place
from camrank_d2.engine.search_time import Timed, fit, measure, timed_objects
from camrank_d2.io.dataset import load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.media.photos import find_photos
from camrank_d2.modeling.roi_heads.appearance_cues import CUES, TOKEN_CUES, BackgroundStats
from camrank_d2.modeling.roi_heads.rank_head import RankHead
from camrank_d2.rating.attribution import giveaway
from camrank_d2.rating.measures import gabrat, surround_distances, to_lab
from camrank_d2.rating.statistics import MARGIN
from camrank_d2.structures import rle
from camrank_d2.utils.progress import track

FOLDS, SHUFFLES = 5, 5


def show(rows: dict[str, dict[str, float]]) -> None:
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=".3f"), end="\n\n")


def folds(pairs: pd.DataFrame, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows to fit, and rows to test that share neither a species nor a ground with them."""
    rng = np.random.default_rng(seed)
    species, ground = (
        rng.permutation(pairs[key].nunique())[pd.factorize(pairs[key], sort=True)[0]] % FOLDS
        for key in ("species", "ground")
    )
    for i, j in product(range(FOLDS), repeat=2):
        yield (species != i) & (ground != j), (species == i) & (ground == j)


def predict(head: RankHead, cues: np.ndarray) -> np.ndarray:
    """(N, 4): seconds, the interval's ends, and the rank."""
    logits, seconds, interval = head(torch.from_numpy(cues).float())
    return np.c_[seconds, interval, logits.argmax(1) + 1]


def cross_validate(timed: Timed, pairs: pd.DataFrame, cuts: list[float], seed: int) -> np.ndarray:
    found = np.zeros((len(pairs), 4))
    for known, new in folds(pairs, seed):
        found[new] = predict(fit(timed.rows(known), cuts), timed.cues[new])
    return found


def scores(found: np.ndarray, true: np.ndarray, cuts: list[float]) -> dict[str, float]:
    seconds, low, high, rank = found.T
    return {
        "spearman": spearmanr(seconds, true).statistic,
        "median error": np.exp(np.median(abs(np.log(seconds / true)))),
        "rank accuracy": np.mean(rank == 3 - np.searchsorted(cuts, true)),
        "in interval": np.mean((low <= true) & (true <= high)),
    } | {f"given rank {k}": np.mean(rank == k) for k in (1, 2, 3)}


def accuracy(model: str, butterflies: Path, alone: Path | None) -> None:
    predictor, dataset = Predictor(model), load_dataset(butterflies)
    timed, cuts = measure(predictor.model, dataset.samples), dataset.info["times"]["cuts_s"]
    pairs = pd.DataFrame(one.extra for one in timed_objects(dataset.samples))
    runs = [cross_validate(timed, pairs, cuts, seed) for seed in range(SHUFFLES)]
    each = pd.DataFrame(scores(run, timed.seconds, cuts) for run in runs)
    rows = {name: each.agg(name).to_dict() for name in ("mean", "min", "max")}
    pixels = ~np.isin(CUES, TOKEN_CUES)
    plain = timed._replace(cues=timed.cues * pixels, mirrored=timed.mirrored * pixels)
    rows["image cues alone"] = scores(cross_validate(plain, pairs, cuts, 0), timed.seconds, cuts)

    if alone:  # one butterfly in a photo, through `rate`, with the head of its fold
        index = {key: row for row, key in enumerate(zip(pairs.target, pairs.ground, strict=True))}
        heads = [(fit(timed.rows(known), cuts), new) for known, new in folds(pairs, 0)]
        found, used = [], []
        for sample in track(load_dataset(alone).samples, "Rating"):
            (one,) = timed_objects([sample])
            used.append(row := index[one.extra["target"], one.extra["ground"]])
            predictor.search_time_head.load_state_dict(
                next(h for h, new in heads if new[row]).state_dict()
            )
            (rating,) = predictor.rate(sample.image, rle.decode(one.segmentation))
            found.append(
                [rating.search_time_s, *(rating.search_time_interval_s or ()), rating.rank]
            )
        rows[f"{len(used)} alone"] = scores(np.array(found), timed.seconds[used], cuts)
        rows["the same, in shared scenes"] = scores(runs[0][used], timed.seconds[used], cuts)
    show(rows)

    # What `compare` claims: the order of two targets, over the same grounds.
    means = pairs.assign(ours=np.log(runs[0][:, 0]), true=np.log(timed.seconds))
    means = means.groupby("target")[["ours", "true"]].mean()
    ours, true = (np.subtract.outer(*[means[key].to_numpy()] * 2) for key in means)
    bands = {"under the margin": (ours > 0) & (ours < np.log(MARGIN))}
    bands["over the margin"] = ours >= np.log(MARGIN)
    show({k: {"pairs": v.sum(), "in order": np.mean(true[v] > 0)} for k, v in bands.items()})


def baselines(butterflies: Path) -> None:
    """Each measure's best setting and sign are chosen on all the data, which favours it."""
    samples, values = load_dataset(butterflies).samples, defaultdict(list)
    for sample in track(samples, "Measuring"):
        photo, union = read_photo(sample.image), sample.mask()
        assert union is not None
        for one in timed_objects([sample]):
            mask = rle.decode(one.segmentation).copy(order="C")
            values["area", ""].append(mask.sum())
            for sigma in (1, 2, 3, 5, 8):
                for channel, value in zip("Lab", gabrat(photo, mask, sigma), strict=True):
                    values[f"GabRat {channel}", f"sigma {sigma}"].append(value)
            for band in (0.1, 0.3, 1, 2):
                colour, luminance = surround_distances(photo, mask, union, band)
                values["colour distance", f"band {band}"].append(colour)
                values["luminance distance", f"band {band}"].append(luminance)
    true = pd.Series(one.search_time_s for one in timed_objects(samples))
    print(pd.DataFrame(values).corrwith(true, method="spearman").round(3).to_string())


def from_lab(lab: np.ndarray) -> np.ndarray:
    rgb = cv2.cvtColor(lab.astype(np.float32), cv2.COLOR_Lab2RGB)
    return np.rint(rgb.clip(0, 1) * 255).astype(np.uint8)


def edited(photo: np.ndarray, mask: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Three copies that should be quicker, and three that should be the same."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    cutout, centre = cut_out(photo, mask * np.uint8(255)), (x + width / 2, y + height / 2)
    larger, grown = place(photo, cutout, centre, 1.4 * width, 0)
    yield "larger", larger, grown | mask
    lab = to_lab(photo)
    away = lab[mask].mean(0) - lab[~mask].mean(0)
    for name, step in (("colour", away * (0, 1, 1)), ("lightness", away * (1, 0, 0))):
        moved = from_lab(lab + 15 * step / np.linalg.norm(step))
        yield name, np.where(mask[..., None], moved, photo), mask
    yield "mirror", photo[:, ::-1].copy(), mask[:, ::-1]
    Image.fromarray(photo).save(file := io.BytesIO(), "jpeg", quality=85)
    yield "JPEG", np.asarray(Image.open(file)), mask
    doubled = cv2.resize(photo, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    yield "doubled", doubled, mask.repeat(2, 0).repeat(2, 1)


def edits(model: str, datasets: list[Path], count: int) -> None:
    predictor = Predictor(model)

    def seconds(photo: np.ndarray, mask: np.ndarray) -> float:
        return float(predictor.search_times(photo, [mask])[0])

    for folder in datasets:
        samples = [sample for sample in load_dataset(folder).samples if sample.annotations]
        ratios, times = defaultdict(list), []
        for index in track(np.random.default_rng(0).permutation(len(samples))[:count], "Editing"):
            photo = read_photo(samples[index].image)
            outline = max((one.segmentation for one in samples[index].annotations), key=rle.area)
            mask = np.ascontiguousarray(rle.decode(outline))
            times.append(seconds(photo, mask))
            for name, *copy in edited(photo, mask):
                ratios[name].append(seconds(*copy) / times[-1])
        print(folder, "quartiles in seconds:", np.quantile(times, [0.25, 0.5, 0.75]).round(2))
        change = pd.DataFrame(ratios) - 1
        figures = {"falls": (change < 0).mean(), "median": change.median()}
        figures |= {"under 5%": (change.abs() < 0.05).mean(), "largest": change.abs().max()}
        show(pd.DataFrame(figures).T.to_dict())


def planted(model: str, grounds: Path, count: int) -> None:
    """An ellipse of a ground, given one giveaway and no other."""
    head = Predictor(model, device="cpu").search_time_head
    photos, rng = find_photos([grounds]), np.random.default_rng(0)
    rows, columns = np.indices(shape := (352, 544))
    right = defaultdict(list)
    for number in track(range(count), "Planting"):
        photo = read_photo(photos[number % len(photos)][1])
        lab = to_lab(cv2.resize(photo, shape[::-1], interpolation=cv2.INTER_AREA))
        (y, x), radius = rng.uniform(60, np.subtract(shape, 60)), rng.uniform(15, 35)
        depth = radius - np.hypot(columns - x, 1.3 * (rows - y))
        cos, sin = np.cos(turn := rng.uniform(0, 2 * np.pi)), np.sin(turn)
        spot = np.hypot(columns - x - cos * radius / 2, rows - y - sin * radius / 2.6) / radius
        stripes = np.sign(np.sin(columns * cos + rows * sin)) * (depth > 4)
        rim = (depth > 0) & (depth < 2.5)
        changes = {
            "colour": (depth > 0)[..., None] * np.array([0, 25 * cos, 25 * sin]),
            "edge": rim[..., None] * np.array([40, 0, 0]),
            "pattern": stripes[..., None] * np.array([30, 0, 0]),
            "spot": (spot < 0.22)[..., None] * np.array([25, 40 * cos, 40 * sin]),
        }
        target = torch.tensor(depth > 0).float()
        for kind, change in changes.items():
            pixels = torch.tensor(from_lab(lab + change)).permute(2, 0, 1) / 255
            found = giveaway(BackgroundStats(pixels[None], target[None]), target, head, shape)
            if kind == "spot":
                x0, y0, x1, y1 = map(round, found.box)
                right[kind].append(spot[y0:y1, x0:x1].flat[found.parts.argmax()] < 0.33)
            else:
                right[kind].append(found.shares[kind] == max(found.shares.values()) > 0)
    show({"right": {kind: float(np.mean(hits)) for kind, hits in right.items()}})


def speed(model: str, targets: Path, animals: Path, count: int) -> None:
    """`rate` on each photo of `targets`, in turn with `predict` on one of `animals`."""
    predictor, times = Predictor(model), []
    samples = (load_dataset(folder).samples[:count] for folder in (targets, animals))
    for rated, predicted in zip(*samples, strict=False):
        photo, mask, other = read_photo(rated.image), rated.mask(), read_photo(predicted.image)
        assert mask is not None
        start = time.perf_counter()
        predictor.rate(photo, mask)
        middle = time.perf_counter()
        predictor(other)
        times.append({"rate": middle - start, "predict": time.perf_counter() - middle})
    show({"median seconds": pd.DataFrame(times).median().to_dict()})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=("accuracy", "baselines", "edits", "giveaways", "speed"))
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--alone", type=Path)
    parser.add_argument("--count", type=int, default=44)
    args = parser.parse_args()
    first, *folders = args.inputs
    match args.part, [*map(Path, folders)]:
        case "accuracy", [butterflies]:
            accuracy(first, butterflies, args.alone)
        case "baselines", []:
            baselines(Path(first))
        case "edits", [_, *_] as datasets:
            edits(first, datasets, args.count)
        case "giveaways", [grounds]:
            planted(first, grounds, args.count)
        case "speed", [targets, animals]:
            speed(first, targets, animals, args.count)
        case _:
            parser.error(f"wrong inputs for {args.part}")


if __name__ == "__main__":
    main()
