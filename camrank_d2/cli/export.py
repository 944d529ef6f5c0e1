"""`camrank export`."""

from pathlib import Path
from typing import Annotated

import typer

from .model_options import Backbone, Model, Overwrite


def command(
    output: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    model: Model = "small",
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as one ONNX file, and check it against torch."""
    from ..utils.folders import atomic_write, claim_file

    claim_file(output, overwrite, [Path(model)], mark=rb"rank_names(?s:.*)trained_on\x12")

    from ..export import export_onnx
    from ..predictor import BatchPredictor

    predictor = BatchPredictor(model, device="cpu", precision="float32", backbone=backbone)
    content, counts = export_onnx(predictor.model, predictor.about)
    with atomic_write(output) as partial:
        partial.write_bytes(content)
    seen = f", keeping {', '.join(map(str, counts))} instances" if counts else ""
    size = predictor.model.size
    typer.echo(f"Wrote {output}, for {size} x {size} RGB input.")
    typer.echo(f"ONNX Runtime agrees with torch on three generated scenes{seen}.")
