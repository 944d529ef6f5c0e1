#!/usr/bin/env python
"""Let SAM 2.1 outline the boxes of Fish and Deer: outline_boxes.py SOURCES.

It needs `pip install transformers`, and writes Field/Fish-outlined and Field/Deer-outlined.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from field_data import boxed_photos
from torchvision.transforms.v2 import functional as F
from transformers import Sam2Config, Sam2Model

from camrank_d2.data.catalog import datasets_root
from camrank_d2.datasets.convert import write_dataset
from camrank_d2.inference import as_tensor
from camrank_d2.io.dataset import Annotation, Dataset, Sample
from camrank_d2.media.images import read_photo
from camrank_d2.structures import rle
from camrank_d2.utils.progress import track

SAM, SIDE = "facebook/sam2.1-hiera-tiny", 512  # half its usual side, since these photos are small


@torch.inference_mode()
def outline(sam: Sam2Model, photo: np.ndarray, boxes: np.ndarray) -> list[Annotation]:
    """For boxes (R, 4) as x0, y0, x1, y1. A pixel goes to the box that is surest of it."""
    height, width = photo.shape[:2]
    pixels = F.resize(as_tensor(photo), [SIDE, SIDE], F.InterpolationMode.BICUBIC) / 255
    pixels = F.normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prompts = torch.tensor(boxes * SIDE / (width, height, width, height)).float()
    logits = sam(pixels[None], input_boxes=prompts[None], multimask_output=False).pred_masks
    logits = F.resize(logits[0, :, 0], [height, width]).numpy()
    y, x = np.mgrid[:height, :width] + 0.5
    x0, y0, x1, y1 = boxes.T[..., None, None]
    logits[(x < x0) | (x > x1) | (y < y0) | (y > y1)] = -1
    masks = (logits > 0) & (logits == logits.max(0))
    extra = {"outline": "model-labelled"}
    return [Annotation(rle.encode(mask), extra=extra) for mask in masks if mask.any()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    sources, config = parser.parse_args().sources, Sam2Config.from_pretrained(SAM)
    config.vision_config.backbone_feature_sizes = [[SIDE // step] * 2 for step in (4, 8, 16)]
    config.prompt_encoder_config.image_size = SIDE
    sam = Sam2Model.from_pretrained(SAM, config=config).eval()
    for name, split in ((name, split) for split in ("train", "val") for name in ("Fish", "Deer")):
        table, samples = pd.read_csv(sources / name / "boxes.csv"), []
        for number, file in enumerate(track(boxed_photos(sources, name, split), name), 1):
            own = table[table.file == file.relative_to(sources / name).as_posix()]
            boxes = np.stack([own.x, own.y, own.x + own.width, own.y + own.height], 1)
            photo = read_photo(file)
            found = outline(sam, photo, boxes) if len(own) else []
            if found or not len(own):
                samples.append(
                    Sample(number, file.stem, file, len(photo), photo.shape[1], (*found,))
                )
        root = datasets_root() / "Field" / f"{name}-outlined" / split
        info = {"model_labelled": "the outlines, by SAM 2.1 from boxes"}
        write_dataset(Dataset(root, tuple(samples), info=info), root)


if __name__ == "__main__":
    main()
