"""Training a model, and scoring it as it learns."""
