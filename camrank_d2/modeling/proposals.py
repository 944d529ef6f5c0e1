"""Proposals for all views of a batch at once. Detectron2's RPN selects them an image at a time."""

import warnings

import torch
from detectron2.modeling.proposal_generator import RPN
from torch import Tensor

from .batching import best_first, nms_within
from .roi_heads.roi_heads import Proposals
from .roi_heads.views import Views

warnings.filterwarnings("ignore", "torch.meshgrid")  # from Detectron2 0.6's anchors


def propose(rpn: RPN, views: Views) -> Proposals:
    """What `rpn` proposes at test time in each view."""
    parts, first = [], 0
    for pyramid in views.features:
        levels = [pyramid[name] for name in rpn.in_features]
        count = int(levels[0].shape[0])
        view = torch.arange(first, first + count, device=levels[0].device)[:, None]
        outputs = zip(rpn.anchor_generator(levels), *rpn.rpn_head(levels), strict=True)
        for level, (anchors, logits, deltas) in enumerate(outputs):
            logits = logits.permute(0, 2, 3, 1).flatten(1)
            logits, best = logits.topk(min(rpn.pre_nms_topk[False], int(logits.shape[1])))
            deltas = deltas.permute(0, 2, 3, 1).reshape(count, -1, 4)
            deltas = deltas.gather(1, best[..., None].expand(-1, -1, 4)).flatten(0, 1)
            boxes = rpn.box2box_transform.apply_deltas(deltas, anchors.tensor[best.flatten()])
            own = view.expand_as(best).flatten()
            parts.append((boxes, logits.flatten(), own, own * len(levels) + level))
        first += count
    boxes, logits, view, group = (torch.cat(part) for part in zip(*parts, strict=True))
    boxes = boxes.nan_to_num(0.0).clamp(min=0).minimum(views.sizes[view].repeat(1, 2))
    usable: Tensor = (boxes[:, 2:] - boxes[:, :2] > rpn.min_box_size).all(1)
    logits = torch.where(usable, logits, -1e4)
    rows = nms_within(boxes, logits, group, rpn.nms_thresh)
    place = best_first(logits[rows], view[rows], first)[1]
    usable = usable[rows] & (place < rpn.post_nms_topk[False])
    return Proposals(views.to_map(boxes[rows], view[rows]), view[rows], usable)
