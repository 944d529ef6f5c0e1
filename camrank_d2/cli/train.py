"""`camrank train`, which is also `tools/train_net.py`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

CONTEXT = {"ignore_unknown_options": True}  # so that a value may be negative


def command(
    config_file: Annotated[
        str, typer.Option(metavar="FILE", help="A config, or a shipped one's file name.")
    ],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY VALUE]...", help="Changes to the config.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run in OUTPUT_DIR.")
    ] = False,
    eval_only: Annotated[
        bool, typer.Option("--eval-only", help="Score MODEL.WEIGHTS, or OUTPUT_DIR's model.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in OUTPUT_DIR.")
    ] = False,
    show_samples: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Only draw augmented samples, with their labels."),
    ] = None,
    num_gpus: Annotated[
        int, typer.Option(min=0, help="Processes on each machine; with MODEL.DEVICE cpu, on gloo.")
    ] = 1,
    num_machines: Annotated[int, typer.Option(min=1)] = 1,
    machine_rank: Annotated[int, typer.Option(min=0, help="This machine's number.")] = 0,
    dist_url: Annotated[str, typer.Option(help="tcp://FIRST_MACHINE:PORT")] = "auto",
) -> None:
    """Train or evaluate a model from a config."""
    settings = settings or []
    if unknown := [word for word in settings if word.startswith("--")]:
        raise typer.BadParameter(f"there is no option {unknown[0]}")

    from ..checkpoint.loading import check_device
    from ..config import load_config
    from ..engine.runs import run
    from ..utils.distributed import launch

    cfg = load_config(config_file, settings)
    if show_samples:
        from ..datasets.contact_sheet import MARK, save_sheet
        from ..engine.samples import first_samples
        from ..utils.folders import claim_file

        if show_samples.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise typer.BadParameter("--show-samples must be a .png or .jpg file")
        claim_file(show_samples, overwrite, mark=MARK.encode())
        save_sheet(first_samples(cfg), show_samples)
        typer.echo(f"Wrote {show_samples}")
        return
    if num_gpus == 0:
        cfg.MODEL.DEVICE = "cpu"
    elif num_gpus > 1 and "MODEL.DEVICE" not in settings:
        cfg.MODEL.DEVICE = "cuda"
    if num_gpus <= 1:
        check_device(cfg.MODEL.DEVICE)
    main = partial(run, cfg, resume=resume, eval_only=eval_only, overwrite=overwrite)
    launch(main, cfg.MODEL.DEVICE, max(num_gpus, 1), num_machines, machine_rank, dist_url)
