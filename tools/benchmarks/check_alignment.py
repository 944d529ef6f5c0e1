"""How often `label` stops at a wrong geometry, and at a right one, on real gaze.

python check_alignment.py OSIE/test    # Imgs, Instance and gaze.csv; images of 800x600
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from camrank_d2.datasets.readers import read_source
from camrank_d2.errors import CamrankError
from camrank_d2.studies.experiment import Display, LogOptions
from camrank_d2.studies.experiment.alignment import check_alignment
from camrank_d2.studies.experiment.log import on_samples
from camrank_d2.studies.gaze.logs import read_logs
from camrank_d2.utils.findings import Findings

SIZE = (800, 600)
FAULTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "as recorded": lambda t: t,
    "origin at the bottom left": lambda t: t.assign(y=600 - t.y),
    "centred on 1024x768": lambda t: t.assign(x=t.x + 112, y=t.y + 84),
    "shifted by 60, 45 px": lambda t: t.assign(x=t.x + 60, y=t.y + 45),
    "one observer's origin at the bottom left": lambda t: t.assign(
        y=t.y.mask(t.observer == t.observer.iloc[0], 600 - t.y)
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[8, 24])
    parser.add_argument("--draws", type=int, default=25)
    args = parser.parse_args()
    samples = read_source(args.split, None, Findings()).samples
    log = on_samples(read_logs([args.split / "gaze.csv"], LogOptions(), []), samples, [])

    def stops(rows: pd.DataFrame) -> bool:
        placed = rows[["x", "y"]].to_numpy() / SIZE
        try:
            check_alignment(log, rows, placed, samples, Display(None, None, "top-left", "pixels"))
        except CamrankError:
            return True
        return False

    print("| gaze |", *(f"{count} images |" for count in args.images))
    print("|---" * (len(args.images) + 1) + "|")
    for name, fault in FAULTS.items():
        rng, rows, cells = np.random.default_rng(0), fault(log.rows), []
        for count in args.images:
            draws = [rng.permutation(len(samples))[:count] for _ in range(args.draws)]
            cells += [f"{np.mean([stops(rows[rows['sample'].isin(d)]) for d in draws]):.0%} |"]
        print(f"| {name} |", *cells)


if __name__ == "__main__":
    main()
