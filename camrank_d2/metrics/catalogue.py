"""The metrics' names: their family, their order in tables, their symbols and their protocol."""

from collections.abc import Iterable

_NAMES = {
    "mask": "mask_images S wF meanF maxF adpF meanE maxE adpE MAE "
    "empty_images false_alarm_pixels false_alarm_images",
    "rank": "false_alarm_instances rank_images r_MAE r_MAE_background rank_MAE "
    "missed_objects false_objects AP AP50 AP75 AP_rank "
    "matched_instances rank_accuracy rank_spearman "
    "timed_instances timed_out_instances time_spearman time_error_factor time_in_interval",
    "fixation": "fixation_images SIM CC EMD KLD point_images NSS AUC_J AUC_B sAUC",
    "uncertainty": "uncertainty_images error_AUROC error_AUROC_baseline AUSE AUSE_baseline "
    "quality_spearman quality_spearman_baseline raw_MAE mean_uncertainty mean_uncertainty_baseline",
}
_FAMILY = {name: family for family, names in _NAMES.items() for name in names.split()}
_PLACE = {name: place for place, name in enumerate(["images", *_FAMILY])}

FAMILIES = tuple(_NAMES)
SLOW = ("EMD", "AUC_B", "sAUC")
NEED_POINTS = ("NSS", "AUC_J", "AUC_B", "sAUC")
SYMBOLS = {"S": r"$S_\alpha$", "wF": r"$F_\beta^w$", "MAE": "$M$", "r_MAE": r"$r_\mathrm{MAE}$"}
for _kind in ("mean", "max", "adp"):
    SYMBOLS[f"{_kind}F"] = rf"$F_\beta^\mathrm{{{_kind}}}$"
    SYMBOLS[f"{_kind}E"] = rf"$E_\phi^\mathrm{{{_kind}}}$"

# Each count, with the per-image value whose presence it counts.
IMAGE_COUNTS = {
    "mask_images": "S",
    "empty_images": "false_alarm_images",
    "rank_images": "r_MAE",
    "fixation_images": "CC",
    "point_images": "NSS",
    "uncertainty_images": "raw_MAE",
}
COUNTS = ("images", *IMAGE_COUNTS, "matched_instances", "timed_instances", "timed_out_instances")
METRICS = [name for name in _FAMILY if name not in COUNTS]

# What a reader needs to know of the metrics, by a name that shows they were computed.
PROTOCOL = {
    "mask_images": "Masks: each map min-max stretched, means over the images with an object; "
    "maxF and maxE at one threshold for the whole set.",
    "empty_images": "Empty scenes: scored apart, on the raw probability above 0.5.",
    "rank_images": "Ranks: r_MAE over all pixels, mean over images; "
    "r_MAE_background is the score of predicting nothing.",
    "missed_objects": "Missed and false objects: means per image, matched at mask IoU 0.5.",
    "AP": "Instances: COCO mask AP in 0..100, class-agnostic unless it names a rank; "
    "ranks are compared on instances matched at IoU 0.5.",
    "timed_instances": "Search times: on instances matched at IoU 0.5; a time that is a lower "
    "bound counts only where it settles the order, or shows the prediction too short.",
    "fixation_images": "Fixation maps: the MIT benchmark's definitions; EMD in cells of 32 px.",
    "point_images": "Fixation points: AUC_B and sAUC over 100 seeded splits, in steps of 0.1.",
    "uncertainty_images": "Uncertainty: AUROC and AUSE over the pooled pixels of all images; "
    "_baseline is the same metric for 2p(1 - p).",
}


def _stem(name: str) -> str:
    """AP_rank1, AP_rank2, ... share one entry."""
    return "AP_rank" if name.startswith("AP_rank") else name


def family_of(name: str) -> str | None:
    return _FAMILY.get(_stem(name))


def in_order(names: Iterable[str]) -> list[str]:
    """Distinct names in table order."""
    return sorted(set(names), key=lambda n: (_PLACE.get(_stem(n), len(_PLACE)), len(n), n))


def direction(name: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 for a metric that no method competes on."""
    if name in COUNTS or name.startswith(("r_MAE_background", "mean_uncertainty", "time_in_")):
        return 0
    errors = ("false_", "missed_", "EMD", "KLD", "AUSE", "time_error")
    return -1 if name.endswith("MAE") or name.startswith(errors) else 1
