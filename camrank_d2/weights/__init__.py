"""Model files, and pretrained and released weights."""
