import io

import pytest
from PIL import Image

import overread
from overread.core.writer import writing
from overread.suites.tools.types import Call, ToolCase, ToolReference, Turn
from tests.support.audits import examples_of, publish, suite_findings

REGION = "RegionAttributeDescription"
LOOK = {"image": "a.png", "attribute": "size"}


def task(folder, tool="OCR", arguments=None, *, image=True, **changes):
    picture = io.BytesIO()
    Image.new("L", (100, 80)).save(picture, "PNG")
    call = Call(tool=tool, arguments=arguments or {"image": "a.png"})
    fields = {"turns": (Turn(calls=(call,)),), "answer": "14 mm.", "whitelist": (("14 mm",),), "tools": (tool,)}
    with writing(folder / "bench") as writer:
        stored = writer.store(picture.getvalue(), ".png") if image else None
        writer.add(
            ToolCase(id="a", question="How large?", image_name="a.png", image=stored),
            ToolReference(id="a", source_id="7", group="7", task="t", **fields | changes),
        )
        return publish(writer, "tools")


@pytest.mark.parametrize(
    ("tool", "arguments", "check"),
    [
        (REGION, LOOK | {"bbox": "(10, 10, 150, 50)"}, None),
        (REGION, LOOK | {"bbox": [10, 10, 50, 50]}, None),
        ("Calculator", {"expression": "sqrt(16) / 2"}, None),
        ("Segment", {"image": "a.png"}, "call_unknown_tool"),
        ("OCR", {"path": "a.png"}, "call_bad_arguments"),
        ("GoogleSearch", {"query": " "}, "call_bad_arguments"),
        (REGION, {"image": "a.png", "bbox": "(1, 1, 5, 5)"}, "call_bad_arguments"),
        ("Calculator", {"expression": "14 / 0"}, "call_calculator_fails"),
        (REGION, LOOK, "call_without_coordinates"),
        (REGION, LOOK | {"bbox": "the left lung"}, "call_without_coordinates"),
        (REGION, LOOK | {"bbox": "(100, 10, 150, 50)"}, "call_empty_region"),
    ],
)
def test_a_call_is_reported_once_if_the_real_tool_would_refuse_it(tmp_path, tool, arguments, check):
    assert examples_of(task(tmp_path, tool, arguments)) == ({check: ["7 (call 1)"]} if check else {})


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"whitelist": (("4 mm",),)}, "whitelist_rejects_answer"),
        ({"blacklist": ("mm",)}, "whitelist_rejects_answer"),
        ({"whitelist": ()}, "whitelist_empty"),
        ({"tools": ("Calculator",)}, "call_not_offered"),
        ({"image": False}, "image_missing"),
    ],
)
def test_a_fault_of_the_task_is_found(tmp_path, changes, check):
    assert list(examples_of(task(tmp_path, **changes))) == [check]


def test_medcta_has_eleven_region_calls_without_coordinates(data, tmp_path):
    overread.import_benchmark("medcta", data / "medcta", out=tmp_path / "bench")
    counts = {check: finding.count for check, finding in suite_findings(tmp_path / "bench").items()}
    assert counts == {"call_without_coordinates": 11, "image_missing": 107}
