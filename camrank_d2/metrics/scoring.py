"""From predictions to metrics: the pipeline that the evaluators and `camrank score` share."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from ..errors import CamrankError
from ..io.dataset import Dataset, Sample
from ..structures import rle
from ..structures.prediction import Instance, Prediction, to_bytes
from . import fixation, mask, rank, search_time, uncertainty
from .catalogue import FAMILIES, IMAGE_COUNTS, in_order
from .matching import match
from .tally import ImageScores, Tally, Totals


@dataclass(eq=False)
class Scorer:
    """Scores the images of one dataset, in any order, by whatever both sides have."""

    dataset: Dataset
    families: Sequence[str] = FAMILIES
    _: KW_ONLY
    quick: bool = False  # leave out EMD, AUC-Borji and shuffled AUC
    rank_files: Mapping[str, Path] = field(default_factory=dict)  # true rank images, by name

    def score(self, outputs: Prediction, sample: Sample) -> ImageScores:
        """Maps are rounded as the prediction folder stores them, so that both score alike."""
        self.check_ranks(outputs.rank_names)
        scores, read_mask = ImageScores(sample.id, sample.name), cache(sample.mask)
        wanted = {"mask", "uncertainty"}.intersection(self.families)
        if wanted and outputs.mask is not None and (truth := read_mask()) is not None:
            probability = _resize(to_bytes(outputs.mask), truth.shape)
            if "mask" in wanted:
                scores.update(*mask.mask_scores(probability, truth))
            if "uncertainty" in wanted and outputs.uncertainty is not None:
                uncertain = _resize(to_bytes(outputs.uncertainty), truth.shape)
                scores.update(*uncertainty.uncertainty_scores(uncertain, probability, truth))
        if "rank" in self.families:
            self._rank(outputs, sample, read_mask, scores)
        if "fixation" in self.families and outputs.fixation is not None:
            gaze = to_bytes(outputs.fixation)
            scores.values |= self._fixation_map(gaze, sample) | self._fixation_points(gaze, sample)
        return scores

    def check_ranks(self, rank_names: Sequence[str]) -> None:
        """Ranks on two different scales cannot be compared."""
        if "rank" in self.families and 0 != len(rank_names) != len(self.dataset.rank_names) != 0:
            raise CamrankError(
                f"the predictions have {len(rank_names)} ranks but {self.dataset.root} has "
                f"{len(self.dataset.rank_names)}: label it with the same number, "
                "or leave out the rank metrics"
            )

    def true_ranks(self, sample: Sample) -> np.ndarray | None:
        """(H, W) uint8 in 0..K, with the smaller object on top; None if one has no rank."""
        if sample.name in self.rank_files:
            return rank.read_ranks(self.rank_files[sample.name], len(self.dataset.rank_names))
        if not rank.is_ranked(sample):
            return None
        ranks = np.zeros((sample.height, sample.width), np.uint8)
        for annotation in sorted(sample.annotations or (), key=lambda a: -rle.area(a.segmentation)):
            ranks[rle.decode(annotation.segmentation)] = annotation.rank or 0
        return ranks

    def _rank(self, outputs: Prediction, sample: Sample, read: Callable, out: ImageScores) -> None:
        """`read` gives the true mask, which is decoded at most once."""
        ranks, num_ranks = outputs.rank_map if self.dataset.rank_names else None, 0
        if ranks is not None and (truth := self.true_ranks(sample)) is not None:
            out.values |= rank.rank_map_scores(_resize(ranks, truth.shape, labels=True), truth)
            num_ranks = len(self.dataset.rank_names)
        if outputs.instances is None:
            return
        if not sample.annotations and (true_mask := read()) is not None and not true_mask.any():
            out.values["false_alarm_instances"] = float(bool(outputs.instances))
        if sample.annotations is not None:
            instances, candidates = (
                [_resize_instance(instance, (sample.height, sample.width)) for instance in group]
                for group in (outputs.instances, outputs.candidates)
            )
            out.matches = match(instances, candidates, sample.annotations, num_ranks)
            out.values |= {"missed_objects": out.matches.missed, "false_objects": out.matches.false}

    def _fixation_map(self, prediction: np.ndarray, sample: Sample) -> dict[str, float]:
        truth = sample.fixation()
        if truth is None or not truth.any():  # where nobody looked, there is no distribution
            return {}
        prediction = _resize(prediction, truth.shape)
        metrics = {"SIM": fixation.sim, "CC": fixation.cc, "KLD": fixation.kld}
        metrics |= {} if self.quick else {"EMD": fixation.emd}
        return {name: metric(prediction, truth) for name, metric in metrics.items()}

    def _fixation_points(self, prediction: np.ndarray, sample: Sample) -> dict[str, float]:
        shape = (sample.height, sample.width)
        if not len(pixels := fixation.fixated_pixels(sample.fixation_points or (), shape)):
            return {}
        prediction = _resize(prediction, shape)
        values = {"NSS": fixation.nss(prediction, pixels)}
        values["AUC_J"] = fixation.auc_judd(prediction, pixels)
        if self.quick:
            return values
        # Seeded by name, so neither the order of images nor the number of processes matters.
        random = np.random.default_rng(zlib.crc32(sample.name.encode(errors="replace")))
        anywhere = random.integers(prediction.size, size=(fixation.SPLITS, len(pixels)))
        values["AUC_B"] = fixation.auc_sampled(prediction, pixels, anywhere)
        if (elsewhere := self._pool.draw(sample, len(pixels), random)) is not None:
            values["sAUC"] = fixation.auc_sampled(prediction, pixels, elsewhere)
        return values

    @cached_property
    def _pool(self) -> fixation.FixationPool:
        return fixation.FixationPool(self.dataset.samples)


def summarise(images: Iterable[ImageScores] | Tally) -> dict[str, float]:
    """The metrics by name. One that lacks its labels, or is undefined, is absent."""
    tally = images if isinstance(images, Tally) else Tally(images)
    return {"images": len(tally.rows), **figures_of(tally.totals())}


def figures_of(totals: Totals) -> dict[str, float]:
    columns = {key: values for key in totals.columns if len(values := totals.column(key))}
    found: dict[str, float | None] = {key: values.mean() for key, values in columns.items()}
    found |= {count: len(columns[key]) for count, key in IMAGE_COUNTS.items() if key in columns}
    for family in (mask, rank, search_time, uncertainty):
        found |= family.summarise(totals)
    defined = ((key, value) for key in in_order(found) if (value := found[key]) is not None)
    return {key: value if isinstance(value, int) else float(value) for key, value in defined}


def _resize(image: np.ndarray, shape: tuple[int, ...], *, labels: bool = False) -> np.ndarray:
    """A uint8 prediction at the ground truth's size: bilinear, or nearest for labels."""
    method = cv2.INTER_NEAREST_EXACT if labels else cv2.INTER_LINEAR
    return image if image.shape == shape else cv2.resize(image, shape[::-1], interpolation=method)


def _resize_instance(instance: Instance, shape: tuple[int, int]) -> Instance:
    if tuple(instance.segmentation["size"]) == shape:
        return instance
    resized = _resize(instance.mask.astype(np.uint8), shape, labels=True)
    return replace(instance, segmentation=rle.encode(resized))
