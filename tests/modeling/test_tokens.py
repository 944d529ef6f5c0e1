"""What the decoder and the rank head read from a transformer's tokens, on tokens made by hand."""

import math

import pytest
import torch

from camrank_d2.modeling.dense_heads.tokens import _compare
from camrank_d2.modeling.roi_heads.gaze_cues import gaze_cues
from camrank_d2.modeling.roi_heads.rank_head import RankHead


def two_kinds(animal):
    """Tokens (1, 2, h, w) that point one way on `animal` (h, w) and at right angles elsewhere."""
    return torch.stack([animal, ~animal]).float()[None] * 3


def test_kin_vote_for_a_part_that_the_draft_missed():
    animal = torch.tensor([[True, True, True], [False, False, False]])
    draft = torch.tensor([[1.0, 1, 0], [0, 0, 0]])[None, None]
    maps = _compare([two_kinds(animal)] * 2, draft)[0]
    like_object, like_ground, same, votes = maps[0], maps[1], maps[4], maps[6]
    torch.testing.assert_close(like_object, 2 * animal.float())
    # The ground's mean is one animal token and three of the ground.
    torch.testing.assert_close(like_ground, torch.where(animal, 2.0, 6.0) / math.sqrt(10))
    assert torch.equal(same, draft[0, 0])
    torch.testing.assert_close(votes, torch.tensor([[0.5, 0.5, 1], [0, 0, 0]]))


def test_fixation_counts_on_the_object_and_not_in_its_box_corner():
    animal = torch.zeros(16, 16, dtype=torch.bool)
    animal[4:12, 6:10] = animal[6:10, 4:12] = True  # a cross, in a box of 8 x 8 tokens

    def share(row, column):
        """The outline's share of the fixation on that token and on one far away."""
        fixation = torch.zeros(1, 1, 256, 256)
        fixation[..., 16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = 1
        fixation[..., :16, :16] = 1
        image, box = torch.zeros(1, 3, 256, 256), torch.tensor([[0.0, 64, 64, 192, 192]])
        return float((gaze_cues(image, fixation, None, two_kinds(animal), box)[0, 17] + 1) / 4) ** 2

    assert share(7, 7) == pytest.approx(0.5, abs=0.01)
    assert share(4, 4) < 0.01


def test_no_box_gives_no_rank():
    cues = gaze_cues(
        torch.zeros(1, 3, 64, 64), None, None, torch.ones(1, 2, 4, 4), torch.zeros(0, 5)
    )
    assert RankHead(3, False, 2)(cues).logits.shape == (0, 3)
