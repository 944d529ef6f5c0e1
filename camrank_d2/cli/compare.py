"""`camrank compare`."""

import zlib
from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .model_options import Backbone, Device, Model, Overwrite

MOST_TARGETS = 200


def command(
    targets: Annotated[
        list[Path],
        typer.Argument(
            metavar="TARGET...", help="Cut-outs with a transparent background, or folders of them."
        ),
    ],
    grounds: Annotated[Path, typer.Option(metavar="DIR", help="Photos with no target in them.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the results.")],
    size: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Give each target the area of a square this share of the ground's width.  "
            "[default: 0.05]",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        typer.Option(min=0, help="Or keep their own sizes: ground pixels to a cut-out's pixel."),
    ] = None,
    places: Annotated[int, typer.Option(min=5, max=1000, help="How many on each ground.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="Of the places and angles.")] = 0,
    model: Model = "small",
    device: Device = None,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Lay each cut-out on every ground, and say which would take people longest to find."""
    import numpy as np

    from ..inference.startup import quick_imports
    from ..io.folders import check_folder, new_folder
    from ..io.images import read_photo
    from ..io.photos import find_photos
    from ..io.progress import track
    from ..labels.trials import Design, Layout, Sizing
    from ..metrics.comparison import compare_times
    from ..report.comparison import Study, write_comparison

    if size is not None and scale is not None:
        raise CamrankError("--size and --scale both set the targets' size; choose one")
    check_folder(output, overwrite, [*targets, grounds], command="compare")
    files, photos = find_photos(targets), find_photos([grounds])
    if len(files) > MOST_TARGETS:
        raise CamrankError(f"{len(files)} targets are too many; compare up to {MOST_TARGETS}")
    cutouts = {path.resolve() for _, path in files}
    if not (photos := [(name, path) for name, path in photos if path.resolve() not in cutouts]):
        raise CamrankError(f"{grounds} holds only the targets; give a folder of backgrounds")
    designs = [Design.read(name, path) for name, path in files]
    sizing = Sizing(scale=scale) if size is None else Sizing(size)
    for _, path in photos:  # a fault should not wait until minutes have gone
        read_photo(path, 64)
        sizing.widths(designs, path)
    with quick_imports():
        import torch

        from ..inference.looks import cues_of
        from ..inference.predictor import Predictor
        from ..inference.rater import timer_of

    predictor = Predictor(model, device=device, backbone=backbone)
    timer = timer_of(predictor)
    times = np.zeros((len(designs), len(photos), places))
    examples = []
    for ground, design in track(list(np.ndindex(len(photos), len(designs))), "Comparing"):
        if design == 0:  # by name, so that another ground in the folder moves no place on this one
            name, path = photos[ground]
            layout = Layout(path, designs, sizing, places, [seed, zlib.crc32(ascii(name).encode())])
        for group, scene, masks in layout.scenes(design):
            cues = torch.from_numpy(cues_of(predictor.model, scene, masks))
            times[design, ground, group] = timer(cues).seconds.cpu().numpy()
        if ground == 0:
            examples.append(Study.example(scene, masks[0]))

    names = [name for name, _ in photos]
    study = Study([d.name for d in designs], names, examples, sizing, places, seed)
    inputs = [path for _, path in (*files, *photos)]
    with new_folder(output, overwrite, inputs, command="compare") as folder:
        cuts, factors = timer.cuts.tolist(), timer.factors.tolist()
        verdict = write_comparison(
            folder, study, compare_times(times, seed), predictor.about, cuts, factors
        )
    typer.echo(f"{verdict}\nOpen {output / 'report.html'}")
