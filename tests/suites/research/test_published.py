import json

import pytest
from PIL import Image

import overread
from tests.support.research import scripted
from tests.support.studies import values_of

pytestmark = pytest.mark.usefixtures("bubblewrap")
CELL = {"class": "cell", "x1": 2, "y1": 2, "x2": 12, "y2": 12}
VOC = """<annotation><filename>{}.png</filename><size><width>32</width><height>32</height></size><object>
<name>cell</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>12</xmax><ymax>12</ymax></bndbox></object></annotation>"""
DETECT = """
for case in cases[:{count}]:
    (case / "image.png").read_bytes()
    pathlib.Path("agents_outputs", case.name, "prediction.json").write_text({content!r})
"""


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Four images, each with one cell in the same place."""
    source = tmp_path_factory.mktemp("voc")
    for number in range(4):
        Image.new("L", (32, 32), number).save(source / f"{number}.png")
        (source / f"{number}.xml").write_text(VOC.format(number))
    out = tmp_path_factory.mktemp("cells") / "bench"
    overread.import_benchmark("voc", source, out=out)
    return out


@pytest.mark.parametrize(
    ("count", "boxes", "task", "published", "lost_in_s5"),
    [
        # The class without references joins the published mean with an AP of 0.
        pytest.param(4, [CELL, CELL | {"class": "dust"}], 1, 0.5, 0, id="an unlisted class"),
        # A recall of 0.75 reaches 76 of the 101 points. The published Task is 0, which also fails half of S5.
        pytest.param(3, [CELL], 76 / 101, 0, 0.5, id="a missing case"),
    ],
)
def test_the_published_overall_uses_the_published_task(bench, tmp_path, count, boxes, task, published, lost_in_s5):
    agent = scripted(DETECT.format(count=count, content=json.dumps({"boxes": boxes})))
    results = overread.run(bench, out=tmp_path / "run", agent=agent)
    agentic = results.metrics["agentic"].value
    assert values_of(results, "task", "task_published", "overall", "overall_published") == pytest.approx(
        [task, published, (agentic + task) / 2, (agentic - 0.10 * lost_in_s5 + published) / 2], abs=1e-4
    )
