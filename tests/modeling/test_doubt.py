"""The doubt, and fitting it and the scores on held-out photos."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from detectron2.structures import Instances
from support.tiny import config, fresh_model

from camrank_d2.engine.calibration import (
    Outcome,
    calibrate,
    compare,
    count_errors,
    outcome_of,
    score_shift,
)
from camrank_d2.io.dataset import Annotation, Sample
from camrank_d2.modeling.doubt import DoubtHead
from camrank_d2.modeling.roi_heads.mask_evidence import MaskEvidence
from camrank_d2.structures import rle


def doubt(scores, threshold):
    scores, mask = torch.tensor(scores), torch.zeros(1, 112, 112)
    rois = torch.tensor([[0.0, 0, 0, 9, 9]]).expand(len(scores), -1)
    cues = DoubtHead.measure(mask, mask + 0.1, rois, scores)
    return DoubtHead()(*cues, rois[:, 0].long(), scores >= threshold)[0].item()


def test_unfitted_it_takes_the_scores_at_their_word_and_follows_the_threshold():
    assert doubt([], 0.5) == pytest.approx(0.1)
    assert doubt([0.9, 0.3], 0.5) == pytest.approx(1 - 0.9 * 0.9 * 0.7)
    assert doubt([0.9, 0.3], 0.2) == pytest.approx(1 - 0.9 * 0.9 * 0.3)


def test_the_uncertain_edge_of_an_object_is_no_sign_of_another():
    mask, uncertainty = torch.zeros(2, 2, 112, 112)
    mask[:, 20:40, 20:40] = 1
    uncertainty[:, 18:42, 18:42] = uncertainty[1, 80:84, 80:84] = 0.5
    cues = DoubtHead.measure(mask, uncertainty, torch.zeros(0, 5), torch.zeros(0))
    none = torch.zeros(0).long()
    assert DoubtHead()(*cues, none, none > 0)[0].tolist() == pytest.approx([0, 0.5], abs=1e-3)


def test_part_of_an_animal_is_no_match_but_no_false_object_either():
    found = [[0.0, 0, 10, 8], [0.0, 0, 3, 3], [8.0, 0, 10, 10]]  # most, a corner, and a fifth on it
    matches, stray = compare(found, [[0.0, 0, 10, 10]], 0.5)
    assert matches[:, 0].tolist() == [True, False, False] and stray.tolist() == [False, False, True]
    assert compare(found, [], 0.5)[1].all()


def test_fitting_makes_overconfident_scores_and_the_doubt_into_probabilities():
    """The box head says 0.99 of all. The mask's evidence tells the truth."""
    rng, model = np.random.default_rng(0), fresh_model(config("unused"))
    chances, outcomes = rng.uniform(0.05, 0.95, 4000), []
    for chance in chances:
        real, unseen = rng.random(2) < (chance, 0.2)
        evidence = torch.tensor([[4.6, np.log(chance / (1 - chance)), 4.6, 0, 0]]).float()
        matches = torch.tensor([[True] * int(real) + [False] * int(unseen)], dtype=torch.bool)
        outcomes.append(
            Outcome(evidence, torch.zeros(1, 3), torch.zeros(3), matches, torch.tensor([not real]))
        )
    model.load_state_dict(calibrate(model, outcomes, scores=True), strict=False)
    logits = model.ranking.roi_heads.evidence(torch.cat([o.evidence for o in outcomes]))
    assert abs(logits.sigmoid().numpy() - chances).mean() < 0.03
    own, rest = torch.nn.functional.pad(logits[:, None], (0, 2)), torch.zeros(len(logits), 3)
    doubts = model.doubt(own, rest, torch.arange(len(logits)), logits >= 0)[0]
    assert abs(doubts.numpy() - (1 - 0.8 * np.maximum(chances, 1 - chances))).mean() < 0.04


def test_parts_of_animals_do_not_raise_the_score_of_false_objects_that_look_like_them():
    def outcome(odds, match, stray):
        evidence = torch.tensor([[odds, 0, odds, 0, 0]])
        verdict = torch.tensor([[match]]), torch.tensor([stray])
        return Outcome(evidence, torch.zeros(1, 3), torch.zeros(3), *verdict)

    real, part = outcome(3.0, True, False), outcome(-3.0, False, False)
    false, model = outcome(-3.0, False, True), fresh_model(config("unused"))
    model.load_state_dict(calibrate(model, 30 * [real, part, part, false], True), strict=False)
    score = model.ranking.roi_heads.evidence
    assert score(false.evidence).sigmoid() < 0.05 and score(real.evidence).sigmoid() > 0.95


def candidate(real):
    """One with a score of a half."""
    cues = torch.zeros(1, 5), torch.zeros(1, 3), torch.zeros(3)
    return Outcome(*cues, torch.tensor([[real]]), torch.tensor([not real]))


@pytest.mark.parametrize(
    ("real", "false", "shift"),
    [(900, 100, np.log(9)), (1, 0, 0.401), (5, 5, 0), (0, 50, 0)],  # 0.401 = 1 - sigmoid(0.401)
)
def test_a_sites_scores_rise_to_its_share_of_real_candidates_and_never_fall(real, false, shift):
    outcomes = real * [candidate(True)] + false * [candidate(False)]
    assert score_shift(MaskEvidence(), outcomes, 0.5) == pytest.approx(shift, abs=0.03)


def test_at_a_site_a_candidate_with_even_odds_scores_the_threshold():
    outcomes = 500 * [candidate(True), candidate(False)]
    assert score_shift(MaskEvidence(), outcomes, 0.75) == pytest.approx(np.log(3), abs=0.03)


@pytest.mark.parametrize(("verdict", "missed"), [("accepted", 1), ("added", 0)])
def test_an_animal_that_a_reviewer_boxed_is_matched_by_its_box(tmp_path, verdict, missed):
    outline, found = np.eye(8, dtype=bool), np.ones((8, 8), bool)
    animal = Annotation(rle.encode(outline), extra={"review": verdict})
    output = {"instances": Instances((8, 8), doubt_cues=torch.ones(1, 3)), "doubt": 0}
    output["doubt_cues"] = torch.zeros(3)
    prediction = SimpleNamespace(instances=[Annotation(rle.encode(found))], candidates=[])
    outcome = outcome_of(output, prediction, Sample(1, "a", tmp_path, 8, 8, (animal,)))
    assert count_errors([outcome], 0.5) == {"missed_objects": missed, "false_objects": missed}
    assert count_errors([outcome], 0.9) == {"missed_objects": 1, "false_objects": 0}
