#!/usr/bin/env python
"""Store a model's weights as float16, as the shipped ones are: shrink_model.py MODEL OUTPUT."""

import argparse
from pathlib import Path

from camrank_d2.io.folders import claim_file
from camrank_d2.weights.loading import load_model
from camrank_d2.weights.model_file import save_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    claim_file(args.output, mark=b"camrank_format")
    loaded = load_model(args.model)
    save_model(args.output, loaded.model, loaded.header, half=True)


if __name__ == "__main__":
    main()
