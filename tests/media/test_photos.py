from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camrank_d2.errors import CamrankError
from camrank_d2.media.photos import find_photos, unique_names


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_nested_photos_are_found_and_strays_are_not(tmp_path):
    touch(tmp_path, "a.JPG", "day 1/v1.2.tiff", "day 1/蟹.webp", "notes.txt", "._a.JPG")
    touch(tmp_path, ".cache/x.png", "__MACOSX/y.png", "out/mask/a.png", "a.CR2", "b.nef")
    (tmp_path / "out/prediction.json").write_text('{"camrank_format": 1}')
    (tmp_path / "day 1/prediction.json").write_text("[]")  # another tool's
    (tmp_path / "day 1/loop").symlink_to(tmp_path)
    assert [name for name, _ in find_photos([tmp_path])] == ["a", "b", "v1.2", "蟹"]


def test_a_named_file_is_kept_once(tmp_path):
    touch(tmp_path, "a.jpg", "notes.txt")
    found = find_photos([tmp_path / "notes.txt", tmp_path, tmp_path / "a.jpg"])
    assert found == [("notes", tmp_path / "notes.txt"), ("a", tmp_path / "a.jpg")]


def test_nothing_to_read_is_an_error(tmp_path):
    with pytest.raises(CamrankError, match="holds no photos"):
        find_photos([tmp_path])
    with pytest.raises(CamrankError, match="no such file"):
        find_photos([tmp_path / "gone.jpg"])


@pytest.mark.parametrize(
    "paths, names",
    [
        ("x/a.jpg y/a.jpg y/b.jpg", "x/a y/a b"),
        ("a.jpg a.png", "a.jpg a.png"),
        ("a.jpg A.jpg", "a.jpg A.jpg-2"),
        ("a.jpg a.png a.jpg.png", "a.jpg-2 a.png a.jpg"),
        ("\u00e9.jpg e\u0301.png", "\u00e9.jpg e\u0301.png"),
    ],
)
def test_names_grow_only_where_they_clash(paths, names):
    assert unique_names([Path("/photos", path) for path in paths.split()]) == names.split()


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["/", "/x", "/X", "/x/a", "../y"]),
            st.sampled_from(["a", "A", "a.jpg", "a.jpg-2", "a-2"]),
            st.sampled_from([".jpg", ".JPG", ".png"]),
        )
    )
)
def test_names_never_collide_or_leave_the_folder(parts):
    names = unique_names([Path(folder, stem + suffix) for folder, stem, suffix in parts])
    assert len({name.lower() for name in names}) == len(parts)
    assert not any(name.startswith("/") or ".." in name for name in names)
