import gzip
import io
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from overread.errors import InputError
from overread.imaging.geometry import Grid
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume, stripped
from tests.imaging.volumes.peers import OBLIQUE_RAS, assert_same_in_world
from tests.support.dicom import numbered

MIRRORED = np.diag([-1, 1, 1, 1]) @ OBLIQUE_RAS


def write(folder, values=None, *, sform=OBLIQUE_RAS, qform=None, kind=nib.Nifti1Image, endianness="<", **fields):
    values = numbered() if values is None else values
    image = kind(values, None, kind.header_class(endianness=endianness), dtype=values.dtype)
    image.header.set_sform(sform, int(sform is not None))
    image.header.set_qform(qform, int(qform is not None))
    content = image.to_bytes()
    header = kind.header_class(content[: kind.header_class.sizeof_hdr])
    for name, value in fields.items():
        header[name] = value
    (folder / "a.nii").write_bytes(header.binaryblock + content[header.sizeof_hdr :])
    return folder / "a.nii"


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("endianness", "<>")
def test_both_versions_and_byte_orders_are_read(tmp_path, kind, endianness):
    volume = read_volume(write(tmp_path, kind=kind, endianness=endianness))
    assert_same_in_world(volume, numbered(), OBLIQUE_RAS)
    assert volume.values.dtype.isnative


def test_the_sform_wins_a_conflict_with_a_warning(tmp_path):
    volume = read_volume(write(tmp_path, qform=MIRRORED))
    assert_same_in_world(volume, numbered(), OBLIQUE_RAS)
    assert "mirror images; the sform is used" in volume.warnings[0]


def test_the_qform_serves_without_an_sform(tmp_path):
    assert_same_in_world(read_volume(write(tmp_path, sform=None, qform=MIRRORED)), numbered(), MIRRORED)


@pytest.mark.parametrize(("slope", "intercept"), [(2, -1024), (0.25, 3), (1000, 0), (0, 5), (np.nan, np.nan)])
def test_scaling_is_as_in_nibabel(tmp_path, slope, intercept):
    path = write(tmp_path, scl_slope=slope, scl_inter=intercept)
    assert np.array_equal(read_volume(path).values, nib.load(path).get_fdata())


@pytest.mark.parametrize(("code", "scale"), [(0, 1), (1, 1000), (2 + 8, 1), (3 + 8, 0.001)])
def test_spatial_units_become_millimetres(tmp_path, code, scale):
    assert np.allclose(read_volume(write(tmp_path, xyzt_units=code)).grid.affine_ras[:3], OBLIQUE_RAS[:3] * scale)


def test_trailing_dimensions_of_one_are_dropped(tmp_path):
    assert np.array_equal(read_volume(write(tmp_path, numbered()[..., None, None])).values, numbered())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sform": None}, "states no orientation"),
        ({"srow_z": 0}, "geometry is unusable"),
        ({"sform": None, "qform": OBLIQUE_RAS, "pixdim": [1, 1, 0, 1, 1, 1, 1, 1]}, "invalid rotation or voxel size"),
        ({"values": numbered().astype(np.complex64)}, "complex64"),
        ({"dim": [3, 2000, 2000, 2000, 1, 1, 1, 1]}, "the limit is"),
        ({"magic": b"ni1"}, "not a single-file"),
    ],
)
def test_unusable_headers_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_volume(write(tmp_path, **options))


def test_a_wrong_checksum_is_noticed(tmp_path):
    nib.save(nib.Nifti1Image(numbered(), OBLIQUE_RAS), path := tmp_path / "a.nii.gz")
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        read_volume(path)


SHEARED = OBLIQUE_RAS + np.outer([0, 1, 0, 0], [0, 0, 1, 0])
UNEVEN = Grid((5, 4, 6), SHEARED, np.array([0, 1, 2, 4, 5, 5.5]))


@pytest.mark.parametrize(
    ("grid", "expected"),
    [(Grid((5, 4, 6), OBLIQUE_RAS), ".nii.gz"), (Grid((5, 4, 6), SHEARED), ".nii.gz"), (UNEVEN, ".npz")],
)
@pytest.mark.parametrize("values", [numbered(), numbered() / np.float32(7)], ids=["whole", "fractions"])
def test_only_values_and_geometry_survive(tmp_path, grid, expected, values):
    volume = Volume(values, grid)
    content, suffix = stripped(volume)
    assert suffix == expected
    assert stripped(replace(volume, values=np.asfortranarray(values), frame_of_reference="1.2"))[0] == content
    (tmp_path / f"a{suffix}").write_bytes(content)
    again = read_volume(tmp_path / f"a{suffix}")
    assert np.array_equal(again.values, values)
    assert again.grid.matches(grid, 1e-4)
    assert again.warnings == ()


def test_nibabel_reads_the_file_and_it_has_no_date():
    content, _ = stripped(Volume(numbered(), Grid((5, 4, 6), OBLIQUE_RAS)))
    peer = nib.Nifti1Image.from_bytes(gzip.decompress(content))
    assert content[4:8] == bytes(4)
    assert np.array_equal(peer.get_fdata(), numbered())
    assert np.allclose(peer.get_qform(), OBLIQUE_RAS, atol=1e-5)


def test_damaged_foreign_and_pickled_archives_are_refused(tmp_path):
    path, (content, _) = tmp_path / "a.npz", stripped(Volume(numbered(), UNEVEN))
    path.write_bytes(content[:-30])
    with pytest.raises(InputError, match="cut short"):
        read_volume(path)
    np.savez(path, numbered())
    with pytest.raises(InputError, match="no geometry"):
        read_volume(path)
    np.savez(path, **{**np.load(io.BytesIO(content)), "values": numbered().astype(object)})
    with pytest.raises(InputError, match="pickle"):
        read_volume(path)
