import csv
import datetime
import gc
import io
import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from overread.errors import InputError
from overread.tables import limits, read_table, sheet_names
from tests.tables.support import texts

CELLS = st.text('ab 01,;|\t"\n.=#é肺', max_size=8).map(str.strip)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("\ufeff\n,,\n", "a.csv", "empty"),
        ("", "a.xlsx", "empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(64), "a.xls", "Save it as .xlsx"),
        ("id,label\na,b\n", "a.xlsx", "holds plain text"),
        ("<!DOCTYPE html><html></html>", "a.csv", "HTML"),
        ("```csv\nid,label\na,b\n```\n", "a.csv", "Markdown"),
        ("version https://git-lfs.github.com/spec/v1\nsize 9\n", "a.parquet", "git lfs pull"),
    ],
)
def test_files_that_are_not_tables_are_told_apart(write, refusal, content, name, message):
    assert message in refusal(write(content, name))


def test_missing_files_and_folders_are_told_apart(tmp_path, refusal):
    assert "does not exist" in refusal(tmp_path / "cases.csv")
    assert "a folder" in refusal(tmp_path)
    assert gc.isenabled()


def test_only_workbooks_have_sheets(write, refusal):
    path = write("id\na\n")
    assert sheet_names(path) == []
    assert "not a workbook" in refusal(path, sheet="Cases")


@pytest.mark.parametrize(("content", "name"), [("id\n" + "a\n" * 9, "a.csv"), ('{"id": 1}\n' * 9, "a.jsonl")])
def test_too_many_rows_are_refused(write, refusal, monkeypatch, content, name):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    assert "more than 5 rows" in refusal(write(content, name))


@pytest.mark.parametrize("cell", ["a,", '"a",'])
def test_too_many_columns_are_refused(write, refusal, cell):
    assert "columns" in refusal(write(cell * (limits.MAX_COLUMNS + 1)))


def test_heavy_libraries_load_only_when_needed():
    code = "import sys, overread.tables; assert not {'openpyxl', 'pyarrow', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("header", "line", "name"),
    [("id,size\n", 'a,"1,5"\n', "a.csv"), ("", '{"id": "a", "size": "1,5"}\n', "a.jsonl")],
)
def test_an_ambiguous_number_is_settled_by_the_rest_of_a_large_table(write, header, line, name):
    path = write(header + line * 50_000 + line.replace("1,5", "1,500") * 50_000, name)
    assert sum(row.number("size") for row in read_table(path).rows) == 150_000


@settings(max_examples=200)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, ending, quoting, encoding):
    grid = [["id", "label", "note"], *([f"p{number}", *row] for number, row in enumerate(rows))]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(grid)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    assert texts(read_table(path)) == grid


@settings(max_examples=300)
@given(st.binary(max_size=40) | st.text('a1,;"\n\r\t {}[]:=#\xa0', max_size=40).map(str.encode))
@example(b"sep=;")
def test_any_bytes_give_a_table_or_an_input_error(tmp_path_factory, content):
    for name in ("any.csv", "any.json", "any.jsonl"):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(content)
        with suppress(InputError):
            texts(read_table(path, expect=["a"]))


@pytest.mark.parametrize(
    ("pattern", "rows"),
    [
        ("tables/bus_data.csv", 1875),
        ("tables/stage_labels.csv", 100 + 500),
        ("iu-xray/indiana_reports.csv", 3851),
        ("breast-lesions-usg/*.xlsx", 256),
        ("vqa-rad/*.json", 2248),
        ("medcta/dataset.json", 107),
        ("medcta/toolmeta.json", 14),
    ],
)
def test_published_tables_have_their_published_length(data, pattern, rows):
    table = read_table(next(data.glob(pattern)))
    assert (len(table.rows), table.warnings) == (rows, ())


def test_published_csv_files_agree_with_the_csv_module(data):
    paths = [*data.glob("tables/*.csv"), *data.glob("iu-xray/*.csv")]
    assert len(paths) == 8
    for path in paths:
        with path.open(encoding="utf-8-sig", newline="") as file:
            assert texts(read_table(path)) == [[cell.strip() for cell in row] for row in csv.reader(file)]


def test_bus_bra_keeps_its_cases_and_boxes(data):
    table = read_table(data / "tables/bus_data.csv")
    assert len({row.number(table.require("case")) for row in table.rows}) == 1064
    assert {len(json.loads(row.text("BBOX"))) for row in table.rows} == {4}


def test_the_breast_workbook_leads_to_its_images(data):
    path = next(data.glob("breast-lesions-usg/*.xlsx"))
    table, images = read_table(path), path.parent / "BrEaST-Lesions_USG-images_and_masks"
    present = [row for row in table.rows if row.path(table.require("image filename"), images).exists()]
    assert Counter(row.text("Classification") for row in present) == {
        "benign": 64,
        "malignant": 32,
        "normal": 4,
    }
    assert len(sheet_names(path)) == 2


def test_vqa_rad_keeps_its_quirks(data):
    rows = read_table(next(data.glob("vqa-rad/*.json"))).rows
    assert sum(row.text("phrase_type") in ("test_freeform", "test_para") for row in rows) == 451
    assert sum(row.value("answer_type") == "CLOSED " for row in rows) == 2
    assert {row.text("answer_type") for row in rows} == {"OPEN", "CLOSED"}
    assert sum(isinstance(row.value("answer"), int) for row in rows) == 5
    assert any(row.text("question_rephrase") == "NULL" for row in rows)


