import csv
import io

import pytest

from overread.tables import csv_text, read_table


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-3", "@SUM(A1)", "\tx", "\rx", " =1+1"])
def test_formulas_stay_text_in_cells_and_headers(text):
    assert parsed(csv_text([text], [[text]])) == [[f"'{text}"], [f"'{text}"]]


def test_guarded_text_reads_back_as_it_was_written(tmp_path):
    texts = ["-", "=1+1", " +1", "\tx", "'", "'tis", "'-'", "''@x", "' =1", "a'-b"]
    (tmp_path / "t.csv").write_text(csv_text(["id", "text"], enumerate(texts)))
    assert [row.value("text") for row in read_table(tmp_path / "t.csv").unguarded().rows] == texts


def test_numbers_stay_plain_and_missing_values_are_blank():
    row = [-3, -0.25, None, float("nan"), True]
    assert csv_text(list("abcde"), [row]) == "a,b,c,d,e\n-3,-0.25,,,true\n"


def test_cells_survive_the_standard_reader():
    rows = [['say "no", twice'], ["two\nlines"], ["a;=1"], [""]]
    assert parsed(csv_text(["answer"], rows)) == [["answer"], *rows]


def test_a_row_of_the_wrong_length_is_a_bug():
    with pytest.raises(ValueError, match="expected 2 cells"):
        csv_text(["a", "b"], [[1]])
