"""What each eye tracker calls its columns."""

from ..experiment.headers import IMAGE, OBSERVER, RECTANGLE, Format, TableKind

_POSITION_OR_CLOCK = ("x", "onset")

PLAIN = Format(
    "plain table",
    {
        "observer": OBSERVER,
        "image": IMAGE,
        "x": "x",
        "y": "y",
        "onset": "onset|start|start time",
        "duration": "duration",
        "stimulus_onset": "stimulus onset",
        "trial": "trial",
        "eye": "eye",
        "event": "event|event type",
        "fixation": "fixation index",
    },
)
BEGAZE = Format(
    "SMI BeGaze table",
    {
        "observer": "Participant|Subject",
        "image": "Stimulus",
        "x": "Fixation Position X|Visual Intake Position X|Position X",
        "y": "Fixation Position Y|Visual Intake Position Y|Position Y",
        "onset": "Event Start Trial Time|Fixation Start",
        "duration": "Event Duration|Fixation Duration",
        "trial": "Trial",
        "eye": "Eye L/R|Eye",
        "event": "Category",
    },
    signs=_POSITION_OR_CLOCK,
)
BEGAZE_EVENTS = Format(
    "SMI BeGaze event export",
    {
        "event": "Event Type",
        "trial": "Trial",
        "onset": "Start",
        "duration": "Duration",
        "x": "Location X",
        "y": "Location Y",
    },
    {"onset": "us", "duration": "us"},
    signs=("x",),
    first="event",
)
TOBII = Format(
    "Tobii Pro Lab data export",
    {
        "observer": "Participant name|Recording name",
        "image": "Presented Media name|Presented Stimulus name",
        "x": "Fixation point X|Fixation point X (MCSnorm)",
        "y": "Fixation point Y|Fixation point Y (MCSnorm)",
        "onset": "Recording timestamp",  # in ms or µs, as chosen on export
        "event": "Eye movement type",
        "fixation": "Eye movement type index",
        "left": "Presented Media position X",
        "top": "Presented Media position Y",
        "width": "Presented Media width",
        "height": "Presented Media height",
        "recording": "Recording name",
        "message": "Event",
        "sensor": "Sensor",
    },
    signs=_POSITION_OR_CLOCK,
)
EYELINK = Format(
    "EyeLink Data Viewer fixation report",
    {
        "observer": "RECORDING_SESSION_LABEL|DATA_FILE",
        "image": IMAGE,  # a trial variable, named by whoever built the experiment
        "x": "CURRENT_FIX_X",
        "y": "CURRENT_FIX_Y",
        "onset": "CURRENT_FIX_START",
        "duration": "CURRENT_FIX_DURATION",
        "trial": "TRIAL_INDEX|TRIAL_LABEL",
        "eye": "EYE_USED",
        "period_start": "IP_START_TIME",
        "trial_start": "TRIAL_START_TIME",
    },
    dict.fromkeys(("onset", "duration", "period_start", "trial_start"), "ms"),
    signs=_POSITION_OR_CLOCK,
)
STUDIO = Format(
    "Tobii Studio data export",
    {
        "observer": "ParticipantName|RecordingName",
        "image": "MediaName",
        "x": "FixationPointX (MCSpx)",
        "y": "FixationPointY (MCSpx)",
        "onset": "RecordingTimestamp",
        "event": "GazeEventType",
        "fixation": "FixationIndex",
        "width": "MediaWidth",
        "height": "MediaHeight",
        "recording": "RecordingName",
        "message": "StudioEvent",
    },
    {"onset": "ms"},
    signs=("x", "onset image"),
)
METRICS = Format(
    "Tobii Pro Lab metrics export",
    {
        "observer": "Participant|Recording",
        "image": "Media|TOI",
        "x": "FixationPointX",
        "y": "FixationPointY",
        "onset": "Start",  # from the start of the interval
        "duration": "Duration",
        "event": "Event_type",
        "fixation": "EventIndex",
        "recording": "Recording",
        "period": "TOI",
        "trial": "Interval",
    },
    {"x": "mcsnorm", "y": "mcsnorm", "onset": "ms"},
    signs=("x onset",),
)
GAZEPOINT = Format(
    "Gazepoint Analysis export",
    {
        "observer": OBSERVER,
        "image": f"MEDIA_NAME|{IMAGE}",
        "x": "FPOGX",
        "y": "FPOGY",
        "onset": "FPOGS",
        "duration": "FPOGD",
        "trial": "MEDIA_ID",
        "valid": "FPOGV",
    },
    {"x": "norm", "y": "norm", "onset": "s", "duration": "s"},
    signs=_POSITION_OR_CLOCK,
)
GAZE = TableKind(
    (PLAIN, BEGAZE, BEGAZE_EVENTS, TOBII, STUDIO, METRICS, EYELINK, GAZEPOINT),
    roles=(
        *("observer", "image", "x", "y", "onset", "duration", "stimulus_onset"),
        *("trial", "eye", "event", "fixation", *RECTANGLE),
    ),
    data=("x", "y"),
)
