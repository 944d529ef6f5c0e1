import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from support.timed import STORED, disc, ground, tinted, write_timed
from support.tiny import train

from camrank_d2.checkpoint.loading import load_model
from camrank_d2.engine.search_time import Timed, equal_cuts, fit
from camrank_d2.errors import CamrankError
from camrank_d2.export import export_onnx
from camrank_d2.io.dataset import load_dataset
from camrank_d2.media.images import read_photo
from camrank_d2.modeling.roi_heads.appearance_cues import CUES, cover
from camrank_d2.structures import rle

PHOTO = read_photo(STORED.parent / "dataset" / "images" / "scene_0000.png")


def study(count, seed, sizes=0.0):
    """Times of 1 s plus a search that two cues shorten, and that a third lengthens."""
    rng = np.random.default_rng(seed)
    cues = rng.normal(size=(count, len(CUES)))
    cues[:, 0] *= sizes
    search = 1 - cues[:, :4] @ [0.7, 0.5, 0.3, -0.2] + rng.normal(0, 0.3, count)
    return Timed(cues, 1 + np.exp(search), np.zeros(count, bool), cues)


def times(timer, cues):
    logits, seconds, interval = timer(torch.from_numpy(cues).float())
    return seconds.numpy(), interval.numpy(), logits.softmax(1).numpy()


def test_a_fit_orders_new_objects_and_its_interval_holds_four_in_five():
    known, new = study(1000, 0), study(4000, 1)
    timer = fit(known, equal_cuts(known.seconds, 3))
    seconds, interval, _ = times(timer, new.cues)
    assert spearmanr(seconds, new.seconds).statistic > 0.8
    assert 0.76 < np.mean((interval[:, 0] < new.seconds) & (new.seconds < interval[:, 1])) < 0.84
    assert timer.ease.weight.min() == timer.ease.weight[0, 3] == 0


def test_size_keeps_its_prior_until_the_data_has_several_sizes():
    assert float(fit(study(500, 0), [2, 4]).ease.weight[0, 0]) == pytest.approx(0.35, abs=1e-3)
    assert float(fit(study(500, 0, sizes=1.5), [2, 4]).ease.weight[0, 0]) > 0.5


@pytest.mark.parametrize("cuts", [[3.0], [3.0, 3.1], [2.0, 3.0, 4.0, 8.0]])
def test_the_likeliest_rank_is_the_one_that_the_time_falls_in(cuts):
    seconds, _, probs = times(fit(study(200, 0), cuts), study(3000, 1).cues)
    ranks = 1 + (seconds[:, None] < cuts).sum(1)
    assert (probs.argmax(1) + 1 == ranks).all() and len(set(ranks)) == len(cuts) + 1
    expected = (probs @ np.arange(len(cuts) + 1))[np.argsort(seconds)]
    assert (np.diff(expected) < 1e-5).all()


def test_the_similarity_prior_takes_part_in_the_fit():
    timed, lopsided = (
        study(400, 0),
        torch.ones(4, 4).tril() * 5 + 0.01,
    )  # too easy is the costly error
    usual, wary = (times(fit(timed, [2.5, 5], prior), timed.cues)[2] for prior in (None, lopsided))
    assert (usual.argmax(1) != wary.argmax(1)).mean() > 0.02


def test_a_cue_that_a_mirror_changes_loses_its_say():
    steady = study(1000, 0)
    noise = np.random.default_rng(1).normal(size=1000)[:, None] * (np.arange(len(CUES)) == 1)
    fickle = steady._replace(mirrored=steady.cues + noise)
    before, after = (fit(timed, [2, 4]).ease.weight[0] for timed in (steady, fickle))
    assert before[1] > 0.3 and after[1] < 0.05 and after[2] > 0.15


def test_a_time_out_is_a_lower_bound():
    whole = study(1000, 0)
    cut = Timed(whole.cues, np.minimum(whole.seconds, 4), whole.seconds > 4, whole.cues)
    naive = cut._replace(timed_out=whole.timed_out)
    true, ours, theirs = (times(fit(t, [2, 3]), whole.cues)[0] for t in (whole, cut, naive))
    assert abs(np.log(ours / true)).mean() < 0.4 * abs(np.log(theirs / true)).mean()


