import numpy as np
import pandas as pd
from support.drawn import save
from support.timed import disc, ground, tinted

NAME = "phal\udce8ne"  # Latin-1 bytes, which are not UTF-8


def test_rate_and_compare_take_names_of_any_bytes(camrank, timed_model, tmp_path):
    photo = save(tmp_path / "grounds" / f"{NAME}.png", tinted(ground(1), disc(), 40))
    model, out = ("--model", timed_model, "--output"), tmp_path / "rated"
    assert camrank("rate", photo, "--box", "80,70,120,110", *model, out)[0] == 0
    assert (out / pd.read_csv(out / "ratings.csv").picture[0]).is_file()

    for name in (NAME, "moth"):
        save(tmp_path / "targets" / f"{name}.png", np.dstack([ground(2), disc() * np.uint8(255)]))
    given = (tmp_path / "targets", "--grounds", photo.parent, "--places", 5)
    assert camrank("compare", *given, *model, tmp_path / "compared")[0] == 0
    assert len(pd.read_csv(tmp_path / "compared" / "order.csv")) == 2
