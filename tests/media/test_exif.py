import os
import struct
from datetime import datetime

import pytest
from PIL import ExifTags, Image
from support.drawn import photo, save

from camrank_d2.media.exif import of_photo

WORDS = struct.pack("<6H", 30, 15, 6, 4, 21, 2023)
BYTES = struct.pack("<5BH", 30, 15, 6, 21, 4, 2023)
WIDE = "H500X1".encode("utf-16-le")
NOTES = {
    "HyperFire": {0: b"\x01\xf1\x03", 2 * 0x0B: WORDS, 2 * 0x15: WIDE},
    "big-endian": {0: b"\x01\xf1\x03", 22: struct.pack(">6H", 30, 15, 6, 4, 21, 2023), 42: WIDE},
    "HyperFire 2": {0: b"RECONYXH2", 0x3E: struct.pack("<6H", 30, 15, 6, 21, 4, 2023), 0x7E: WIDE},
    "MicroFire": {0: b"RECONYXMF", 0x4E: WORDS, 0x8C: WIDE},
    "UltraFire": {0: b"RECONYXUF", 0x3B: BYTES, 0x4B: b"H500X1"},
    "4K": {0: b"RECONYXHF4K", 0x2F: BYTES, 0x84: b"H500X1"},
}


def facts(path, parts, **tags):
    note = bytearray(200)
    for start, part in parts.items():
        note[start : start + len(part)] = part
    exif = Image.Exif()
    tags["MakerNote"] = bytes(note)
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    os.utime(save(path, photo(), exif=exif), (0, datetime(2022, 1, 2, 3, 4, 5).timestamp()))
    found = of_photo(path)
    return found["taken_at"], found["time_source"], found.get("camera")


@pytest.mark.parametrize("model", NOTES)
def test_reconyx_keeps_time_and_serial_in_its_maker_note(tmp_path, model):
    found = facts(tmp_path / "a.jpg", NOTES[model])
    assert found == ("2023-04-21 06:15:30", "maker_note", "RECONYX #H500X1")


def test_the_exif_time_comes_first_and_the_file_s_last(tmp_path):
    found = facts(tmp_path / "a.jpg", NOTES["HyperFire"], DateTimeOriginal="2020:05:06 07:08:09")
    assert found == ("2020-05-06 07:08:09", "exif", "RECONYX #H500X1")
    assert facts(tmp_path / "a.jpg", {0: b"\x01\xf1"}) == ("2022-01-02 03:04:05", "file", None)
