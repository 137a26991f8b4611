import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.pixels import apply_windowing
from pydicom.uid import ImplicitVRLittleEndian

from overread.errors import InputError
from overread.imaging.dicom import read_dicom_picture
from overread.imaging.pictures import is_dicom_picture
from tests.support.dicom import enhanced, image, item, numbered, save, slices, write_series

RAMP = np.array([[0, 100, 200], [300, 400, 1000]], np.uint16)


def shown(folder, dataset):
    return np.asarray(read_dicom_picture(save(dataset, folder / "a.dcm")))


def test_a_real_lossless_jpeg_bone_scan_matches_simpleitk(data):
    path = data / "dicom-transfer-syntaxes/JPEG-LL.dcm"
    counts = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))[0]
    assert is_dicom_picture(path)
    assert np.abs(np.asarray(read_dicom_picture(path)) - counts / counts.max() * 255).max() <= 0.501


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_first_window_applies_after_the_rescale(tmp_path, function):
    window = {"WindowCenter": [350, 5], "WindowWidth": [500, 5], "VOILUTFunction": function}
    expected = apply_windowing(RAMP * 2.0 - 100, image(RAMP, **window)) / 65535 * 255
    assert (
        np.abs(shown(tmp_path, image(RAMP, RescaleSlope=2, RescaleIntercept=-100, **window)) - expected).max() <= 0.501
    )


@pytest.mark.parametrize("shape", [None, "INVERSE", "IDENTITY"])
def test_monochrome1_is_inverted_exactly_once(tmp_path, shape):
    dataset = image(RAMP, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape=shape)
    assert np.abs(shown(tmp_path, dataset) - (255 - RAMP * 0.255)).max() <= 0.501


@pytest.mark.parametrize("vr", ["US", "OW"])
def test_a_voi_table_comes_before_a_window(tmp_path, vr):
    table, entries = item(LUTDescriptor=[300, 100, 12]), np.arange(300, dtype="<u2") * 13
    table.add_new("LUTData", vr, entries.tolist() if vr == "US" else entries.tobytes())
    pixels = shown(tmp_path, image(RAMP, VOILUTSequence=[table], WindowCenter=1, WindowWidth=1))
    assert pixels.tolist() == [[0, 0, 81], [162, 242, 242]]


@pytest.mark.parametrize(("kind", "intercept", "first"), [(np.uint16, -1024, -924), (np.int16, 40_000, 40_100)])
def test_a_voi_table_starts_at_a_signed_value_if_the_rescale_can_give_one(tmp_path, kind, intercept, first):
    table = item()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [300, first, 12])
    table.add_new("LUTData", "OW", (np.arange(300, dtype="<u2") * 13).tobytes())
    dataset = image(RAMP.astype(kind), RescaleSlope=1, RescaleIntercept=intercept, VOILUTSequence=[table])
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert np.asarray(read_dicom_picture(tmp_path / "a.dcm")).tolist() == [[0, 0, 81], [162, 242, 242]]


def test_padding_does_not_set_the_range(tmp_path):
    dataset = image(RAMP)
    dataset.add_new("PixelPaddingValue", "US", 1000)
    assert shown(tmp_path, dataset)[1].tolist() == [191, 255, 255]


def test_eight_bit_grey_and_colour_are_unchanged(tmp_path):
    colours = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    planar = image(colours, "US", PlanarConfiguration=1, PixelData=colours.transpose(2, 0, 1).tobytes())
    assert np.array_equal(shown(tmp_path, image(colours[..., 0], "US")), colours[..., 0])
    assert np.array_equal(shown(tmp_path, image(colours, "US")), colours)
    assert np.array_equal(shown(tmp_path, planar), colours)


def test_luminance_and_chrominance_become_rgb(tmp_path):
    red = np.full((2, 2, 3), [76, 85, 255], np.uint8)
    assert np.allclose(shown(tmp_path, image(red, "US", PhotometricInterpretation="YBR_FULL")), [255, 0, 0], atol=1)


def test_a_palette_gives_its_colours(tmp_path):
    dataset = image(np.array([[0, 1]], np.uint8), "US", PhotometricInterpretation="PALETTE COLOR")
    for colour, entries in {"Red": [65535, 0], "Green": [0, 257 * 40], "Blue": [0, 65535]}.items():
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [2, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", np.array(entries, "<u2").tobytes())
    assert shown(tmp_path, dataset).tolist() == [[[255, 0, 0], [0, 40, 255]]]


def test_slices_and_multi_frame_files_are_no_pictures(tmp_path):
    frames = save(enhanced(slices(numbered())), tmp_path / "frames")
    assert not any(map(is_dicom_picture, [write_series(tmp_path, numbered())[0], frames, tmp_path / "absent"]))
    with pytest.raises(InputError, match="holds 6 frames"):
        read_dicom_picture(frames)
