import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.scored_data import ABOUT, SHAPE, make_dataset, predict, save

from camrank_d2.io.dataset import save_dataset
from camrank_d2.metrics.tables import save_scores
from camrank_d2.results.writer import PredictionWriter
from camrank_d2.structures import rle
from camrank_d2.structures.prediction import Instance, Prediction

TRUTH = np.zeros((20, 40), np.uint8)
TRUTH[4:14, 10:30] = 255  # a quarter of the image


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """`exact` is right; `blind` finds nothing, so its MAE is 0.25."""
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        for folder, image in (("GT", TRUTH), ("exact", TRUTH), ("blind", 0 * TRUTH)):
            save(Path(folder, f"{name}.png"), image)


@pytest.fixture
def score(camrank):
    def run(line, *more):
        code, printed = camrank("score", *line.split(), *more, "--json", "s.json", "--overwrite")
        assert code == 0, printed
        return json.loads(Path("s.json").read_text())

    return run


@pytest.fixture
def refusal(camrank):
    def run(line):
        code, printed = camrank("score", *line.split())
        assert code == 1
        return printed

    return run


@pytest.fixture
def predicted():
    dataset, writer = make_dataset(Path("data")), PredictionWriter(Path("out"), ABOUT)
    writer.finish(writer.add(s.name, s.id, s.image, predict(s)) for s in dataset.samples)
    return dataset


def test_search_times_are_scored_from_a_prediction_folder(score):
    dataset = make_dataset(Path("data"), 3)  # three objects, which take 1, 2 and at least 4 s
    times = iter([(1, False), (2, False), (4, True)])
    samples, writer, entries = [], PredictionWriter(Path("out"), ABOUT), []
    for sample in dataset.samples:
        timed = [
            replace(found, search_time_s=time, timed_out=timed_out)
            for found, (time, timed_out) in zip(sample.annotations, times, strict=False)
        ]
        said = tuple(
            Instance(a.segmentation, (0, 0, 1, 1), 0.9, (1, 0, 0), 1.5 * a.search_time_s, (1.5, 9))
            for a in timed
        )
        samples.append(replace(sample, annotations=tuple(timed)))
        prediction = Prediction(*SHAPE, instances=said, rank_names=ABOUT.rank_names)
        entries.append(writer.add(sample.name, sample.id, sample.image, prediction))
    writer.finish(entries)
    save_dataset(replace(dataset, samples=tuple(samples)))
    found = score("--pred out --gt data --workers 1")
    metrics = [found[f"time_{name}"] for name in ("spearman", "error_factor", "in_interval")]
    assert metrics == pytest.approx([1, 1.5, 0.5]) and found["timed_out_instances"] == 1


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_it_prints_the_count_and_the_protocol(camrank):
    _, printed = camrank("score", "--pred", "blind", "--gt", "GT")
    lines = [line.split() for line in printed.splitlines()]
    assert ["images", "3"] in lines and ["MAE", "0.2500"] in lines
    assert "min-max stretched" in printed


def test_files_pair_by_stem_whatever_their_extension_size_and_mode(score):
    for file in Path("exact").iterdir():
        file.unlink()
    save(Path("exact/a.BMP"), np.dstack([TRUTH] * 3))
    save(Path("exact/deeper/B.tif"), TRUTH.astype(np.uint16) * 257)
    save(Path("exact/c.png"), TRUTH.repeat(2, 0).repeat(2, 1))
    save(Path("exact/0 unasked.png"), 0 * TRUTH)
    Path("exact/notes.txt").write_text("stray")
    metrics = score("--pred exact --gt GT")
    assert (metrics["images"], metrics["MAE"], metrics["wF"]) == (3, 0, 1)


def test_missing_predictions_are_listed(refusal):
    Path("exact/a.png").unlink()
    Path("exact/c.png").unlink()
    printed = refusal("--pred exact --gt GT --json s.json")
    assert "2 of 3 images" in printed and "a, c" in printed
    assert not Path("s.json").exists()


