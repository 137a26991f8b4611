import pytest

from overread.errors import InputError
from overread.imaging.dicom import is_dicom, read_dataset, read_header, scan
from tests.support.dicom import numbered, write_series


def test_a_real_study_sorts_into_images_and_structure_sets(data):
    found = scan(data / "soft-tissue-sarcoma-dicom")
    summary = [(series.modality, len(series.files), series.is_image) for series in found.series]
    assert summary == [("PT", 267, True), ("RTSTRUCT", 1, False), ("MR", 40, True), ("RTSTRUCT", 1, False)]
    assert found.series[0].frame_of_reference == found.series[1].frame_of_reference != ""
    assert {series.patient_id for series in found.series} == {"STS_001"}
    assert [(path.name, reason) for path, reason in found.skipped] == [("LICENSE", "is not a DICOM file")]


def test_a_folder_that_links_to_itself_is_read_once(tmp_path):
    files = write_series(tmp_path, numbered())
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [series.files for series in scan(tmp_path).series] == [tuple(files)]


def test_content_decides_what_is_dicom(tmp_path):
    path = write_series(tmp_path, numbered())[0].rename(tmp_path / "a.txt")
    (tmp_path / "b.dcm").write_text("text " * 50)
    assert [is_dicom(tmp_path / name) for name in ("a.txt", "b.dcm", "absent", "")] == [True, False, False, False]
    assert "PixelData" not in read_header(path)
    assert (read_dataset(path).pixel_array == numbered()[..., 0].T).all()


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        scan(tmp_path / "absent")
