import openpyxl
import pytest

from overread import InputError
from overread.compiler.sources import discover, read


def column(profile, header, *cells, **options):
    lines = [f'{number},"{cell}"' for number, cell in enumerate(cells)]
    return profile(f'id,"{header}"', *lines, **options).fields[header]


@pytest.mark.parametrize(
    ("cells", "counts", "placeholders"),
    [
        (["None", "Mild", "Severe", "", "?"], ["Mild", "None", "Severe"], ["?"]),
        (["None", "yes", "no", "Not Collected"], ["no", "yes"], ["None", "Not Collected"]),
        (["NA", "M", "F"], ["F", "M"], ["NA"]),
        (["NA", "EU", "AS"], ["AS", "EU", "NA"], []),
        (["-", "+", "++"], ["+", "++", "-"], []),
        (["-", "oval", "not circumscribed"], ["not circumscribed", "oval"], ["-"]),
        (["-999", "4.0", "4", "-1", "999"], ["4", "-1", "999"], ["-999"]),
        (["99", "1", "2"], ["1", "2"], ["99"]),
        (["99", "71", "82"], ["71", "82", "99"], []),
        (["3.0", "3", "4a"], ["3", "4a"], []),
        (["Oval ", "oval", "oval", "ROUND"], ["oval", "ROUND"], []),
    ],
)
def test_placeholders_are_told_from_labels(profile, cells, counts, placeholders):
    field = column(profile, "finding", *cells)
    assert (list(field.counts), sorted(field.placeholders), field.blanks) == (counts, placeholders, cells.count(""))


def test_decimal_commas_are_numbers(profile):
    field = profile("id;size", "1;4,0", "2;4", "3;2,5").fields["size"]
    assert (field.kind, field.counts) == ("number", {"4": 2, "2.5": 1})


@pytest.mark.parametrize(
    ("cells", "parts"),
    [
        (["Cyst&Scar", "Cyst", "Scar"], ["Cyst", "Scar"]),
        (["Cyst, Scar", "Cyst", "Scar"], ["Cyst", "Scar"]),
        (["Edema|Mass", "Hernia"], ["Edema", "Mass"]),
        (["['Mass', 'Skin, thick']", "['Mass']", "[]"], ["Mass", "Skin, thick"]),
        (["['Mass' 'Scar']", "['Mass']"], ["Mass", "Scar"]),
        (["H&E", "PAS"], ["H&E"]),
        (["Glioblastoma, IDH-wildtype", "Astrocytoma, IDH-wildtype", "Glioblastoma"], ["Glioblastoma, IDH-wildtype"]),
    ],
)
def test_a_cell_is_split_only_at_a_separator(profile, cells, parts):
    found = profile("id,label", *(f'{number},"{cell}"' for number, cell in enumerate(cells)))
    assert found.fields["label"].parts(found.units[0].values("label")[0]) == parts


@pytest.mark.parametrize(
    "text",
    [
        "lesion margin; 0=smooth, 1=irregular",
        "0 = smooth; 1 = irregular",
        "margin (0: smooth, 1: irregular)",
        "0-smooth 1-irregular",
        "0, smooth | 1, irregular",
        "smooth (0) or irregular (1)",
        "margin: smooth = 0, irregular = 1",
    ],
)
def test_codes_are_explained_in_many_ways(profile, text):
    field = column(profile, "M", "0", "1.0", explain={"m": text})
    assert (field.documentation, field.meanings) == (text, {"0": "smooth", "1": "irregular"})


def test_a_header_explains_its_codes_but_a_range_does_not(profile):
    assert column(profile, "1-dead 0-alive", 0, 1).meanings == {"1": "dead", "0": "alive"}
    assert column(profile, "grade (0-4 scale)", 0, 4).meanings == {}


