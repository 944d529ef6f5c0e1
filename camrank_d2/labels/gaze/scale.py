from ..experiment.scale import GAZE as INFO_KEY

__all__ = ["INFO_KEY"]
