"""`camrank predict`."""

import math
import os
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .model_options import Backbone, Device, Model, Overwrite


class Maps(str, Enum):
    all = "all"
    found = "found"
    none = "none"


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="Photos, videos, folders, a dataset or a COCO file."
        ),
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")],
    model: Model = "small",
    only: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Only these of mask, fixation, uncertainty, instances."),
    ] = None,
    score_threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The least score of an object.  [default: the model's]"),
    ] = None,
    device: Device = None,
    precision: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    backbone: Backbone = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Search a large photo in tiles, for small animals.")
    ] = False,
    maps: Annotated[Maps, typer.Option(help="Which photos get full-size maps.")] = Maps.all,
    frames_per_second: Annotated[
        float, typer.Option(min=0.001, max=1000, help="How many frames of a video to look at.")
    ] = 1.0,
    sequence_gap: Annotated[
        int,
        typer.Option(
            min=0, max=10**6, metavar="SECONDS", help="The longest pause within a sequence."
        ),
    ] = 60,
    copy_found: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy the files with an animal to here.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with a stopped run, or add new files to one.")
    ] = False,
    overwrite: Overwrite = False,
    num_gpus: Annotated[
        int, typer.Option(min=1, help="Processes on each machine; with --device cpu, on gloo.")
    ] = 1,
    num_machines: Annotated[int, typer.Option(min=1)] = 1,
    machine_rank: Annotated[int, typer.Option(min=0, help="This machine's number.")] = 0,
    dist_url: Annotated[str, typer.Option(help="tcp://FIRST_MACHINE:PORT")] = "auto",
) -> None:
    """Find, outline and rank the camouflaged objects in photos and videos."""
    from ..survey.copying import check_target
    from ..survey.inputs import find_inputs
    from ..survey.resuming import check_output

    if resume and overwrite:
        raise CamrankError(
            "--resume keeps earlier results and --overwrite removes them; choose one"
        )
    if not math.isfinite(frames_per_second):
        raise typer.BadParameter("--frames-per-second must be a number")
    if copy_found:
        check_target(copy_found, inputs, output)
    if machine_rank == 0 and os.environ.get("RANK", "0") == "0":
        check_output(output, inputs, resume, overwrite)  # before the seconds that loading takes
    files = find_inputs(inputs)

    import torch

    from ..survey.run import Survey, run_survey
    from ..utils.distributed import launch, under_torchrun

    is_shared = under_torchrun() or num_gpus * num_machines > 1
    if is_shared and device is None:
        device = "cuda" if num_gpus > 1 or torch.cuda.is_available() else "cpu"
    options = {
        "device": device,
        "outputs": None if only is None else [name.strip() for name in only.split(",")],
        "score_threshold": score_threshold,
        "precision": precision,
        "backbone": backbone,
        "thorough": thorough,
    }
    survey = Survey(
        inputs,
        files,
        output,
        model,
        options,
        maps.value,
        frames_per_second,
        sequence_gap,
        copy_found,
        resume,
        overwrite,
    )
    kind = "cuda" if is_shared and device != "cpu" else "cpu"
    launch(partial(run_survey, survey), kind, num_gpus, num_machines, machine_rank, dist_url)
