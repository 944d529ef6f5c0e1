"""From predictions to figures: the one pipeline that the evaluators and `camrank score` share.

scorer = Scorer(dataset)
figures = summarise(scorer.score(outputs_for(sample), sample) for sample in dataset.samples)
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..errors import CamrankError
from ..io.dataset import Dataset, Sample
from ..structures import rle
from ..structures.prediction import Instance, Prediction, to_bytes
from . import fixation, mask, rank, search_time, uncertainty
from .catalogue import FAMILIES, IMAGE_COUNTS, in_order
from .matching import match
from .tally import ImageScores, Tally, Totals
from .truth import Truth, fit


class Scorer:
    """Scores the images of one dataset, in any order, by whatever both sides have.

    `quick` leaves out EMD, AUC-Borji and shuffled AUC.
    """

    def __init__(
        self, dataset: Dataset, families: Sequence[str] = FAMILIES, *, quick: bool = False
    ) -> None:
        if unknown := set(families) - set(FAMILIES):
            raise CamrankError(f"no metrics named {min(unknown)!r}: use {', '.join(FAMILIES)}")
        self.dataset, self.families, self.quick = dataset, tuple(families), quick
        self.num_ranks = len(dataset.rank_names)

    def score(self, outputs: Prediction, sample: Sample) -> ImageScores:
        self.check_ranks(outputs.rank_names)
        return self.compare(outputs, Truth(sample, self.num_ranks))

    def check_ranks(self, rank_names: Sequence[str]) -> None:
        """Ranks on two different scales cannot be compared."""
        if "rank" in self.families and 0 != len(rank_names) != self.num_ranks != 0:
            raise CamrankError(
                f"the predictions have {len(rank_names)} ranks but {self.dataset.root} has "
                f"{self.num_ranks}: label it with the same number, or leave out the rank metrics"
            )

    def compare(self, predicted: Prediction, truth: Truth) -> ImageScores:
        """Maps are rounded as the prediction folder stores them, so that both score alike."""
        scores = ImageScores(truth.sample.id, truth.sample.name)
        if {"mask", "uncertainty"} & set(self.families):
            self._mask_and_uncertainty(predicted, truth, scores)
        if "rank" in self.families:
            self._rank(predicted, truth, scores)
        if "fixation" in self.families and predicted.fixation is not None:
            gaze = to_bytes(predicted.fixation)
            scores.values |= self._fixation_map(gaze, truth.sample)
            scores.values |= self._fixation_points(gaze, truth.sample)
        return scores

    def _mask_and_uncertainty(self, predicted: Prediction, truth: Truth, out: ImageScores) -> None:
        if predicted.mask is None or truth.mask is None:
            return
        probability, results = fit(to_bytes(predicted.mask), truth.mask.shape), []
        if "mask" in self.families:
            results.append(mask.mask_scores(probability, truth.mask))
        if "uncertainty" in self.families and predicted.uncertainty is not None:
            doubt = fit(to_bytes(predicted.uncertainty), truth.mask.shape)
            results.append(uncertainty.uncertainty_scores(doubt, probability, truth.mask))
        for values, pooled in results:
            out.values |= values
            out.pooled |= pooled

    def _rank(self, predicted: Prediction, truth: Truth, out: ImageScores) -> None:
        sample, num_ranks = truth.sample, 0
        if truth.rank_map is not None and (ranks := predicted.rank_map) is not None:
            ranks = fit(ranks, truth.rank_map.shape, labels=True)
            out.values |= rank.rank_map_scores(ranks, truth.rank_map)
            num_ranks = self.num_ranks
        if predicted.instances is None:
            return
        if not sample.annotations and truth.mask is not None and not truth.mask.any():
            out.values["false_alarm_instances"] = float(bool(predicted.instances))
        if sample.annotations is not None:
            instances, candidates = (
                [_fit_instance(instance, (sample.height, sample.width)) for instance in group]
                for group in (predicted.instances, predicted.candidates)
            )
            out.matches = match(instances, candidates, sample.annotations, num_ranks)
            out.values |= {"missed_objects": out.matches.missed, "false_objects": out.matches.false}

    def _fixation_map(self, prediction: np.ndarray, sample: Sample) -> dict[str, float]:
        truth = sample.fixation()
        if truth is None or not truth.any():  # where nobody looked, there is no distribution
            return {}
        prediction = fit(prediction, truth.shape)
        metrics = {"SIM": fixation.sim, "CC": fixation.cc, "KLD": fixation.kld}
        if not self.quick:
            metrics["EMD"] = fixation.emd
        return {name: metric(prediction, truth) for name, metric in metrics.items()}

    def _fixation_points(self, prediction: np.ndarray, sample: Sample) -> dict[str, float]:
        shape = (sample.height, sample.width)
        pixels = fixation.fixated_pixels(sample.fixation_points or (), shape)
        if not len(pixels):
            return {}
        prediction = fit(prediction, shape)
        values = {
            "NSS": fixation.nss(prediction, pixels),
            "AUC_J": fixation.auc_judd(prediction, pixels),
        }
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
    """The flat object of figures. One that lacks its labels, or is undefined, is absent."""
    tally = images if isinstance(images, Tally) else Tally(images)
    return {"images": len(tally.rows), **figures_of(tally.totals())}


def figures_of(totals: Totals) -> dict[str, float]:
    columns = {key: values for key in totals.columns if len(values := totals.column(key))}
    found: dict[str, float | None] = {key: values.mean() for key, values in columns.items()}
    found |= {count: len(columns[key]) for count, key in IMAGE_COUNTS.items() if key in columns}
    for family in (mask, rank, search_time, uncertainty):
        found |= family.summarise(totals)
    return {
        key: value if isinstance(value, int) else float(value)
        for key in in_order(found)
        if (value := found[key]) is not None
    }


def _fit_instance(instance: Instance, shape: tuple[int, int]) -> Instance:
    if tuple(instance.segmentation["size"]) == shape:
        return instance
    resized = fit(instance.mask.astype(np.uint8), shape, labels=True)
    return replace(instance, segmentation=rle.encode(resized))
