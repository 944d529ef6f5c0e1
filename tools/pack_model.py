#!/usr/bin/env python
"""Store a model as the shipped ones are: pack_model.py MODEL OUTPUT.safetensors [KEY VALUE...].

Its weights become float16, and of a ResNet only the change from the pretrained one is kept.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import yaml

from camrank_d2.checkpoint.loading import load_model
from camrank_d2.checkpoint.model_file import save_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("output", type=Path)
    parser.add_argument("settings", nargs="*", help="to predict with, such as the threshold")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} already exists; choose another name")
    settings = dict(zip(args.settings[::2], map(yaml.safe_load, args.settings[1::2]), strict=True))
    model, _, header, _ = load_model(args.model, settings)
    save_model(args.output, model, replace(header, config={**header.config, **settings}), True)


if __name__ == "__main__":
    main()
