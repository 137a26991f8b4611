import numpy as np
import pytest
import SimpleITK

from overread.errors import InputError
from overread.imaging.transforms import read_transform

TURN = SimpleITK.Euler3DTransform((5, -3, 8), 0.1, -0.2, 0.3, (4, 7, -2))
SCALE = SimpleITK.ScaleTransform(3, (1.1, 0.9, 1.0))


def written(path, transform):
    SimpleITK.WriteTransform(transform, str(path))
    return path


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.txt", [TURN]),
        ("a.mat", [TURN]),
        ("a.tfm", [SimpleITK.TranslationTransform(3, (1, 2, 3))]),
        ("a.tfm", [TURN, SCALE]),
        ("a.h5", [TURN, SCALE]),
    ],
)
def test_it_does_in_ras_what_itk_does_in_lps(tmp_path, name, parts):
    transform = SimpleITK.CompositeTransform(parts) if len(parts) > 1 else parts[0]
    left, back, up = transform.TransformPoint((-10, -20, 30))
    assert read_transform(written(tmp_path / name, transform)) @ (10, 20, 30, 1) == pytest.approx((-left, -back, up, 1))


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (SimpleITK.CompositeTransform([TURN, SimpleITK.BSplineTransform(3)]), "not a linear transform"),
        (SimpleITK.Euler2DTransform(), "2D"),
        (SimpleITK.ScaleTransform(3, (1, 0, 1)), "no inverse"),
    ],
)
def test_a_transform_that_is_no_affine_of_space_is_refused(tmp_path, transform, cause):
    with pytest.raises(InputError, match=cause):
        read_transform(written(tmp_path / "a.tfm", transform))


def test_a_bare_matrix_is_refused(tmp_path):
    np.savetxt(tmp_path / "flirt.mat", np.eye(4))
    with pytest.raises(InputError, match="FSL"):
        read_transform(tmp_path / "flirt.mat")


@pytest.mark.parametrize("lines", [3, 4])
def test_a_file_that_was_cut_short_is_not_taken_as_identity(tmp_path, lines):
    path = written(tmp_path / "a.txt", TURN)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:lines]))
    with pytest.raises(InputError, match="cut short"):
        read_transform(path)