def test_cover_is_the_share_of_each_cell():
    mask = torch.zeros(6, 9, dtype=torch.bool)
    mask[1:3, 2:5] = True
    assert cover(mask, (2, 3)).numpy() == pytest.approx(np.array([[2, 4, 0], [0, 0, 0]]) / 9)
    assert cover(mask, (14, 20)).mean() == pytest.approx(6 / 54)


def test_training_on_times_alone_teaches_them_and_changes_nothing_else(rater, timed_scenes):
    assert rater.about.trained_on["search_time"] == rater.about.trained_on["rank"] == ["discs"]
    assert rater.model.rank_head.cuts_s == [2, 3.5]
    stored, now = load_model(STORED).model.state_dict(), load_model(rater.model_file).model
    assert all(
        torch.equal(value, now.state_dict()[key])
        for key, value in stored.items()
        if "rank_head" not in key
    )
    pairs = [
        (one.search_time_s, rater.rate(s.image, rle.decode(one.segmentation))[0].search_time_s)
        for s in load_dataset(timed_scenes).samples
        for one in s.annotations
    ]
    assert spearmanr(pairs).statistic > 0.8


def test_training_everything_teaches_times_and_gaze_ranks_then_replace_them(
    timed_scenes, scenes, tmp_path
):
    short = ("SOLVER.MAX_ITER", "2", "SOLVER.WARMUP_ITERS", "1")
    first = train(timed_scenes, tmp_path / "first", *short)
    again = train(timed_scenes, tmp_path / "again", *short, "MODEL.WEIGHTS", str(first))
    for run in (first, again):
        assert load_model(run).header.trained_on["search_time"] == ["discs"]
    gaze = load_model(train(scenes, tmp_path / "gaze", *short, "MODEL.WEIGHTS", str(first)))
    assert not gaze.model.rank_head.timed and "search_time" not in gaze.header.trained_on
    masks = ("DATASETS.SUPERVISES", f"[['{scenes}', ['mask']]]", "MODEL.WEIGHTS", str(first))
    kept = load_model(train(scenes, tmp_path / "masks", *short, *masks)).model.rank_head
    assert torch.equal(kept.ease.weight, load_model(first).model.rank_head.ease.weight)


def test_the_backbone_goes_on_learning_if_the_times_are_fitted_again(
    timed_scenes, scenes, tmp_path
):
    both = ("SOLVER.MAX_ITER", "2", "DATASETS.TRAIN", [str(scenes), str(timed_scenes)])
    limits = [[str(scenes), ["mask", "instances"]], [str(timed_scenes), ["search_time"]]]
    both += ("DATASETS.SUPERVISES", limits)
    first = train(scenes, tmp_path / "first", *both)
    again = train(scenes, tmp_path / "again", *both, "MODEL.WEIGHTS", str(first))
    before, after = (load_model(run).model.backbone.bottom_up.res5 for run in (first, again))
    assert not torch.equal(before[0].conv1.weight, after[0].conv1.weight)


def test_too_few_times_are_refused_before_training(tmp_path):
    with pytest.raises(CamrankError, match="8 found objects"):
        train(write_timed(tmp_path / "few", 2), tmp_path / "run")


def test_found_objects_get_the_times_that_rating_them_gives(rater):
    predictor, one = rater, rater(PHOTO)
    assert one.instances
    for a in one.instances:
        low, high = a.search_time_interval_s
        assert low < a.search_time_s < high
        assert a.rank == 1 + (a.search_time_s < 2) + (a.search_time_s < 3.5)
    ratings = predictor.rate(PHOTO, [found.mask for found in one.instances])
    assert [(r.found, r.score) for r in ratings] == [(True, i.score) for i in one.instances]
    assert ratings[0].search_time_s == pytest.approx(one.instances[0].search_time_s, rel=0.2)


def test_onnx_gives_no_ranks_that_could_disagree_with_the_times(timed_model):
    loaded = load_model(timed_model, {"MODEL.PRECISION": "float32", "MODEL.DEVICE": "cpu"})
    assert b"rank_probs" not in export_onnx(loaded.model, loaded.about)[0]


def test_a_larger_or_redder_target_is_found_sooner(rater):
    def seconds(radius, red):
        mask = disc(radius=radius)
        return rater.rate(tinted(ground(), mask, red), mask)[0].search_time_s

    assert seconds(8, 15) > seconds(14, 15) > seconds(28, 15) > seconds(28, 30) > seconds(28, 60)
