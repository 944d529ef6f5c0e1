"""Model files, starting weights and the papers' checkpoints."""
