import pytest

from overread.tables import read_table
from tests.tables.support import texts

TABLE = "id,label,size\na,cyst,1\nb,mass,2\n"


@pytest.mark.parametrize(
    "above",
    [
        "Breast study\n",
        "Breast study,,\n,,\n",
        "Breast study, exported in May\n",
        "Exported:,2024-05-01\nBy:,Ana\n",
        "Site,Leeds\n\n",
        "Breast study, first cohort, final\n\n",
        "# one\n# two\n# three\n# four\n# five\n",
    ],
)
def test_notes_above_the_header_are_skipped_with_a_warning(write, above):
    table = read_table(write(above + TABLE))
    header_row = above.count("\n") + 1
    assert texts(table) == [line.split(",") for line in TABLE.splitlines()]
    assert table.rows[0].place == f"row {header_row + 1}"
    assert f"row {header_row} is taken as the header" in table.warnings[0]


@pytest.mark.parametrize(
    "content",
    [
        "id,label\n\na,cyst\nb,mass\n",
        "id, label\na,cyst\nb,mass\n",
        "id,label,x,y,z\na,,,,\nb,cyst,u,v,w\n",
        "id,2019,2020\na,1,2\nb,3,4\n",
        "#,label\n1,cyst\n2,mass\n",
        ",label\na,cyst\nb,mass\n",
        "id\na\nb\n",
    ],
)
def test_an_unusual_first_row_is_still_the_header(write, content):
    assert len(read_table(write(content)).rows) == 2


def test_a_value_may_repeat_its_header_under_a_title(write):
    assert read_table(write("Study,,\nid,mass,cyst\na,mass,\nb,mass,cyst\n")).columns == (
        "id",
        "mass",
        "cyst",
    )


def test_expected_names_find_a_header_that_shape_cannot(write):
    assert read_table(write(f"Case,Reading,Reading\n{TABLE}"), expect=["ID", "Label"]).columns[0] == "id"
    assert read_table(write("Chosen cases\nid\na\n"), expect=["id"]).columns == ("id",)


def test_a_value_that_equals_an_expected_name_does_not_move_the_header(write):
    table = read_table(write("file,kind\na.png,scan\nb.png,mask\nc.png,scan\n"), expect=["id", "mask"])
    assert (table.columns, len(table.rows)) == (("file", "kind"), 3)


ROWS = "id;label;size\na;cyst;1,5\nb;mass;2\n"


@pytest.mark.parametrize("footer", ["Total;;3,5\n", "\nSource: the registry\n", "# end of export\n"])
def test_sums_and_notes_under_the_table_are_skipped_with_a_warning(write, footer):
    table = read_table(write(ROWS + footer))
    assert [row.text("id") for row in table.rows] == ["a", "b"]
    assert len(table.warnings) == 1
    assert "is skipped" in table.warnings[0]


def test_a_total_that_is_not_a_sum_is_kept_with_a_warning(write):
    table = read_table(write("resection,months\nbiopsy,4\npartial,9\ntotal,21\n"))
    assert len(table.rows) == 3
    assert "read as data" in table.warnings[0]


@pytest.mark.parametrize("last", ["patient c;;\n", "\nc;;\n"])
def test_a_last_row_with_only_an_id_is_a_record(write, last):
    assert len(read_table(write(ROWS + last)).rows) == 3


def test_duplicate_headers_are_refused(write, refusal):
    assert 'row 1: columns B and C are both named "label"' in refusal(write("id,label,label \na,x,y\n"))


def test_values_without_a_header_are_kept_under_their_column_letter(write):
    table = read_table(write(",id,label\n0,a,cyst\n"))
    assert texts(table) == [["column A", "id", "label"], ["0", "a", "cyst"]]
    assert "no header in column A" in table.warnings[0]


def test_a_header_repeated_by_joining_files_is_not_a_record(write):
    table = read_table(write("id,label\na,cyst\n\ufeffid,label\nb,mass\n"))
    assert [row.place for row in table.rows] == ["row 2", "row 4"]
    assert "repeat the header" in table.warnings[0]


def test_short_rows_are_padded_with_a_warning(write):
    table = read_table(write("id,label\na,cyst\nb\n"))
    assert table.rows[1].value("label") is None
    assert "row 3 has fewer cells" in table.warnings[0]


def test_a_header_alone_is_a_table_without_rows(write):
    assert texts(read_table(write("id;label\n"))) == [["id", "label"]]
