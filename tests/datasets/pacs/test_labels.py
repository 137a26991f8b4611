import pytest

from overread.errors import InputError


def labelled(pacs, patients, table, **options):
    for number, patient in enumerate(patients):
        pacs.series(str(number), patient)
    return {row["patient"]: row["label"] for row in pacs.draft(table, **options)}


def test_ids_match_without_case_spaces_or_leading_zeros(pacs):
    table = "MRN,finding\n ab 1 ,x\n42,y\n7.0,z\n99,w\n"
    assert labelled(pacs, ["AB1", "0042", "007", "C"], table) == {"AB1": "x", "0042": "y", "007": "z"}
    assert '"42" with "0042"' in pacs.review
    assert "99|label, row 5|has no images" in pacs.left_out
    assert "C|study 1.2.3|has no label" in pacs.left_out


def test_an_id_that_could_be_two_patients_labels_neither(pacs):
    assert labelled(pacs, ["07", "007", "ab", "AB", "C"], "id,label\n7,x\nAb,y\nC,z\n") == {"C": "z"}
    assert pacs.review.count("could be confused") == 2


def test_conflicting_rows_are_an_error_that_gives_their_numbers(pacs):
    with pytest.raises(InputError, match='"x" in row 2, "y" in row 4'):
        labelled(pacs, ["A"], "patient,label\nA,x\nB,x\na,y\n")


def test_repeated_rows_that_agree_count_once(pacs):
    assert labelled(pacs, ["A"], "patient,label\nA,x\nA,X\n") == {"A": "x"}


def test_id_columns_that_name_different_patients_must_be_chosen_between(pacs):
    table = "patient,MRN,label\n1,2,x\n2,1,y\n"
    with pytest.raises(InputError, match="name different patients"):
        labelled(pacs, ["1", "2"], table)
    assert labelled(pacs, [], table, columns={"id": "mrn"}) == {"1": "y", "2": "x"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("patient,diagnosis,outcome\nA,x,y\n", "--column label=NAME"),
        ("who,label\nA,x\n", "--column id=NAME"),
        ("patient,label\nZ,x\n", 'the table has "Z", and the patients are "A"'),
    ],
)
def test_a_table_that_cannot_be_matched_says_why(pacs, table, cause):
    with pytest.raises(InputError, match=cause):
        labelled(pacs, ["A"], table)


def test_accession_numbers_label_each_study_and_are_checked_against_the_patient(pacs):
    pacs.series("a", AccessionNumber="X1", StudyDate="20200101")
    pacs.series("b", AccessionNumber="X2", StudyDate="20210101", StudyInstanceUID="1.4")
    pacs.series("c", "B", AccessionNumber="X3")
    rows = pacs.draft("patient,accession,label\nA,X2,late\nA,X1,early\nC,X3,other\n")
    assert {row["id"]: row["label"] for row in rows} == {"A_20200101": "early", "A_20210101": "late"}
    assert 'gives it to patient "C"' in pacs.review


def test_studies_that_share_a_patients_label_are_put_to_the_user(pacs):
    pacs.series("a", PatientName="One")
    pacs.series("b", StudyInstanceUID="1.4", PatientName="Two")
    assert len({row["id"] for row in pacs.draft()}) == 2
    assert "share the label in row 2" in pacs.review
    assert "2 different names" in pacs.review


@pytest.mark.parametrize("header", ["MRN", "Participant ID", "subject", "pid"])
def test_any_usual_header_names_the_patients(pacs, caplog, header):
    caplog.set_level("INFO", "overread")
    assert labelled(pacs, ["A", "B"], f"{header},finding\nA,x\nB,y\n") == {"A": "x", "B": "y"}
    assert f"id = {header}; label = finding" in caplog.text


def test_rows_that_spell_one_id_in_two_ways_still_match(pacs):
    assert labelled(pacs, ["AB1"], "patient,label\nab1,x\nAb 1,x\n") == {"AB1": "x"}


def test_a_patients_name_is_not_held_against_their_id(pacs):
    pacs.series("a", AccessionNumber="X1")
    assert [row["label"] for row in pacs.draft("Patient Name,accession,label\nJane Doe,X1,early\n")] == ["early"]