def test_medcta_tasks_keep_their_keys_and_nesting(data):
    rows = read_table(data / "medcta/dataset.json").rows
    assert len({row.key for row in rows}) == 107
    assert all(isinstance(row.value("dialogs"), list) for row in rows)


A, B = '{"id": "a", "label": "cyst"}', '{"label ": "mass", "id": "b"}'


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("cases.json", f"[{A}, {B}]", "item 2"),
        ("cases.json", f'{{"version": 1, "info": {{}}, "tags": ["x"], "data": [{A}, {B}]}}', "item 2"),
        ("cases.jsonl", f"{A}\r\n\r\n{B}", "line 3"),
        ("cases.NDJSON", f"\ufeff{A}\n{B}\n", "line 2"),
        ("cases.json", f"{A}\n{B}\n", "line 2"),
        ("cases.jsonl", f"[\n{A},\n{B}\n]", "item 2"),
        ("cases.txt", f"{A}\n{B}\n", "line 2"),
    ],
)
def test_each_layout_gives_the_same_table(write, name, content, place):
    table = read_table(write(content, name))
    assert texts(table) == [["id", "label"], ["a", "cyst"], ["b", "mass"]]
    assert (table.rows[1].place, table.rows[1].key) == (place, None)


def test_an_object_keyed_by_id_exposes_its_keys(write):
    table = read_table(write('{"007": {"label": "cyst"}, "8": {"size": 2}}', "cases.json"))
    assert [row.key for row in table.rows] == ["007", "8"]
    assert texts(table) == [["label", "size"], ["cyst", ""], ["", "2"]]


def test_unicode_line_separators_stay_inside_their_text(write):
    assert read_table(write('{"answer": "a\u2028b\x85c"}\n', "a.jsonl")).rows[0].value("answer") == "a\u2028b\x85c"


def test_expected_names_choose_among_wrapped_arrays(write, refusal):
    path = write(f'{{"licences": [{{"name": "CC"}}], "cases": [{A}]}}', "cases.json")
    assert read_table(path, expect=["label"]).columns == ("id", "label")
    assert 'several tables: "licences", "cases"' in refusal(path)


def test_a_table_keyed_by_column_is_not_read_sideways(write, refusal):
    path = write('{"id": {"0": "a"}, "label": {"0": "cyst"}}', "cases.json")
    assert "keyed by column" in refusal(path, expect=["id", "label"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", f"[{A}, 3]", "item 2: expected an object, but found a number"),
        ("a.json", '"text"', "holds text, not a table"),
        ("a.json", f'{{"a": {A}, "b": null}}', 'key "b"'),
        ("a.json", f'{{"a": {A}, "a ": {B}}}', 'item 2: the key "a" appears twice'),
        ("a.jsonl", f'{A}\n{{"id": 1, " id": 2}}', 'line 2: the key "id" appears twice'),
        ("a.jsonl", f'{A}\n\n{{"id": 1, "id": 2}}', 'line 3: the key "id" appears twice'),
        ("a.jsonl", f"{A}\n{B[:-1]}", "line 2, character 29: this is not valid JSON"),
    ],
)
def test_faults_are_refused_at_their_place(write, refusal, name, content, message):
    assert message in refusal(write(content, name))


@pytest.fixture
def save(tmp_path):
    def save(table):
        pq.write_table(table, tmp_path / "cases.parquet")
        return tmp_path / "cases.parquet"

    return save


def test_embedded_images_and_lists_are_preserved(save):
    image = {"bytes": b"\x89PNG\x00", "path": "a.png"}
    row = read_table(save(pa.table({"image": [image], "options": [[" a", "b"]], "raw": [b"x"]}))).rows[0]
    assert (row.place, row.value("image"), row.value("options")) == ("row 1", image, [" a", "b"])
    with pytest.raises(InputError, match="binary data"):
        row.text("raw")


def test_typed_cells_read_as_plain_text(save):
    columns = {
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "exact": [Decimal("1.234"), None],
        "day": [datetime.date(2024, 2, 1), None],
        "label": pa.array(["NA", None]).dictionary_encode(),
    }
    table = read_table(save(pa.table(columns)))
    assert texts(table)[1:] == [["0.1", "1.234", "2024-02-01", "NA"], ["", "", "", ""]]
    assert table.rows[0].number("exact") == 1.234


def test_duplicate_columns_are_refused(save, refusal):
    assert 'two columns are named "id"' in refusal(save(pa.table([[1], [2]], names=["id", "id "])))


def test_a_truncated_download_is_refused(save, refusal):
    path = save(pa.table({"id": ["a"]}))
    path.write_bytes(path.read_bytes()[:-20])
    assert "downloaded completely" in refusal(path)


def test_the_size_limit_applies_to_decoded_values(save, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARQUET_BYTES", limits.MIB)
    assert "the limit is 1 MiB" in refusal(save(pa.table({"report": ["x" * 1000] * 2000})))


def test_a_missing_library_names_its_install_command(save, refusal, monkeypatch):
    path = save(pa.table({"id": ["a"]}))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install pyarrow" in refusal(path)
