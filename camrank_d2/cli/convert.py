"""`camrank convert`: label folders or COCO JSON to a dataset."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..errors import CamrankError
from .model_options import load_predictor

Images = Annotated[
    Path | None, Option(help="The folder of photos, where it is not in the usual place.")
]
RankMap = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE=RANK,...",
        help="Ranks for grey values, #rrggbb colours or COCO categories. 1 is the hardest.",
    ),
]
Folder = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME",
        help="What a folder of the source holds: image, mask, fixation, instance, rank, or ignore.",
    ),
]
NumRanks = Annotated[int | None, Option(min=1, max=255, help="How many ranks there are (3).")]
AllowMissing = Annotated[
    bool, Option("--allow-missing", help="A photo may lack a label file that others have.")
]


def command(
    output: Annotated[Path, Option(help="The dataset folder to write.")],
    src: Annotated[
        Path | None,
        Argument(
            help="A folder with Imgs and GT, Fix, Instance or Rank; a COCO file; "
            "a folder of LabelMe, YOLO or VOC labels; or a reviewed prediction folder."
        ),
    ] = None,
    negatives: Annotated[
        list[Path] | None, Option(help="A folder of photos with nothing in them. May be repeated.")
    ] = None,
    images: Images = None,
    folder: Folder = None,
    rank_map: RankMap = None,
    num_ranks: NumRanks = None,
    instances_from_masks: Annotated[
        bool, Option("--instances-from-masks", help="Guess instances where there is only a mask.")
    ] = False,
    outline_boxes: Annotated[
        str | None,
        Option(metavar="MODEL", help="Let this model outline objects that have only a box."),
    ] = None,
    resize_labels: Annotated[
        bool, Option("--resize-labels", help="Scale label images to the size of their photos.")
    ] = False,
    white: Annotated[
        Literal["object", "ignore"] | None,
        Option(help="What 255 means in masks and instance images that number objects from 1."),
    ] = None,
    crowds_as_objects: Annotated[
        bool, Option("--crowds-as-objects", help="Take iscrowd annotations for single objects.")
    ] = False,
    allow_missing: AllowMissing = False,
    skip_empty: Annotated[
        bool, Option("--skip-empty", help="Leave out images that show no object.")
    ] = False,
    skip_faulty: Annotated[
        bool, Option("--skip-faulty", help="Leave out images with a fault, and list them.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
) -> None:
    """Make a dataset from folders of label images, COCO JSON or reviewed predictions."""
    from ..datasets.convert import convert
    from ..datasets.readers import SourceOptions
    from ..datasets.summary import summary

    if src is None and not negatives:
        raise CamrankError("give a folder of labels or a COCO file to convert, or --negatives")
    options = SourceOptions(
        images,
        parse_rank_map(rank_map),
        num_ranks,
        allow_missing,
        resize_labels,
        white,
        crowds_as_objects,
        parse_folders(folder),
    )
    dataset, warnings = convert(
        src,
        output,
        options,
        instances_from_masks=instances_from_masks,
        outliner=load_predictor(outline_boxes, None, None).outline if outline_boxes else None,
        negatives=negatives or (),
        skip_empty=skip_empty,
        skip_faulty=skip_faulty,
        overwrite=overwrite,
    )
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"{summary(dataset)}\nWrote {output}")


def parse_folders(given: list[str] | None) -> dict[str, str]:
    if not all("=" in pair.strip("=") for pair in given or ()):
        raise CamrankError("--folder takes ROLE=NAME, as in rank=levels")
    return {name: role for role, name in (pair.split("=", 1) for pair in given or ())}


def parse_rank_map(given: list[str] | None) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for pair in filter(str.strip, ",".join(given or ()).split(",")):
        name, _, rank = (part.strip() for part in pair.rpartition("="))
        if not name or not rank.isdecimal() or int(rank) > 255:
            raise CamrankError(f"--rank-map takes VALUE=RANK, as in 255=1,128=2; not {pair}")
        if ranks.setdefault(name, int(rank)) != int(rank):
            raise CamrankError(f"--rank-map gives {name} two ranks")
    return ranks
