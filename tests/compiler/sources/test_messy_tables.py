"""Tables and masks as clinics and public data sets write them."""

import pytest

from overread.compiler.candidates import Candidate, resolve
from tests.support.specifications import task


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("sign", ["1", "2", "3", "1,2"], {"1", "2", "3", "1,2"}),
        ("sign", ["1", "1,2", "1,2,4"], {"1", "1,2", "1,2,4"}),
        ("sign (1=cyst, 10=mass)", ["1", "1,10"], {"1", "1,10"}),
        ("sign (0=cyst, 1=mass)", ["0", "1", "1,0"], {"0", "1", "1,0"}),
        ("sign (0=cyst, 1=mass)", ["0,0", "1,0"], {"0", "1"}),
        ("grade", ["0", "1", "5", "1,5"], {"0", "1", "5", "1.5"}),
        ("size", ["1", "2", "1,2", "3,7"], {"1", "2", "1.2", "3.7"}),
    ],
)
def test_a_comma_joins_codes_or_marks_decimals(profile, header, cells, expected):
    found = profile(f"id;{header}", *(f"a{n};{cell}" for n, cell in enumerate(cells)))
    assert set(found.fields[header].counts) == expected


def test_a_row_of_units_is_not_data_in_the_table_or_a_joined_one(profile, tmp_path):
    (tmp_path / "more.csv").write_text("patient,weight\n,(kg)\np1,70\np2,80\n")
    found = profile("patient,size,halo", "-,mm,yes/no", "p1,4,yes", "p2,7,no", joins=[tmp_path / "more.csv"])
    cells = [unit.entries[0].cells for unit in found.units]
    assert [(row["size"], row["halo"], row["weight"]) for row in cells] == [("4", "yes", "70"), ("7", "no", "80")]
    assert [unit.entries[0].origins["size"].row for unit in found.units] == [1, 2]
    assert sum("holds units" in note for note in found.notes) == 2


def test_a_first_row_with_data_beside_a_unit_is_kept(profile):
    assert len(profile("patient,size", "p0,mm", "p1,4", "p2,7").units) == 3


def test_a_box_header_that_fell_apart_at_its_commas_is_one_box(profile, draw, folder):
    draw("a.png")
    found = profile("image,Bbox [x,y,w,h]", "a.png,2,3,10,20", images=folder)
    assert list(found.units[0].entries[0].boxes.values()) == [((2, 3, 12, 23),)]


def test_images_are_grouped_by_the_patient_in_their_paths(profile):
    paths = ["train/patient01/a.jpg", "train/patient01/b.jpg", "train/patient02/a.jpg"]
    lines = ["path,edema", *(f"{path},1" for path in paths)]
    assert [unit.group for unit in profile(*lines).units] == ["patient01", "patient01", "patient02"]
    assert len({unit.group for unit in profile(*lines, columns={"group": ""}).units}) == 3


def test_an_inverted_mask_gives_no_box(profile, draw, folder):
    draw("a.png"), draw("b.png")
    draw("a_mask.png", (4, 6, 20, 24))
    draw("b_mask.png", (4, 6, 20, 24), ground=255, ink=0)
    found = profile("image,shape", "a.png,oval", "b.png,round", images=folder)
    assert [list(unit.entries[0].boxes.values()) for unit in found.units] == [[((4, 6, 20, 24),)], []]
    assert any("black and white swapped" in note for note in found.notes)


def test_no_region_is_asked_about_where_another_reader_found_nothing(profile):
    rows = ["a.png,Nodule,2,3,12,23", "a.png,No finding,,,,", "b.png,Mass,2,3,12,23", "b.png,Nodule,,,,"]
    found = profile("image,label,xmin,ymin,xmax,ymax", *rows)
    region = {"region_field": "xmin, ymin, xmax, ymax"}
    asked = task("finding_type", "label", values={"Nodule": "nodule", "Mass": "mass"}, evidence=region)
    assert [each.answer for each in resolve(asked, found) if isinstance(each, Candidate)] == ["mass"]
