import numpy as np
import pytest
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiread, roiwrite
from support.camera_files import write_dng
from support.drawn import photo, save

from camrank_d2.datasets.readers import SourceOptions
from camrank_d2.media.images import read_mask
from camrank_d2.rating.targets import read_targets
from camrank_d2.structures import rle
from camrank_d2.utils.findings import Findings

PHOTO = photo(size=(300, 200))


def box(left, top, right, bottom, kind=ROI_TYPE.RECT, **more):
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom, **more)


def outlines(folder, *rois, **options):
    """Of the ROIs, on the one photo in `folder`; or else the fault."""
    if rois:
        roiwrite(folder / "RoiSet.zip", rois, name=[*map(str, range(len(rois)))], mode="w")
    findings = Findings()
    photos = list(read_targets(folder, SourceOptions(), findings, **options))
    return "".join(findings.faults) or [t.outline for one in photos for t in one.targets]


def test_curves_have_their_areas(tmp_path):
    save(tmp_path / "a.png", PHOTO)
    rounded = box(50, 60, 170, 140, rounded_rect_arc_size=60)
    turn = np.arange(6) * np.pi / 3
    spline = ImagejRoi.frompoints(100 + 80 * np.c_[np.cos(turn), np.sin(turn)])
    spline.options |= ROI_OPTIONS.SPLINE_FIT
    arches = []
    for path in ([2, 60, 190, 110, 10], [3, 10, 160, 110, 160, 110, 10]):
        arches.append(box(10, 10, 110, 130, shape_roi_size=len(path) + 4))
        arches[-1].multi_coordinates = np.float32([0, 10, 10, *path, 4])
    areas = [120 * 80 - (4 - np.pi) * 30**2, np.pi * 80**2, 2 / 3 * 100 * 90, 0.6 * 100 * 150]
    found = outlines(tmp_path, rounded, spline, *arches)
    assert [*map(rle.area, found)] == pytest.approx(areas, rel=0.01)


@pytest.mark.parametrize("name", ["rounded", "shape_curve", "spline4", "spline8"])
def test_curves_cover_what_imagej_fills(shared, tmp_path, name):
    if not (folder := shared / "cases/rois/shapes").is_dir():
        pytest.skip("no masks from ImageJ")
    filled = read_mask(folder / f"{name}.mask.png")
    save(tmp_path / "a.png", filled)
    ours = rle.decode(*outlines(tmp_path, roiread(folder / f"{name}.roi")))
    assert (ours & filled).sum() / (ours | filled).sum() > 0.97


def test_captions_and_scale_bars_are_no_targets(tmp_path):
    save(tmp_path / "a.png", PHOTO)
    text = box(5, 5, 60, 20, subtype=ROI_SUBTYPE.TEXT, text="site 4", text_name="Serif")
    ball = box(9, 9, 40, 40, ROI_TYPE.OVAL, name="Scale Bar:31:10")
    assert [*map(rle.area, outlines(tmp_path, text, ball, box(0, 0, 7, 9)))] == [63]


def test_a_turned_photo_takes_the_reading_that_fits_or_the_one_given(tmp_path):
    def corners(roi, **options):
        return rle.bbox(*outlines(tmp_path, roi, **options))

    save(tmp_path / "a.jpg", PHOTO, orientation=6)  # shown 200 wide and 300 high
    assert corners(box(10, 220, 40, 260)) == [10, 220, 30, 40]
    assert corners(box(220, 10, 260, 40)) == [160, 220, 30, 40]
    either = box(10, 20, 40, 60)
    assert "--roi-frame" in outlines(tmp_path, either)
    assert "--roi-frame" in outlines(tmp_path, box(150, 20, 202, 60))
    assert corners(either, roi_frame="shown") == [10, 20, 30, 40]
    assert corners(either, roi_frame="stored") == [140, 10, 40, 30]
    save(tmp_path / "a.jpg", PHOTO, orientation=3)
    assert "--roi-frame" in outlines(tmp_path, either)


def test_a_raw_is_drawn_on_upright_whatever_its_name(tmp_path):
    write_dng(tmp_path / "phal\udce8ne.dng", PHOTO, 6)
    assert rle.bbox(*outlines(tmp_path, box(10, 20, 40, 60))) == [10, 20, 30, 40]


def test_an_mspec_names_the_photo(tmp_path):
    for name in ("moth.jpg", "IMG_1.jpg", "IMG_2.jpg"):
        save(tmp_path / name, PHOTO)
    write_dng(tmp_path / "IMG_1.dng", PHOTO)
    roiwrite(tmp_path / "moth.zip", [box(0, 0, 7, 9)], name=["a1"])
    (tmp_path / "moth.mspec").write_bytes(
        b"mspec calibrated image\r\nfiles=IMG_1.dng,IMG_2.jpg\r\n"
    )
    (one,) = read_targets(tmp_path, SourceOptions(), Findings())
    assert one.photo.name == "IMG_1.dng"
    (tmp_path / "IMG_1.dng").unlink()
    assert "cannot tell which photo" in outlines(tmp_path)
