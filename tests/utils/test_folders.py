import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from support.drawn import contents

from camrank_d2.errors import CamrankError
from camrank_d2.utils.folders import JOURNAL, MANIFEST, claim_file, claim_folder, locked, new_folder
from camrank_d2.utils.tables import write_csv

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"
convert_into = partial(new_folder, command="convert")
predict_into = partial(claim_folder, command="predict")


def write(root, *names, text="old"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def visible(root):
    return {name: data.decode() for name, data in contents(root).items() if name != MANIFEST}


@pytest.fixture
def result(tmp_path):
    with convert_into(tmp_path / "out") as staging:
        write(staging, "images/a.jpg", "stale/b.png")
    return tmp_path / "out"


def test_an_earlier_result_needs_overwrite(result):
    with pytest.raises(CamrankError, match="--overwrite"), convert_into(result):
        pass


def test_overwrite_replaces_our_files_and_keeps_the_users(result):
    write(result, "notes.txt", "images/mine.jpg", text="mine")
    with convert_into(result, overwrite=True) as staging:
        write(staging, "images/a.jpg", text="new")
    assert visible(result) == {
        "images/a.jpg": "new",
        "images/mine.jpg": "mine",
        "notes.txt": "mine",
    }
    assert not (result / "stale").exists()


@pytest.mark.parametrize("written", ["notes", "notes/a.txt"])
def test_a_users_file_in_the_way_stops_everything(result, written):
    write(result, "notes")
    before = contents(result)
    with pytest.raises(CamrankError, match="notes was not"), convert_into(result, True) as staging:
        write(staging, written, text="new")
    assert contents(result) == before


@pytest.mark.parametrize("name", ["out", "fresh"])
def test_an_interruption_changes_nothing(result, tmp_path, name):
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), convert_into(tmp_path / name, True) as staging:
        write(staging, "images/a.jpg", text="new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["holiday.jpg", "annotations.json"])
def test_a_folder_that_is_not_a_result_is_refused(tmp_path, name):
    write(tmp_path, name, text="{}")
    with pytest.raises(CamrankError, match="no camrank result"):
        claim_folder(tmp_path, overwrite=True)


@pytest.mark.parametrize("given", [".", "images", "images/a.jpg"])
def test_inputs_are_never_removed(result, given):
    with pytest.raises(CamrankError, match="input"):
        claim_folder(result, True, [result / given], command="convert")
    assert (result / "images/a.jpg").exists()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("kind", ["dataset", "stored dataset", "unlisted dataset", "other tool"])
def test_predicting_never_replaces_other_work_nor_advises_it(tmp_path, result, kind, overwrite):
    out = result if kind == "dataset" else tmp_path / "theirs"
    if kind == "other tool":
        write(out, "instances.json", "instances.csv", "report.html", text="mine")
        write(out, "prediction.json", text='{"images": [{"name": "a"}]}')
    elif kind != "dataset":
        shutil.copytree(STORED / "dataset", out)
    if kind == "unlisted dataset":
        (out / MANIFEST).unlink()
    before = contents(out)
    with pytest.raises(CamrankError, match="choose a new or empty folder") as refusal:
        predict_into(out, overwrite)
    assert "--overwrite" not in str(refusal.value) and contents(out) == before


@pytest.mark.parametrize(("name", "maker"), [("dataset", "label"), ("predictions", "predict")])
def test_a_stored_result_is_replaced_only_by_the_command_that_made_it(tmp_path, name, maker):
    out = shutil.copytree(STORED / name, tmp_path / "out")
    write(out, "mask/mine.png", "scores.json", "decisions.jsonl", text="mine")
    with pytest.raises(CamrankError, match=f"camrank {maker}"), convert_into(out, True):
        pass
    with new_folder(out, True, command=maker):
        pass
    assert set(visible(out)) == {"mask/mine.png", "scores.json", "decisions.jsonl"}


def test_only_the_files_of_an_interrupted_prediction_are_removed(tmp_path):
    out = tmp_path / "out"
    predict_into(out)
    write(out, "mask/x/a.png", "preview/x/a.jpg", "mask/mine.png", "preview/mine.jpg")
    write(tmp_path, "outside.png")
    listed = ["mask/x/a.png", "rank/x/a.png", "preview/x/a.jpg", "../outside.png"]
    write(out, f"{JOURNAL}/0.jsonl", text=json.dumps(listed) + '\t{}\n["mask/mi')
    with pytest.raises(CamrankError, match="--overwrite"):
        predict_into(out)
    predict_into(out, overwrite=True, inputs=[tmp_path])
    assert set(visible(out)) == {"mask/mine.png", "preview/mine.jpg"}
    assert (tmp_path / "outside.png").exists()


def test_another_tools_table_in_a_prediction_folder_is_kept(tmp_path):
    out = shutil.copytree(STORED / "predictions", tmp_path / "out")
    write(out, "megadetector.json", text='{"info": {"detector": "md_v5a.0.0.pt"}}')
    before = contents(out)
    with pytest.raises(CamrankError, match="megadetector.json was not written"):
        predict_into(out, overwrite=True)
    assert contents(out) == before


def test_one_run_at_a_time(result):
    before = contents(result)
    with locked(result):
        with pytest.raises(CamrankError, match="another run"), locked(result):
            pass
        with pytest.raises(CamrankError, match="another run"), convert_into(result, True):
            pass
    with locked(result):
        pass
    assert contents(result) == before


def test_a_result_that_arrives_meanwhile_is_kept(tmp_path):
    with pytest.raises(CamrankError, match="earlier"), convert_into(tmp_path / "out") as slow:
        write(slow, "slow.txt")
        with convert_into(tmp_path / "out") as quick:
            write(quick, "quick.txt")
    assert list(visible(tmp_path / "out")) == ["quick.txt"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_without_the_commands_mark_is_kept(tmp_path, overwrite):
    write(tmp_path, "labels.json", text='{"annotations": []}')
    write(tmp_path, "scores.json", text=" " * 3_000_000 + '{"MAE": 0}')
    with pytest.raises(CamrankError, match="choose another name$"):
        claim_file(tmp_path / "labels.json", overwrite, mark=b'"(S|MAE)":')
    claim_file(tmp_path / "scores.json", True, mark=b'"(S|MAE)":')


def test_claim_file(tmp_path):
    path = tmp_path / "new/scores.json"
    claim = partial(claim_file, mark=b"{")
    claim(path)
    path.write_text("{}")
    claim(path, overwrite=True)
    with pytest.raises(CamrankError, match="--overwrite"):
        claim(path)
    with pytest.raises(CamrankError, match="also an input"):
        claim(path, overwrite=True, inputs=[tmp_path / "new/../new/scores.json"])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "t.csv", ["é", "n"], [["=1+1", -2], ["\t@a", None], ['b,"c"', 0.5]])
    wanted = '\ufeffé,n\r\n\'=1+1,-2\r\n\'\t@a,\r\n"b,""c""",0.5\r\n'
    assert (tmp_path / "t.csv").read_bytes() == wanted.encode()


def test_what_macos_leaves_on_exfat_does_not_fill_a_folder(tmp_path):
    write(tmp_path, "._.camrank-lock", "._.DS_Store")
    with convert_into(tmp_path) as staging:
        write(staging, "a.txt", text="new")
    assert visible(tmp_path)["a.txt"] == "new"


def test_a_table_of_the_longest_name_tells_names_of_any_bytes_apart(tmp_path):
    write_csv(path := tmp_path / ("a" * 251 + ".csv"), ["name"], [["\udce9"], ["\udce8"]])
    assert len(set(path.read_text(encoding="utf-8").split())) == 3
