"""From gaze logs and reaction times to ranked datasets. No torch."""
