"""Camera surveys, built on the predictor: `camrank predict` and `camrank review`."""
