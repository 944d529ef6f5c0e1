"""`camrank scenes`."""

from pathlib import Path
from typing import Annotated

import typer

from .model_options import Overwrite


def command(
    animals: Annotated[
        list[Path],
        typer.Argument(
            metavar="ANIMALS...",
            help="Folders of cut-outs with a transparent background, or datasets with instances.",
        ),
    ],
    grounds: Annotated[
        list[Path], typer.Option(metavar="DIR", help="Photos with no animal. Repeat it for more.")
    ],
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the dataset.")],
    count: Annotated[int, typer.Option(min=0, help="Scenes, besides each bare ground.")] = 500,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a training set by pasting animals, at small sizes, on empty photos."""
    from ..datasets.cutouts import read_cutout
    from ..datasets.pasted_scenes import animals_in, write_pasted_scenes
    from ..io.dataset import ANNOTATIONS, load_dataset
    from ..media.photos import find_photos
    from ..utils.folders import new_folder

    empty = [path for _, path in find_photos(grounds)]
    with new_folder(output, overwrite, [*animals, *grounds], command="scenes") as staging:
        pools = [
            animals_in(load_dataset(source).samples)
            if (source / ANNOTATIONS).is_file()
            else [read_cutout(path) for _, path in find_photos([source])]
            for source in animals
        ]
        write_pasted_scenes(staging, pools, empty, count, seed)
    typer.echo(f"Wrote {count} pasted scenes and {len(empty)} bare grounds to {output}")
