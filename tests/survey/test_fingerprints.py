import pytest
from PIL import Image
from support.camera_files import write_dng
from support.field import ANIMAL, exif, photo, scene, video

from camrank_d2.media.fingerprints import fingerprint


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "mp4", "avi", "mkv", "dng"])
def test_only_the_image_data_counts(tmp_path, suffix):
    def make(name, *boxes, is_tagged=False):
        path = tmp_path / f"{name}.{suffix}"
        if suffix in ("mp4", "avi", "mkv"):
            video(path, [scene()] * 40 + [scene(*boxes)], tags={"title": "x" * 99 * is_tagged})
        elif suffix == "dng":
            write_dng(path, scene(*boxes))
            path.write_bytes(path.read_bytes() + b"<x:xmpmeta/>" * is_tagged)
        else:
            tags = {"exif": exif(), "xmp": b"<x:xmpmeta/>"} if is_tagged else {}
            Image.fromarray(scene(*boxes)).save(path, **tags)
        return path

    plain, tagged, other = make("a"), make("b", is_tagged=True), make("c", ANIMAL)
    assert plain.read_bytes() != tagged.read_bytes()
    assert fingerprint(plain) == fingerprint(tagged) != fingerprint(other)


def test_a_turned_photo_and_two_broken_files_are_told_apart(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    paths = [photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg", exif=turned)]
    for name in ("c.jpg", "d.jpg", "e.mp4", "f.mp4"):
        (tmp_path / name).write_text(name)
        paths.append(tmp_path / name)
    assert len(set(map(fingerprint, paths))) == 6
