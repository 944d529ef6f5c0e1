"""Running a trained model on photos."""
