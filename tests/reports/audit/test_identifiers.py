import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from overread.core.benchmark import Benchmark
from overread.core.writer import writing
from overread.reports.audit.identifiers import header_texts, identifier_findings
from tests.support import dicom
from tests.support.audits import publish

PIXELS = np.zeros((8, 8), np.uint8)


def findings(folder, *paths):
    with writing(folder / "bench") as writer:
        name = writer.include(paths, copy=False)
        root = publish(writer, "qa")
    found = identifier_findings(Benchmark(root).files, [name], {name: "case 1"})
    assert all(finding.examples == ("case 1",) for finding in found)
    assert "quimby" not in repr(found).casefold()
    return {finding.check.removeprefix("identifiers_"): finding.severity for finding in found}


def radiograph(folder, name="a.dcm", **attributes):
    return dicom.save(dicom.image(PIXELS, **{"PatientName": "", "PatientID": ""} | attributes), folder / name)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PatientName": "Quimby^Ada"}, {"patient": "error"}),
        ({"PatientName": "Quimby^Ada^2"}, {"patient": "error"}),
        ({"PatientBirthDate": "19570312"}, {"patient": "error"}),
        ({"PatientAddress": "4 Quimby Road"}, {"patient": "error"}),
        ({"RequestAttributesSequence": [dicom.item(AccessionNumber="88213")]}, {"patient": "error"}),
        ({"BurnedInAnnotation": "YES"}, {"burned_in": "error"}),
        ({"InstitutionName": "Quimby General"}, {"indirect": "warning"}),
        ({"OperatorsName": ["Quimby^Al", "Quimby^Bo"]}, {"indirect": "warning"}),
        ({"ImageComments": "Quimby, DOB 12.3.57"}, {"free_text": "warning"}),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL"]}, {"slide_label": "warning"}),
        ({"PatientName": "Quimby^Ada", "PatientIdentityRemoved": "YES"}, {"despite": "warning"}),
        ({"PatientName": "LUNG_014", "AccessionNumber": "88213"}, {"indirect": "warning"}),
        ({"PatientName": "Anonymous", "PatientBirthDate": "19570101", "StudyDescription": "Head^Routine"}, {}),
    ],
)
def test_dicom_attributes_are_weighed_by_what_they_tell_and_never_printed(tmp_path, attributes, expected):
    assert findings(tmp_path, radiograph(tmp_path, **attributes)) == expected


def test_one_slice_of_a_series_is_enough(tmp_path):
    paths = [radiograph(tmp_path, f"{n}", PatientName="Quimby^Ada" if n == 1 else "") for n in range(3)]
    assert findings(tmp_path, *paths) == {"patient": "error"}


def test_the_published_sarcoma_series_is_clean(data, tmp_path):
    assert findings(tmp_path, *(data / "soft-tissue-sarcoma-ibsi/STS_002/PET/dicom/image").iterdir()) == {}


def test_a_real_slides_label_and_first_file_name_are_found(data, tmp_path):
    slide = data / "whole-slide/CMU-1-Small-Region.svs"
    assert findings(tmp_path, slide) == {"slide_label": "warning", "indirect": "warning"}
    assert "CMU-1" in header_texts([slide]).splitlines()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_cameras_position_and_owner_are_found(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Ada Quimby"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    Image.fromarray(PIXELS).save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    assert findings(tmp_path, tmp_path / f"a{suffix}") == {"patient": "error", "indirect": "warning"}


def with_text(path, text):
    if path.suffix == ".dcm":
        radiograph(path.parent, path.name, SeriesDescription=text)
    elif path.suffix == ".gz":
        image = nibabel.Nifti1Image(PIXELS[..., None], np.eye(4))
        image.header["descrip"] = text
        image.to_filename(path)
    elif path.suffix in (".nrrd", ".mha"):
        image = SimpleITK.GetImageFromArray(PIXELS[None])
        image.SetMetaData("note", text)
        SimpleITK.WriteImage(image, path)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, PIXELS, description=text, metadata=None)
    else:
        info = PngImagePlugin.PngInfo()
        info.add_text("Comment", text, zip=True)
        Image.fromarray(PIXELS).save(path, pnginfo=info, comment=text)
    return path


@pytest.mark.parametrize("suffix", [".dcm", ".nii.gz", ".nrrd", ".mha", ".tif", ".png", ".jpg"])
def test_free_text_is_read_from_every_format_without_the_layout(tmp_path, suffix):
    path = with_text(tmp_path / f"a{suffix}", "malignant, MRN 5 Quimby")
    assert header_texts([path, path]) == "malignant, MRN 5 Quimby"
    assert findings(tmp_path, path) == {"free_text": "warning"}


def test_a_damaged_header_is_said_to_be_unchecked(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    assert header_texts([tmp_path / "a.png"]) == ""
    assert findings(tmp_path, tmp_path / "a.png") == {"unread": "warning"}
