from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from overread.errors import InputError
from overread.imaging.volumes import read_volume
from tests.imaging.volumes.peers import read_itk
from tests.support.dicom import enhanced, item, numbered, save, save_all, slices, write_series

SYNTAXES = ["", "_big_endian", "_RLE", "_jpeg_2k_lossless", "_jpeg_ls_lossless"]


@pytest.mark.parametrize("name", SYNTAXES)
def test_real_transfer_syntaxes_decode_as_in_simpleitk_and_admit_their_lack_of_geometry(data, name):
    folder = data / "dicom-transfer-syntaxes"
    volume = read_volume(folder / f"emri_small{name}.dcm")
    assert np.array_equal(volume.values, sitk.GetArrayFromImage(sitk.ReadImage(str(folder / "emri_small.dcm"))).T)
    assert "no position or orientation" in volume.warnings[0]
    assert volume.frame_of_reference is None


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_generated_transfer_syntaxes_keep_negative_values(tmp_path, syntax):
    datasets = slices(numbered() - 50)
    for dataset in datasets:
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(read_volume(save_all(datasets, tmp_path)).values, numbered() - 50)


def test_jpeg_ls_of_seven_bits_is_decoded_although_gdcm_refuses_it(tmp_path):
    values = (np.indices((32, 32, 3)).sum(axis=0) + 60).astype(np.uint8)
    datasets = slices(values, modality="MR")
    for dataset in datasets:
        dataset.BitsStored, dataset.HighBit = 7, 6
        dataset.compress(uid.JPEGLSLossless)
    assert np.array_equal(read_volume(save_all(datasets, tmp_path)).values, values)


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize(("slopes", "dtype"), [([1, 2, 3, 4, 5, 6], "i2"), ([1, 0.5, 2, 0.25, 1, 900], "f4")])
def test_each_slice_has_its_own_rescale(tmp_path, multi_frame, slopes, dtype):
    datasets = slices(numbered().astype(np.uint16), RescaleIntercept=-1024)
    for dataset, slope in zip(datasets, slopes, strict=True):
        dataset.RescaleSlope = slope
    volume = read_volume(save_all([enhanced(datasets[::-1])] if multi_frame else datasets[::-1], tmp_path))
    assert np.array_equal(volume.values, numbered() * slopes - 1024)
    assert volume.values.dtype == dtype
    assert (volume.modality, volume.units, volume.frame_of_reference) == ("CT", "HU", "1.2.3.4")


@pytest.mark.parametrize(("dtype", "expected"), [("i2", [-1, 5]), ("u2", [4095, 5])])
def test_bits_above_those_stored_are_ignored(tmp_path, dtype, expected):
    stored = np.array([0x0FFF, 0x7005], dtype).reshape(2, 1, 1)
    assert read_volume(write_series(tmp_path, stored, BitsStored=12, HighBit=11)).values.ravel().tolist() == expected


def test_monochrome1_is_flagged_and_the_values_are_kept(tmp_path):
    volume = read_volume(write_series(tmp_path, numbered(), modality="MR", PhotometricInterpretation="MONOCHROME1"))
    assert (volume.inverted, volume.units) == (True, None)
    assert np.array_equal(volume.values, numbered())


def test_a_material_map_is_not_called_hounsfield_units(tmp_path):
    volume = read_volume(write_series(tmp_path, numbered(), RescaleType="MGML"))
    assert volume.units is None
    assert "MGML" in volume.warnings[0]


def test_a_modality_table_replaces_the_rescale(tmp_path):
    table = item(LUTDescriptor=[120, 0, 16])
    table.add_new("LUTData", "US", [value**2 for value in range(120)])
    volume = read_volume(write_series(tmp_path, numbered(), ModalityLUTSequence=[table]))
    assert np.array_equal(volume.values, numbered() ** 2)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"Rows": 2}, "40 bytes of pixels where its header describes 20"),
        ({"Rows": 8}, "40 bytes of pixels where its header describes 80"),
        ({"RescaleSlope": 0}, "RescaleSlope of 0"),
        ({"modality": "PT"}, "."),
    ],
)
def test_values_that_cannot_be_trusted_are_refused_with_a_file(tmp_path, attributes, message):
    write_series(tmp_path, numbered(), **attributes)
    with pytest.raises(InputError, match=message) as caught:
        read_volume(tmp_path)
    assert caught.value.file.is_relative_to(tmp_path)


def test_corrupt_compressed_pixels_name_their_syntax(tmp_path):
    (dataset,) = slices(numbered((5, 4, 1)))
    dataset.compress(uid.RLELossless)
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(70)])
    with pytest.raises(InputError, match=r"RLE Lossless.*cannot be decoded"):
        read_volume(save(dataset, tmp_path / "a"))


def test_whole_body_pet_is_activity_over_decayed_dose_per_gram(data):
    folder = data / "soft-tissue-sarcoma-dicom/STS_001/FDG_PET"
    volume, (activity, affine) = read_volume(folder), read_itk(folder / "image")
    header = pydicom.dcmread(folder / "image/1-001.dcm")
    drug = header.RadiopharmaceuticalInformationSequence[0]
    start, injected = (
        int(time[:2]) * 3600 + int(time[2:4]) * 60 + float(time[4:])
        for time in (header.SeriesTime, drug.RadiopharmaceuticalStartTime)
    )
    dose = drug.RadionuclideTotalDose * 0.5 ** ((start - injected) / drug.RadionuclideHalfLife)
    assert volume.units == "SUVbw"
    assert np.allclose(volume.values, activity * header.PatientWeight * 1000 / dose, rtol=1e-3)
    assert np.allclose(volume.grid.affine_ras, affine, atol=1e-3)


def test_suv_factors_of_a_multi_frame_file_follow_their_frames(tmp_path, monkeypatch):
    by_stored_frame = SimpleNamespace(factors=np.arange(6.0, 0, -1), warnings=("A doubt.",))
    monkeypatch.setattr("overread.imaging.suv.suv_factors", lambda datasets: by_stored_frame)
    datasets = slices(numbered(), modality="PT", RescaleSlope=0.5, RescaleIntercept=3)
    volume = read_volume(save(enhanced(datasets[::-1]), tmp_path / "a"))
    assert np.array_equal(volume.values, (numbered() * 0.5 + 3) * [1, 2, 3, 4, 5, 6])
    assert volume.warnings == ("A doubt.",)
