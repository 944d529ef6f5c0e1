"""Run under torchrun: steps in which the two processes have different labels."""

import sys

import torch
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from support.tiny import config, fresh_model, items, predict_background, with_objects

from camrank_d2.engine.step import Step
from camrank_d2.utils.distributed import launch


def main():
    cfg = config(sys.argv[1])
    model, everything = fresh_model(cfg), items(cfg)
    full = with_objects(everything)[:2]

    def teaching(*outputs):
        return [item | {"supervises": frozenset(outputs)} for item in full]

    empty = [item for item in everything if not len(item["instances"])][:1] * 2
    uneven = [empty, teaching("mask"), teaching("fixation"), teaching("mask", "instances"), full]
    step = Step(cfg, model)
    with EventStorage() as storage:
        for iteration, batch in enumerate(uneven):
            predict_background(model, 9 if batch is full else -9)
            step(iteration, iter([batch if comm.get_rank() == iteration % 2 else full]))
        gate = storage.history("roi_head/past_mask_gate").latest()
    weights = {name: parameter.detach() for name, parameter in model.named_parameters()}
    torch.save({"weights": weights, "gate": gate}, f"{sys.argv[2]}/{comm.get_rank()}.pth")


if __name__ == "__main__":
    launch(main, "cpu", 1, 1, 0, "auto")
