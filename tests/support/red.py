"""The tiny joint model with closer looks, whose dense mask is the red pixels of each view."""

import numpy as np
from support.tiny import config, fresh_model, predict_background


def red_model(*settings):
    """Its box head takes everything for an object, but none of its detections splits the mask."""
    sizes = ("INPUT.SIZE_TEST", 128, "INPUT.CLOSE_UP_SIZE", 64)
    model = fresh_model(config("unused", *sizes, "MODEL.RANKING.SPLIT_THRESHOLD", 1.0, *settings))
    model.passes = []

    def redness(stages, image):
        model.passes.append((len(image), *image.shape[-2:]))
        return [(image[:, :1] * model.pixel_std[0] + model.pixel_mean[0] - 127.5) / 16]

    model.dense.mask_decoder.passes = redness
    predict_background(model, -4)
    return model.eval()


def red_photo(shape, *boxes):
    photo = np.zeros((*shape, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        photo[y0:y1, x0:x1, 0] = 255
    return photo


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
