"""`camrank predict`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import CamrankError
from .model_options import Backbone, Model, Overwrite


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Photos, folders, a dataset or a COCO file."),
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
    device: Annotated[
        str | None, typer.Option(help="cpu or cuda.  [default: a GPU if any]")
    ] = None,
    precision: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Find, outline and rank the camouflaged objects in photos."""
    from ..io.dataset import given_dataset
    from ..io.folders import check_folder, claim_folder
    from ..io.photos import find_photos

    dataset = given_dataset(inputs)
    photos = [(s.name, s.image) for s in dataset.samples] if dataset else find_photos(inputs)
    if not overwrite and output.exists():
        check_folder(output, False, inputs)  # refuse before the seconds that loading takes

    from ..inference.batch import predict_into
    from ..inference.predictor import Predictor

    predictor = Predictor(
        model,
        device=device,
        outputs=None if only is None else [name.strip() for name in only.split(",")],
        score_threshold=score_threshold,
        precision=precision,
        backbone=backbone,
    )
    if dataset and not dataset.category_ids(predictor.about.rank_names):
        raise CamrankError(
            f"{inputs[0]}: its categories are neither one nor the model's ranks, so the results "
            "cannot have its ids; give the folder of its photos instead"
        )
    claim_folder(output, overwrite, inputs, command="predict")
    failures = predict_into(output, predictor, photos, dataset)
    for _, reason in failures:
        typer.echo(f"error: {reason}", err=True)
    done = len(photos) - len(failures)
    typer.echo(f"Predicted {done} of {len(photos)} photos. Open {output / 'report.html'}")
    raise typer.Exit(1 if failures else 0)
