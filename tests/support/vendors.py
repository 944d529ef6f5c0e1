"""Writes fixations as each maker's software would, for an image on a 1920x1080 screen.

A fixation is (observer, image, x, y, onset_ms, duration_ms) in image pixels. Each writer returns
the options that its files need.
"""

import csv
from itertools import groupby
from pathlib import PurePath

import openpyxl

SCREEN = ("--screen", "1920x1080")


def viewings(fixations):
    """(observer, [(trial, image, [(x, y, onset, duration)])])."""
    ordered = sorted(fixations, key=lambda row: row[:2])
    for observer, rows in groupby(ordered, lambda row: row[0]):
        trials = enumerate(groupby(rows, lambda row: row[1]), 1)
        yield observer, [(n, image, [row[2:] for row in looks]) for n, (image, looks) in trials]


def centred(x, y, size):
    return round(x + (1920 - size[0]) // 2, 4), round(y + (1080 - size[1]) // 2, 4)


def fitted(x, y, size):
    scale = 1080 / size[1]
    return round(x * scale + (1920 - size[0] * scale) / 2, 4), round(y * scale, 4)


def save(path, rows, delimiter="\t", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def save_workbook(path, sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def plain(folder, fixations, size):
    header = ("observer", "image", "x", "y", "onset_ms", "duration_ms")
    save(folder / "gaze.csv", [header, *fixations], ",")
    return ()


def begaze_events(folder, fixations, size):
    """A file per observer; microseconds on the tracker's clock; both eyes, 3 px to either side."""
    common = ["Event Type", "Trial", "Number", "Start"]
    for observer, trials in viewings(fixations):
        rows = [["[BeGaze]"], ["Sample Rate:", 120], ["Subject:", observer], []]
        rows += [["Table Header for Fixations:"]]
        rows += [[*common, "End", "Duration", "Location X", "Location Y", "Dispersion X"], []]
        rows += [["Table Header for User Events:"], [*common, "Description"], []]
        for trial, image, looks in trials:
            zero = 167_531_284_088 + trial * 60_000_123
            rows += [["UserEvent", trial, 1, zero, f"# Message: {image}"]]
            rows += [["UserEvent", trial, 2, zero + 99, "# Message: UE-keypress Space"]]
            for n, (x, y, onset, duration) in enumerate(looks, 1):
                start, length = zero + round(onset * 1000), round(duration * 1000)
                rows += [["Saccade L", trial, n, start - 9, start, 9, 1.5, 2.5, 3.5, 4.5, 0.1]]
                for eye, shift in (("L", -3), ("R", 3)):
                    times = (start, start + length, length)
                    rows += [[f"Fixation {eye}", trial, n, *times, *centred(x + shift, y, size), 4]]
        save(folder / f"run of {observer} Events.txt", rows)
    return (*SCREEN, "--placement", "centred")


def begaze_table(folder, fixations, size):
    """One Windows file with decimal commas; the image enlarged to fit."""
    rows = [
        ["Trial", "Trial Start Raw Time [ms]", "Stimulus", "Participant", "Category", "Eye L/R"]
        + ["Event Start Trial Time [ms]", "Event Duration [ms]", "Fixation Position X [px]"]
        + ["Fixation Position Y [px]", "Saccade Amplitude [°]"]
    ]
    for observer, trials in viewings(fixations):
        for trial, image, looks in trials:
            head = [f"Trial{trial:03}", trial * 60_000, image, observer]
            rows += [[*head, "Separator", *"------"]]
            for x, y, onset, duration in looks:
                numbers = (float(onset), float(duration), *fitted(x, y, size))
                cells = [str(number).replace(".", ",") for number in numbers]
                rows += [[*head, "Fixation", "Right", *cells, "-"]]
                rows += [[*head, "Saccade", "Right", *cells[:2], "-", "-", "2,5"]]
    save(folder / "Event Statistics - Single.txt", rows, encoding="cp1252")
    return (*SCREEN, "--placement", "fit")


def tobii_rows(fixations, size):
    """Three samples a fixation, a pause after each image, and the image's place in each row."""
    yield (
        ["Recording timestamp [μs]", "Sensor", "Participant name", "Recording name", "Event"]
        + ["Event value", "Presented Stimulus name", "Presented Media name"]
        + ["Presented Media width [px]", "Presented Media height [px]"]
        + ["Presented Media position X [DACS px]", "Presented Media position Y [DACS px]"]
        + ["Eye movement type", "Eye movement type index", "Fixation point X [MCS norm]"]
        + ["Fixation point X [DACS px]", "Fixation point Y [DACS px]"]
    )
    place = (size[0] * 1080 / size[1], 1080, *fitted(0, 0, size))
    for observer, trials in viewings(fixations):
        who, index = (observer, f"Recording {observer}"), 0
        for trial, image, looks in trials:
            zero, name = trial * 60_000_123, PurePath(image).stem
            yield [zero - 5000, "Eye Tracker", *who, *[""] * 8, "Saccade", trial, "", "", ""]
            yield [zero, "", *who, "ImageStimulusStart", name, *[""] * 11]
            for x, y, onset, duration in looks:
                index += 1
                cells = [name, image, *place, "Fixation", index, 0.5, *fitted(x, y, size)]
                for sample in range(3):
                    time = zero + round((onset + sample * duration / 3) * 1000)
                    yield [time, "Eye Tracker", *who, "", "", *cells]
                    if sample == 1 and index % 5 == 0:
                        yield [time, "", *who, "KeyboardEvent", "Space", *[""] * 11]


def tobii(folder, fixations, size):
    save(folder / "Data export.tsv", tobii_rows(fixations, size))
    return ()


def tobii_workbook(folder, fixations, size):
    save_workbook(folder / "Data export.xlsx", {"Data": tobii_rows(fixations, size)})
    return ()


def eyelink(folder, fixations, size):
    """UTF-16 text named .xls; the image appears late in each trial and has no extension."""
    rows = [
        ["RECORDING_SESSION_LABEL", "TRIAL_INDEX", "EYE_USED", "TRIAL_START_TIME", "IP_START_TIME"]
        + ["CURRENT_FIX_START", "CURRENT_FIX_DURATION", "CURRENT_FIX_X", "CURRENT_FIX_Y", "scene"]
    ]
    for observer, trials in viewings(fixations):
        for trial, image, looks in trials:
            start, wait = 8_000_000 + trial * 60_000, 500 + trial % 7 * 31
            for x, y, onset, duration in looks:
                times = (start, start + wait, wait + onset, duration)
                place = centred(x, y, size)
                rows += [[observer, trial, "RIGHT", *times, *place, PurePath(image).stem]]
    save(folder / "fixations.xls", rows, encoding="utf-16")
    return (*SCREEN, "--placement", "centred", "--column", "image=scene")


def tobii_studio(folder, fixations, size):
    """Two samples a fixation, in pixels of the image as shown: twice its own size."""
    rows = [
        ["ParticipantName", "RecordingName", "MediaName", "MediaPosX (ADCSpx)", "MediaWidth"]
        + ["MediaHeight", "RecordingTimestamp", "StudioEvent", "FixationIndex", "GazeEventType"]
        + ["FixationPointX (MCSpx)", "FixationPointY (MCSpx)", "GazePointX (ADCSpx)"]
    ]
    for observer, trials in viewings(fixations):
        for trial, image, looks in trials:
            head, zero = [observer, "Rec", image, 160, 2 * size[0], 2 * size[1]], trial * 60_000
            rows += [[*head, zero, "ImageStart"]]
            for n, (x, y, onset, _) in enumerate(looks, 100 * trial):
                point = (2 * x, 2 * y) if 0 <= x < size[0] else ("", "")
                rows += [[*head, zero + onset + t, "", n, "Fixation", *point, t] for t in (0, 17)]
            rows += [[*head, zero + 50_000, "ImageEnd"]]
    save(folder / "All-Data.tsv", rows, encoding="utf-8-sig")
    return ()


def tobii_metrics(folder, fixations, size):
    """Fractions of the image. A fixation is listed for the whole recording, and for its image."""
    rows = [
        ["Recording", "Participant", "TOI", "Interval", "Media", "Event_type", "EventIndex"]
        + ["Start", "Duration", "FixationPointX", "FixationPointY"]
    ]
    for observer, trials in viewings(fixations):
        for period, step in (("Entire Recording", 60_000), ("Images", 0))[len(trials) == 1 :]:
            for trial, image, looks in trials:
                head = ["Rec", observer, period, 1 if step else trial, image]
                for n, (x, y, onset, duration) in enumerate(looks, 1):
                    times = (step * trial + onset, duration)
                    rows += [[*head, "Fixation", n, *times, x / size[0], y / size[1]]]
                    rows += [[*head, "Saccade", n, times[0] + duration, 20]]
    save(folder / "Metrics.tsv", rows)
    return ()


def gazepoint(folder, fixations, size):
    """Fractions of the screen. A fixation's position settles over its samples."""
    header = ["MEDIA_ID", "MEDIA_NAME", "FPOGX", "FPOGY", "FPOGS", "FPOGD", "FPOGID", "FPOGV"]
    for observer, trials in viewings(fixations):
        samples, settled = [header], [header]
        for trial, image, looks in trials:
            for n, (x, y, onset, duration) in enumerate(looks, 1):
                x, y = fitted(x, y, size)
                for shift, length, valid in ((0.1, 0.02, 1), (0, duration / 1000, 1), (0.3, 9, 0)):
                    point = (x / 1920 + shift, y / 1080)
                    samples += [[trial, image, *point, onset / 1000, length, n, valid]]
                settled += [samples[-2]]
        save(folder / f"{observer}_all_gaze.csv", samples, ",")
        save(folder / f"{observer}_fixations.csv", settled, ",")
    return (*SCREEN, "--placement", "fit")


VENDORS = (begaze_events, begaze_table, tobii, eyelink, tobii_studio, tobii_metrics, gazepoint)
