import pytest

from overread.errors import InputError
from overread.tables import read_table


@pytest.fixture
def first_number(write):
    def first_number(*cells, delimiter=";", other="x"):
        lines = [f"size{delimiter}other", *(f'"{cell}"{delimiter}"{other}"' for cell in cells)]
        return read_table(write("\n".join(lines))).rows[0].number("size")

    return first_number


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("", None),
        ("007", 7),
        ("1.234", 1.234),
        ("-.5", -0.5),
        ("−1,5", -1.5),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("1,5E-03", 0.0015),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1234567),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("１２．５", 12.5),
    ],
)
def test_unambiguous_numbers_are_read(first_number, cell, number):
    assert first_number(cell) == number


@pytest.mark.parametrize("cell", ["NA", "nan", "inf", "1e999", "12 mm", "5%", "1_000", "1,2,3", "1.2.3", "2²", "-"])
def test_other_text_is_not_a_number(first_number, cell):
    with pytest.raises(InputError, match=r'row 2, column "size": .* is not a number'):
        first_number(cell)


@pytest.mark.parametrize(
    ("cells", "number"),
    [(("1,234", "2,5"), 1.234), (("1,234", "2,000.5"), 1234), (("1.234", "2.000,5"), 1234)],
)
def test_the_column_settles_a_doubtful_mark(first_number, cells, number):
    assert first_number(*cells) == number


def test_decimal_commas_elsewhere_in_a_semicolon_table_settle_it(first_number):
    assert first_number("1,234", other="2,5") == 1.234


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (("1,234", "7"), {}),
        (("1,234", "2.5"), {}),
        (("1,234", "2,5", "2,000,000"), {}),
        (("1.234", "2,5"), {}),
        (("1.234",), {"other": "2,5"}),
        (("1.234",), {"other": "2,5", "delimiter": "\t"}),
        (("1,234",), {"other": "2,5", "delimiter": "\t"}),
        (("1,234",), {"other": "2,5", "delimiter": ","}),
    ],
)
def test_an_unsettled_mark_is_refused(first_number, cells, options):
    with pytest.raises(InputError, match=r"could mean 1\.234 or 1234"):
        first_number(*cells, **options)
