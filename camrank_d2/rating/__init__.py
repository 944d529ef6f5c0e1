"""Target ratings, built on the predictor: `camrank rate` and `camrank compare`."""