def test_one_file_never_stands_for_two_images(refusal):
    images = [
        {"id": n, "file_name": f"{site}/a.png", "height": 20, "width": 40, "mask_file": "GT/a.png"}
        for n, site in enumerate(("north", "south"))
    ]
    Path("two.json").write_text(json.dumps({"images": images}))
    assert "north/a, south/a" in refusal("--pred exact --gt two.json")


@pytest.mark.parametrize(
    ("line", "extra_file", "cause"),
    [
        ("--pred nowhere --gt GT", None, "nowhere: no such folder"),
        ("--pred exact/a.png --gt GT", None, "is not a folder"),
        ("--pred exact --gt GT", "exact/a.jpg", "both stand for 'a'"),
        ("--pred exact --gt GT", "GT/Imgs/a.jpg", "have one stem"),
        ("--pred exact --pred exact=blind --gt GT", None, "NAME=DIR"),
        ("--pred exact --gt A=GT --gt B=GT", None, "has no folder A"),
        ("--pred exact --gt GT --metrics Sm", None, "no metric is named 'Sm'"),
        ("--pred exact --gt GT --metrics S,CC", None, "give no CC"),
        ("--pred exact --gt GT --metrics CC", None, "has no labels for"),
        ("--pred exact --gt GT --kind rank", None, "holds 0, 255, not ranks 0..3"),
        ("--pred exact --gt GT --plot curves.txt", None, ".pdf"),
        ("--pred exact --gt GT --grid g.png", None, "holds Imgs and GT"),
        ("--pred exact --gt GT --grid-images a", None, "give --grid FILE"),
        ("--pred exact --gt . --grid g.png --grid-images a,b", "Imgs/a.jpg", "the photo 'b'"),
        ("--pred exact --gt .", "masks/a.png", "two folders of one kind"),
        ("--pred exact --gt GT --confusion c.csv", None, "no ranked instances"),
        ("--pred exact --gt GT --json t --csv t", None, "two outputs"),
        ("--pred exact --gt GT --plot GT/a.png --overwrite", None, "among the inputs"),
    ],
)
def test_refusals_name_the_cause(refusal, line, extra_file, cause):
    if extra_file:
        save(Path(extra_file), TRUTH)
    assert cause in refusal(line)


def test_a_broken_file_is_named_from_a_worker(refusal):
    for name in "defgh":
        for folder in ("GT", "exact"):
            save(Path(folder, f"{name}.png"), TRUTH)
    Path("exact/g.png").write_bytes(b"not a picture")
    assert "g.png is not a readable image" in refusal("--pred exact --gt GT --workers 2")


@pytest.mark.parametrize(
    "output",
    ["--json f.json", "--csv f.csv", "--per-image f.csv", "--curves f.csv", "--markdown f.md"]
    + [
        "--latex f.tex",
        "--plot f.png",
        "--plot f.pdf",
        "--plot f.svg",
        "--pred blind --json f.json",
    ],
)
def test_only_an_earlier_result_is_replaced_and_only_when_asked(camrank, refusal, output):
    line, file = f"--pred exact --gt GT --workers 1 {output}", Path(output.split()[-1])
    file.write_text('{"images": []}')
    assert "not written by this command" in refusal(f"{line} --overwrite")
    assert file.read_text() == '{"images": []}'
    file.unlink()
    assert camrank("score", *line.split())[0] == 0
    assert "--overwrite" in refusal(line)
    assert camrank("score", *line.split(), "--overwrite")[0] == 0


