import pytest

from overread.imaging.pictures import read_picture
from overread.imaging.volumes import volume_files
from overread.reports.audit.similarity import matches, signatures


def signed(paths):
    return signatures({path.stem: (path,) for path in paths})


@pytest.fixture(scope="module")
def series(data):
    folder = data / "soft-tissue-sarcoma-ibsi/STS_001"
    return {kind: volume_files(folder / kind / "dicom/image") for kind in ("CT", "PET")}


@pytest.mark.parametrize("kind", ["CT", "PET"])
def test_neighbouring_slices_are_not_the_same(series, kind):
    slices = signed(series[kind])
    assert len(slices) > 20
    assert list(matches(slices, slices)) == []


@pytest.mark.parametrize(("suffix", "scale"), [(".png", 1), (".jpg", 1), (".jpg", 0.5), (".png", 1.5)])
def test_a_copy_finds_its_original_and_no_other(data, series, tmp_path, suffix, scale):
    ultrasound = sorted((data / "breast-lesions-usg").rglob("case???.png"))[:3]
    originals = [*ultrasound, *series["CT"][20:25]]
    for path in originals:
        image = read_picture(path).image
        size = (round(image.width * scale), round(image.height * scale))
        image.resize(size).save(tmp_path / f"{path.stem}{suffix}", quality=80)
    assert dict(matches(signed(tmp_path.iterdir()), signed(originals))) == {path.stem: path.stem for path in originals}


def test_a_dicom_series_is_found_as_nifti_and_another_patient_is_not(data, series):
    files = {
        p: next((data / "soft-tissue-sarcoma-ibsi" / p / "CT/nifti/image").iterdir()) for p in ("STS_001", "STS_002")
    }
    theirs = signatures({"series": series["CT"]})
    assert list(matches(signatures({name: (path,) for name, path in files.items()}), theirs)) == [("STS_001", "series")]
