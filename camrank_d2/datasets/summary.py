"""What a dataset holds, in a few lines."""

from collections import Counter

from ..io.dataset import Dataset


def summary(dataset: Dataset) -> str:
    samples = dataset.samples
    annotations = [annotation for sample in samples for annotation in sample.annotations or ()]
    ranks = Counter(annotation.rank for annotation in annotations if not annotation.crowd)
    origin = dataset.info.get("instances_derived_from")
    counts = {
        "images": len(samples),
        "  with a mask": sum(sample.has_mask for sample in samples),
        "  with instance labels": sum(sample.annotations is not None for sample in samples),
        "  with no object": sum(sample.annotations == () for sample in samples),
        "  with a fixation map": sum(sample.fixation_file is not None for sample in samples),
        "instances" + (f" (derived from {origin})" if origin else ""): ranks.total(),
        **{f"  rank {k}, {name}": ranks[k] for k, name in enumerate(dataset.rank_names, 1)},
        "  unranked": ranks[None],
    }
    notes = []
    if crowds := len(annotations) - ranks.total():
        counts["crowds (iscrowd)"] = crowds
        notes.append(
            "Crowds are not trained or ranked as objects. If these are CVAT's brush masks, use "
            "`camrank convert --crowds-as-objects`."
        )
    width = max(map(len, counts))
    return "\n".join([f"{label:<{width}} {count:>6}" for label, count in counts.items()] + notes)
