import pytest

from tests.release.interface import broken, of_callable, promises, read_stored


def test_no_public_name_parameter_flag_or_default_has_gone():
    assert broken(read_stored(), promises()) == []


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, *, c=2, d=3: None, True),
        (lambda a=0, b=1, *, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, d=3, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_additions_pass_and_other_changes_fail(later, compatible):
    stored = {"f", *of_callable("f", lambda a, b=1, *, c=2: None)}
    assert (not broken(stored, {"f", *of_callable("f", later)})) == compatible