def test_a_code_for_unknown_is_a_placeholder(profile):
    field = column(profile, "m", 0, 1, 2, explain={"m": "0=no, 1=yes, 2=not assessed"})
    assert (list(field.counts), field.placeholders) == (["0", "1"], {"2": 1})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.csv", "variable,code,meaning\nm,0,no\n,1,yes\n"),
        ("d.txt", "id: the row\nm: 0 = no, 1 = yes\n"),
        ("d.json", '{"m": {"description": "A mass", "levels": {"0": "no", "1": "yes"}}}'),
    ],
)
def test_a_dictionary_file_gives_meanings(profile, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert column(profile, "m", 0, 1, dictionary=tmp_path / name).meanings == {"0": "no", "1": "yes"}


def test_explaining_a_column_that_is_not_there_lists_those_that_are(profile):
    with pytest.raises(InputError, match='no column "size"; the columns are id, m'):
        column(profile, "m", 0, 1, explain={"size": "in mm"})


def flags(count, *patterns):
    return [f"i{row}," + ",".join(f"{flag}.0" for flag in patterns[row % len(patterns)]) for row in range(count)]


def test_one_hot_columns_are_one_field_without_the_flag_beside_them(profile):
    found = profile("image,MEL,NV,BCC,hair", *flags(40, "1001", "0100", "0010", "0101"))
    assert list(found.fields) == ["image", "MEL, NV, BCC", "hair"]
    assert found.fields["MEL, NV, BCC"].counts == {"NV": 20, "BCC": 10, "MEL": 10}


@pytest.mark.parametrize(
    "rows", [flags(60, "100", "110", "001", "000", "010"), flags(4, "100", "010", "001"), flags(8, "101", "011")]
)
def test_independent_and_accidentally_exclusive_columns_stay_apart(profile, rows):
    assert list(profile("image,Edema,Mass,Hernia", *rows).fields) == ["image", "Edema", "Mass", "Hernia"]


def test_redcap_choices_may_mark_two_or_none(profile):
    rows = ["Checked,Unchecked"] * 5 + ["Unchecked,Checked"] * 4 + ["Checked,Checked", "Unchecked,Unchecked"]
    found = profile("id,Site (choice=RUL),Site (choice=LLL)", *(f"{n},{row}" for n, row in enumerate(rows)))
    field = list(found.fields.values())[1]
    assert (field.stem, field.counts, field.blanks) == ("Site", {"RUL": 5, "LLL": 4, "RUL & LLL": 1}, 1)


def test_levels_and_the_patient(profile):
    found = profile(
        "image,PatientID,study_id,Patient Sex,density,view,shape",
        *("a,1,s1,F,B,CC,oval", "a,1,s1,F,B,CC,round", "b,1,s1,F,B,MLO,oval", "c,1,s2,F,C,CC,oval", "d,2,s3,M,A,CC,"),
    )
    levels = [found.fields[name].level for name in ("Patient Sex", "density", "view", "shape")]
    assert levels == ["patient", "study", "image", "lesion"]
    assert [(unit.id, unit.group, unit.findings) for unit in found.units[:2]] == [("a", "1", 2), ("b", "1", 1)]


def test_a_lesion_groups_its_images_and_case_or_control_is_no_patient(profile):
    rows = [f"i{n},L{n // 2},{'case' if n % 2 else 'control'}" for n in range(8)]
    assert profile("image_id,lesion_id,Case", *rows).roles["group"] == "lesion_id"


def test_ids_survive_reordering_without_an_id_column(profile):
    before = profile("shape,grade", "oval,1", "round,2").units
    after = profile("shape,grade", "flat,3", "round,2", "oval,1").units
    assert [unit.id for unit in before] == [after[2].id, after[1].id]


def test_a_finding_table_is_joined_without_silent_loss(profile, tmp_path):
    findings = tmp_path / "findings.csv"
    findings.write_text("study_id,image_id,side,note,kind\ns1,a1,L,x,mass\ns1,a1,L,y,scar\ns9,z9,R,z,mass\n")
    found = profile("study_id,image_id,side,note", "s1,a1,L,p", "s1,b1,R,q", joins=[findings])
    assert list(found.fields) == ["study_id", "image_id", "side", "note", "note (findings)", "kind"]
    assert [(unit.values("kind"), unit.findings) for unit in found.units] == [(["mass", "scar"], 2), ([], 1)]
    origins = found.units[0].entries[1].origins
    assert (origins["kind"].file, origins["kind"].row, origins["side"].row) == (findings, 1, 0)
    assert "2 rows become 3; 1 of 2 rows have no match" in found.notes[0]
    assert "1 of its 3 rows match nothing" in found.notes[0]


@pytest.mark.parametrize(
    ("other", "message"), [("patient,kind\n1,a\n1,b\n", "does not tell which"), ("age,kind\n1,a\n", "none of its")]
)
def test_a_join_that_would_be_a_guess_is_refused(profile, tmp_path, other, message):
    (tmp_path / "other.csv").write_text(other)
    with pytest.raises(InputError, match=message):
        profile("image,patient", "a,1", "b,1", joins=[tmp_path / "other.csv"])


def test_a_workbook_has_a_dictionary_first_and_a_second_sheet_of_data(tmp_path):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in {
        "Legend": [["column", "meaning"], ["Margin", "0 = smooth, 1 = irregular"], ["Sex", "at birth"]],
        "Images": [["image", "Patient ID", "Margin"], ["a", "007", 0], ["b", "007", 1], ["c", "008", 1]],
        "People": [["patient_id", "Sex"], [7, "F"], [8, "M"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    layout = discover(tmp_path / "book.xlsx")
    found = read(layout)
    assert (found.fields["Sex"].counts, found.fields["Sex"].documentation) == ({"F": 2, "M": 1}, "at birth")
    assert found.fields["Margin"].meanings == {"0": "smooth", "1": "irregular"}
    moved = layout.with_paths(lambda path: path.removeprefix(f"{tmp_path}/"))
    assert {moved.table, moved.dictionary, moved.joins[0].table} == {"book.xlsx"}


def test_a_patient_is_one_with_and_without_a_decimal_point(profile):
    assert [unit.group for unit in profile("image,patient", "a,7", "b,7.0").units] == ["7", "7"]
