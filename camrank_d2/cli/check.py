"""`camrank check`: every fault of a dataset at once."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..errors import CamrankError
from .convert import AllowMissing, Folder, Images, NumRanks, RankMap, parse_folders, parse_rank_map


def command(
    dataset: Annotated[
        list[Path],
        Argument(
            help="A dataset, or anything that convert reads. Several, or a folder with train and "
            "test, are also compared with each other."
        ),
    ],
    sheet: Annotated[
        Path | None,
        Option(help="Where to save the contact sheet (.jpg or .png). Default: a temporary file."),
    ] = None,
    images: Images = None,
    folder: Folder = None,
    rank_map: RankMap = None,
    num_ranks: NumRanks = None,
    allow_missing: AllowMissing = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier sheet.")] = False,
) -> None:
    """List a dataset's faults, count its ranks and draw a contact sheet."""
    from ..datasets.audit import audit
    from ..datasets.contact_sheet import MARK, contact_sheet, save_sheet
    from ..datasets.readers import SourceOptions
    from ..datasets.summary import summary
    from ..utils.folders import claim_file

    if sheet:
        if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise CamrankError(f"{sheet}: the contact sheet must be a .jpg or .png file")
        claim_file(sheet, overwrite, dataset, mark=MARK.encode())
    options = SourceOptions(
        images, parse_rank_map(rank_map), num_ranks, allow_missing, folders=parse_folders(folder)
    )
    datasets, findings = audit(dataset, options)
    for path, found in datasets.items():
        print(f"{path}\n{summary(found)}\n")
    for kind, lines in (("warning", findings.warnings), ("fault", findings.faults)):
        for line in lines:
            print(f"{kind}: {line}")
    print(f"faults: {len(findings.faults)}, warnings: {len(findings.warnings)}")
    if any(found.samples for found in datasets.values()):
        sheet = sheet or Path(tempfile.mkdtemp(prefix="camrank-")) / "contact-sheet.jpg"
        save_sheet(contact_sheet(list(datasets.values()), findings), sheet)
        print(f"Contact sheet: {sheet}")
    if findings.faults:
        raise Exit(1)
