import io

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from overread.compiler.building.images import without_metadata
from overread.compiler.checking import pixel_hash
from overread.imaging.pictures import read_picture
from tests.support.specifications import noise


def tags(orientation=1):
    exif = Image.Exif()
    exif.update({270: "malignant", 274: orientation})
    return exif


def text_chunk():
    info = PngImagePlugin.PngInfo()
    info.add_text("label", "malignant")
    return info


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("a.png", {"pnginfo": text_chunk(), "exif": tags()}, "PNG"),
        ("a.jpg", {"comment": "malignant", "exif": tags()}, "JPEG"),
        ("a.jpg", {"comment": "malignant", "progressive": True}, "JPEG"),
        ("a.jpg", {"exif": tags(orientation=6)}, "PNG"),
        ("a.tif", {"description": "malignant"}, "PNG"),
    ],
)
def test_the_label_goes_and_the_pixels_stay(tmp_path, name, options, kind):
    path = tmp_path / name
    Image.merge("RGB", [noise(1), noise(2), noise(3)]).save(path, **options)
    assert b"malignant" in path.read_bytes()
    path.write_bytes(path.read_bytes() + b"malignant")
    shown = read_picture(path).image
    content = without_metadata(path, pixel_hash(shown))
    assert b"malignant" not in content
    assert Image.open(io.BytesIO(content)).format == kind
    assert np.array_equal(Image.open(io.BytesIO(content)), shown)