def test_methods_and_datasets_make_one_table_in_which_names_stay_text(score):
    for method, image in (("one", TRUTH), ("two", 0 * TRUTH)):
        save(Path(method, "CAMO/x.png"), image)
        save(Path(method, "NC4K/x.png"), 255 - image)
    for root in ("CAMO/test/GT", "masks"):
        save(Path(root, "x.png"), TRUTH)
    table = score(
        "--pred one --pred @a_b|c%=two --gt CAMO/test/GT --gt NC4K=masks --metrics MAE "
        "--csv t.csv --markdown t.md --latex t.tex"
    )
    assert [(row["dataset"], row["method"], row["MAE"]) for row in table] == [
        ("CAMO", "one", 0),
        ("CAMO", "@a_b|c%", 0.25),
        ("NC4K", "one", 1),
        ("NC4K", "@a_b|c%", 0.75),
    ]
    assert (rows("t.csv")[1]["method"], rows("t.csv")[1]["MAE"]) == ("'@a_b|c%", "0.25")
    markdown = Path("t.md").read_text().replace(" ", "").splitlines()
    assert markdown[4:] == ["|NC4K|one|1|1.000|", r"|NC4K|@a\_b\|c%|1|**0.750**|"]
    assert Path("t.tex").read_text().splitlines()[1:] == [
        r"\begin{tabular}{lcc}",
        r"\toprule",
        r" & \multicolumn{1}{c}{CAMO (1)} & \multicolumn{1}{c}{NC4K (1)} \\",
        r"\cmidrule(lr){2-2}\cmidrule(lr){3-3}",
        r"Method & $M$\,$\downarrow$ & $M$\,$\downarrow$ \\",
        r"\midrule",
        r"one & \textbf{0.000} & 1.000 \\",
        r"@a\_b\textbar{}c\% & 0.250 & \textbf{0.750} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_bootstrap_compares_each_method_with_the_first(score):
    save(Path("blind/c.png"), TRUTH)  # MAE 0.25, 0.25 and 0
    first, second = score("--pred exact --pred blind --gt GT --metrics MAE --bootstrap")
    assert "MAE_diff" not in first
    assert second["MAE_diff"] == pytest.approx(1 / 6)
    assert (second["MAE_diff_low"], second["MAE_diff_high"]) == (0, 0.25)
    assert second["MAE_p"] == pytest.approx(2 / 27, abs=0.03)  # c is drawn three times


def test_a_bootstrap_of_three_images_comes_with_a_warning(camrank):
    _, printed = camrank("score", "--pred", "blind", "--gt", "GT", "--bootstrap")
    assert "0.2500 [0.2500, 0.2500]" in printed and "fewer than 30 images" in printed


def test_per_image_scores_and_curves(score):
    score("--pred blind --gt GT --per-image i.csv --curves c.csv --plot c.png")
    assert [(row["image"], row["MAE"]) for row in rows("i.csv")] == [(n, "0.25") for n in "abc"]
    curve = [(row["threshold"], row["precision"], row["recall"]) for row in rows("c.csv")]
    assert curve[:2] == [("0", "0.25", "1.0"), ("1", "0.0", "0.0")] and len(curve) == 256
    assert Image.open("c.png").format == "PNG"


def test_plain_folders_give_the_metrics_of_a_dataset(score, predicted):
    whole = score("--pred out --gt data --confusion m.csv")
    cells = rows("m.csv")
    right = sum(int(c["instances"]) for c in cells if c["true_rank"] == c["predicted_rank"])
    assert right / whole["matched_instances"] == whole["rank_accuracy"]
    for sample in predicted.samples:
        points, ranks = np.zeros((2, *SHAPE), np.uint8)
        for x, y in sample.fixation_points:
            points[int(y), int(x)] = 255
        for annotation in sample.annotations:
            ranks[rle.decode(annotation.segmentation)] = annotation.rank
        for folder, image in (("points", points), ("Rank", ranks), ("binary", sample.mask())):
            save(Path(folder, f"{sample.name}.png"), image)
    Path("out/prediction.json").unlink()
    for line, names in {
        "--pred out/mask --gt binary": {"S", "false_alarm_pixels"},
        "--pred out --gt binary": {"S", "AUSE"},
        "--pred out/rank --gt Rank": {"r_MAE"},
        "--pred out/rank --gt data": {"r_MAE"},
        "--pred out/fixation --gt data/fixation --points points": {"EMD", "AUC_J", "sAUC"},
    }.items():
        metrics = score(line)
        assert names <= set(metrics)
        assert metrics == {key: whole[key] for key in metrics}


def evaluate(folder, dataset, level=None, when=0):
    """As a run does. Its masks are right, or else flat at `level`."""
    writer, entries = PredictionWriter(Path(folder), ABOUT), []
    for s in dataset.samples:
        mask = s.mask().astype(np.float32) if level is None else np.full(SHAPE, level, np.float32)
        entries.append(writer.add(s.name, s.id, s.image, Prediction(*SHAPE, mask=mask)))
    writer.finish(entries)
    os.utime(Path(folder, "prediction.json"), (when, when))


def covered(dataset):
    return np.mean([s.mask().mean() for s in dataset.samples if s.annotations])


def test_a_runs_test_sets_pair_with_their_photos_whatever_they_are_called(score):
    first, second = (make_dataset(Path(site, "scenes"), 3) for site in ("north", "south"))
    evaluate("ours/inference/scenes", first)
    evaluate("ours/inference/scenes-2", second, 0)
    evaluate("theirs/inference/scenes", second)
    evaluate("theirs/inference/scenes-2", first, 1)
    table = score("--pred ours --pred theirs/inference --gt N=north/scenes --gt S=south/scenes")
    assert {(row["dataset"], row["method"]): row["MAE"] for row in table} == pytest.approx(
        {
            ("N", "ours"): 0,
            ("N", "theirs"): 1 - covered(first),
            ("S", "ours"): covered(second),
            ("S", "theirs"): 0,
        }
    )


def test_a_run_is_paired_by_name_with_other_copies_and_its_newest_folder_counts(camrank, refusal):
    camo, other = make_dataset(Path("gone/CAMO/test"), 3), make_dataset(Path("gone/CAMO-2"), 3)
    evaluate("run/inference/CAMO_test", camo, 1, when=1)
    evaluate("run/inference/CAMO_test-2", camo, when=2)
    Path("gone").rename("moved")
    line = "score --pred run --gt moved/CAMO/test --metrics MAE"
    for arguments in (line, line.replace("--gt ", "--gt the-only-one=")):
        _, printed = camrank(*arguments.split())
        assert "0.0000" in printed and f"is {Path('run/inference/CAMO_test-2')}." in printed
    Path("moved").rename("gone")
    evaluate("run/inference/CAMO_test-3", other, 1, when=3)
    Path("gone").rename("moved")
    assert "0.0000" in camrank(*line.split())[1]
    assert "which of CAMO_test, CAMO_test-2, CAMO_test-3" in refusal("--pred run --gt GT")


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("Imgs/a.jpg", "GT/a.png"),
        ("Image/a.jpg", "GT_Object/a.png"),
        ("animals/a.jpg", "masks/mask-a.png"),
    ],
)
def test_gt_takes_a_folder_of_photos_and_masks(score, photo, mask):
    save(Path("set", photo), np.zeros((10, 20, 3), np.uint8))  # only the labels' size counts
    save(Path("set", photo).with_stem("unlabelled"), TRUTH)
    save(Path("set", mask), TRUTH)
    save(Path("set/Edge/a.png"), 255 - TRUTH)
    found = score("--pred blind --gt set")
    assert (found["images"], found["MAE"]) == (1, 0.25)


