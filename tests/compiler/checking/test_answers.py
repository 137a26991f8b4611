"""The audit reads every layout to the answers that the data was written with, and refuses the others."""

import json

import pytest
from PIL import Image

from overread.compiler.checking import ItemClaim, ItemFault
from overread.compiler.checking.audit import AnswerChecker
from overread.compiler.sources.layout import Layout
from overread.datasets.questions import SourceQuestion
from tests.support.specifications import noise, task

BOX = (4, 6, 20, 24)
COCO = {
    "images": [{"id": 1, "file_name": "a07.png"}, {"id": 2, "file_name": "b.png"}],
    "categories": [{"id": 5, "name": "cyst"}, {"id": 6, "name": "mass"}],
    "annotations": [
        {"image_id": 2, "category_id": 5, "bbox": [1, 1, 5, 5]},
        {"image_id": 1, "category_id": 6, "bbox": [2, 2, 9, 9]},
        {"image_id": 1, "category_id": 5, "bbox": [4, 6, 16, 18]},
    ],
}
VOC = """<annotation><filename>stale.png</filename><object><name>cyst</name>
<bndbox><xmin>5</xmin><ymin>7</ymin><xmax>20</xmax><ymax>24</ymax></bndbox></object></annotation>"""


def confirm(folder, files, layout, asked, *, answer="", box=None, **slots):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    image = folder / "a07.png"
    noise(0).save(image)
    mask = Image.new("L", (40, 30))
    mask.paste(1, BOX)
    mask.putpixel((38, 1), 1)
    mask.save(folder / "a07_outline.png")
    stated = Layout(**{"table": "t.csv", "images": ".", "image": "image"} | layout)
    question = SourceQuestion("item", asked.protocol.response, "?", (image,), answer, box=box)
    answers = AnswerChecker(stated.with_paths(lambda name: str(folder / name)))
    return answers.confirm(ItemClaim(question, image, {}, **slots), asked, (40, 30))


@pytest.mark.parametrize(
    ("files", "layout", "field", "cell"),
    [
        ({"t.csv": "image,x\nA7, two  Words\nb,z\n"}, {}, "x", "two words"),
        ({"t.csv": "image,x\na07.dcm,4.0\nb,3.5\n"}, {"numbers": ["x"]}, "x", "4"),
        ({"t.csv": "image,x\na07,\"['p', 'q']\"\nb,[]\n"}, {"lists": ["x"]}, "x", "p|q"),
        ({"t.csv": "image,x\na07,p\na07,n/a\nother/a08,z\n"}, {"placeholders": {"x": ["N/A"]}}, "x", "p"),
        (
            {"t.csv": "image,P,Q\na07,0.0,1.0\nb,1.0,0.0\n"},
            {"one_hot": [{"columns": {"P": "p", "Q": "q"}, "marked": ["1"]}]},
            "P, Q",
            "q",
        ),
        (
            {"t.csv": "image,case\nb,1\na07,002\n", "u.csv": "id,image\n2,p\n1,z\n"},
            {"joins": [{"table": "u.csv", "keys": {"case": "id"}, "renamed": {"image": "x"}}]},
            "x",
            "p",
        ),
        ({"t.csv": "image,x\nb,z\n"}, {"masks": [{"name": "m", "pattern": "{id}_outline"}]}, "m", "present"),
    ],
)
def test_labels(tmp_path, files, layout, field, cell):
    asked = task("diagnosis", field, values={cell: "right", "z": "wrong"})
    assert confirm(tmp_path, files, layout, asked, answer="right")
    with pytest.raises(ItemFault, match="wrong_answer"):
        confirm(tmp_path, files, layout, asked, answer="wrong")


@pytest.mark.parametrize(
    ("files", "layout", "field"),
    [
        ({"t.csv": 'image,b\na07,"[4, 6, 16, 18]"\n'}, {"boxes": [{"columns": ["b"], "format": "xywh"}]}, "b"),
        (
            {"t.csv": "image,x,y,w,h\na07,0.3,0.5,0.4,0.6\n"},
            {"boxes": [{"columns": list("xywh"), "format": "cxcywh", "fractions": True}]},
            "x, y, w, h",
        ),
        ({"t.csv": "image,m\na07,a07_outline\n"}, {"masks": [{"name": "m"}]}, "m"),
        ({"Annotations/a07.xml": VOC}, {"table": ".", "format": "voc"}, "bndbox"),
    ],
)
def test_boxes(tmp_path, files, layout, field):
    asked = task("detection", field, response="box")
    assert confirm(tmp_path, files, layout, asked, box=BOX)
    with pytest.raises(ItemFault, match="wrong_answer"):
        confirm(tmp_path, files, layout, asked, box=(5, 7, 20, 24))


def test_a_name_and_a_box_must_come_from_the_same_finding(tmp_path):
    source = tmp_path, {"c.json": json.dumps(COCO)}, {"table": "c.json", "format": "coco", "image": "file_name"}
    names = {"cyst": "cyst", "mass": "mass"}
    grounding = task("visual_grounding", "bbox", response="box", values=names, evidence={"target_field": "category"})
    pointed = task("finding_type", "category", values=names, evidence={"region_field": "bbox"})
    assert [reading.row for reading in confirm(*source, grounding, box=BOX, target="cyst")] == ["annotations.2"] * 2
    assert confirm(*source, pointed, answer="cyst", region=BOX)
    with pytest.raises(ItemFault, match="wrong_answer"):
        confirm(*source, grounding, box=BOX, target="mass")
    with pytest.raises(ItemFault, match="wrong_answer"):
        confirm(*source, pointed, answer="mass", region=BOX)