def test_a_layouts_fixation_maps_and_ranks_are_scored_too(score):
    for folder, image in (("GT", TRUTH), ("Fix", TRUTH), ("Rank", TRUTH // 255 * 3)):
        save(Path("set", folder, "a.png"), image)
    for folder, image in (("mask", TRUTH), ("fixation", 255 - TRUTH), ("rank", TRUTH // 255)):
        save(Path("all", folder, "a.png"), image)
    found = score("--pred all --gt set --metrics MAE,CC,r_MAE")
    assert [found["MAE"], found["CC"], found["r_MAE"]] == pytest.approx([0, -1, 0.5])
    save(Path("set/Rank/a.png"), TRUTH)  # not ranks, and of no concern to a method without them
    assert score("--pred blind --gt set")["MAE"] == 0.25


def test_the_grid_shows_photo_truth_and_each_method_for_the_chosen_images(score):
    for name, colour in zip("abc", [(255, 0, 0), (0, 255, 0), (0, 0, 255)], strict=True):
        save(Path(f"Imgs/{name}.png"), np.full((20, 40, 3), colour, np.uint8))
    save(Path("blind/c.png"), np.full((10, 20), 100, np.uint8))
    shutil.copytree("Imgs", "set/Imgs")
    shutil.copytree("GT", "set/GT")

    def centres(rows, *more):
        score("--pred exact --pred $x^=blind --gt set --grid g.png", *more)
        grid = np.array(Image.open("g.png").convert("RGB"))[:-60]  # without the captions
        ys, xs = (
            ((np.arange(n) + 0.5) * s / n).astype(int)
            for n, s in zip((rows, 4), grid.shape, strict=False)
        )
        assert not grid[ys[0], xs[1] - 180].any()  # beside the true object
        return grid[np.ix_(ys, xs)].tolist()

    white, black = [255] * 3, [0] * 3
    a, b = ([photo, white, white, black] for photo in ([255, 0, 0], [0, 255, 0]))
    c = [[0, 0, 255], white, white, [100] * 3]
    assert centres(3) == [a, b, c]
    assert centres(2, "--grid-images", "c,a") == [c, a]


def test_the_grid_shows_ranks_in_their_colours(score, predicted):
    score("--pred out --gt data --metrics r_MAE --kind rank --grid g.png --grid-images 1")
    grid = np.array(Image.open("g.png").convert("RGB"))
    truth = grid[:, grid.shape[1] // 3 : 2 * grid.shape[1] // 3]
    shown = [(truth == c).all(2).any() for c in [(0, 114, 178), (240, 228, 66), (213, 94, 0)]]
    assert shown == [rank == predicted.samples[1].annotations[0].rank for rank in (1, 2, 3)]


def test_tables_say_which_metrics_need_points(camrank, refusal, predicted):
    note = "GT has fixation maps but no points. These metrics need points: "
    line = "--pred exact --gt GT=GT --kind fixation"
    _, printed = camrank("score", *line.split(), "--markdown", "t.md", "--latex", "t.tex")
    for text in (printed, Path("t.md").read_text(), Path("t.tex").read_text()):
        assert f"{note}NSS, AUC_J, AUC_B, sAUC." in text.replace("\\", "")
    assert f"{note}NSS." in refusal(f"{line} --metrics CC,NSS")
    for silent in (f"{line} --metrics CC", "--pred out --gt data --metrics CC,NSS"):
        code, printed = camrank("score", *silent.split())
        assert code == 0 and "need points" not in printed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX with booktabs")
def test_the_latex_compiles(score, predicted):
    odd = r"[*]\\a_b{&%$#~^<|>"
    score("--pred out --latex t.tex --workers 1", "--pred", f"{odd}=out", "--gt", f"{odd}=data")
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{t}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-draftmode", "-halt-on-error", "paper"], capture_output=True
    )
    assert done.returncode == 0, done.stdout


def test_a_runs_scores_are_saved_as_one_table():
    scores = {"CAMO": {"own": 2.0, "S": 0.81234, "images": 250}}
    scores["=OSIE"] = {"images": 70, "fixation_images": 70, "CC": 0.5}
    lines = save_scores(Path("s.csv"), scores).splitlines()
    assert Path("s.csv").read_text("utf-8-sig").splitlines() == [
        "dataset,images,S,fixation_images,CC,own",
        "CAMO,250,0.81234,,,2.0",
        "'=OSIE,70,,70,0.5,",
    ]
    assert [lines[n].split() for n in (0, 3)] == [["CAMO", "=OSIE"], ["S", "0.8123", "-"]]
    assert lines[-1].startswith("=OSIE has fixation maps but no points")


def test_no_metric_imports_torch(predicted):
    script = (
        "import sys; from camrank_d2.cli.main import app;"
        "app('score --pred out --gt data --workers 1'.split(), standalone_mode=False);"
        "assert 'ot' in sys.modules and not {'torch', 'detectron2'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
