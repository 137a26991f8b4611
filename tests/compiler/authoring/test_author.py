import csv
import json

import pytest

import overread
from overread import InputError
from overread.core.benchmark import Benchmark
from overread.suites.tools import toolbox
from overread.suites.tools.types import ToolCase, ToolReference
from tests.support.benchmarks import qa_benchmark, references_of
from tests.support.server import MODEL, Fails

ROWS = [
    {"question": "Is the right lung clear?", "answer": "yes"},
    {"question": "What disease causes this?", "answer": "Gout."},
    {"question": "Which modality is this?", "answer": "CT", "options": ["CT", "MRI"]},
    {"question": "Zoom in: is it normal?", "answer": "no"},
]
LOOK = {"thought": "Overview.", "tool": "ImageDescription", "arguments": {"image": "image.png"}}


def step(tool, **arguments):
    return {"thought": "Closer.", "tool": tool, "arguments": arguments}


def region(bbox):
    return step("RegionAttributeDescription", image="image.png", bbox=bbox, attribute="shape")


def draft(second, query="What is wrong here?", **more):
    return json.dumps({"query": query, "steps": [LOOK, second], **more})


@pytest.fixture
def source(tmp_path):
    return qa_benchmark(tmp_path, ROWS)


@pytest.fixture
def backends(tmp_path, server, monkeypatch):
    monkeypatch.setattr(toolbox, "bundled_models", dict)
    monkeypatch.setattr(toolbox, "read_lines", lambda image: "(1, 1, 9, 9) R")
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/joints.txt").write_text("Urate causes this disease.")
    server.script = lambda request: "A grey, 5 µm blur."
    return {"tool_model": MODEL, "tool_base_url": server.url, "documents": tmp_path / "documents"}


@pytest.fixture
def drafts(tmp_path, source, backends):
    overread.author(source, out=tmp_path / "drafts", **backends)
    return tmp_path / "drafts"


def items_of(bench):
    return {item.reference.source_id: item for item in Benchmark(bench).items(ToolCase, ToolReference)}


def drafting(server, *replies):
    server.script = lambda request: (
        replies[min(request.turn, len(replies)) - 1] if "Source question" in request.text else "A blur."
    )


def test_templates_make_marked_drafts_with_the_tools_own_results(drafts):
    items, manifest = items_of(drafts), Benchmark(drafts).manifest
    assert (manifest.suite, manifest.settings["drafts"], manifest.provenance.synthetic) == ("tools", 3, True)
    assert {(call.tool, call.result) for item in items.values() for call in item.reference.calls} >= {
        "OCR": "(1, 1, 9, 9) R",
        "ImageDescription": "A grey, 5 µm blur.",
        "RegionAttributeDescription": "A grey, 5 µm blur.",
        "GoogleSearch": "1 - joints: Urate causes this disease.",
    }.items()
    assert all(item.reference.origin == "template" and item.reference.is_draft for item in items.values())
    assert items["q0"].reference.calls[-1].arguments["bbox"] == "(0, 4, 36, 44)"
    assert (items["q1"].reference.answer, items["q1"].reference.whitelist) == ("Gout.", (("Gout",),))
    assert "CT; MRI" in items["q2"].case.question
    assert items["q2"].reference.blacklist == ("MRI",)
    assert "hints at a tool" in (drafts / "private/eligibility.csv").read_text()


def test_a_model_repairs_its_draft_and_the_answer_stays_the_sources(tmp_path, source, backends, server):
    good = f"```json\n{draft(region([0, 0, 64, 48]))}\n```"
    drafting(server, draft(region("0 0 9 9"), answer="maybe"), draft(region("0 0 9 9"), "Use OCR."), good)
    made = overread.author(source, out=tmp_path / "drafts", model=server.model(), limit=1, **backends)
    [(source_id, item)] = items_of(tmp_path / "drafts").items()
    assert (made.origin, item.reference.origin) == ("model", "model")
    assert item.reference.answer == references_of(source)[source_id]["answer"]
    assert item.reference.calls[1].arguments["bbox"] == "(0, 0, 64, 48)"
    assert 'hints at a tool: "OCR"' in server.requests[2].text


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("I cannot.", "does not fit the schema"),
        (draft(step("Segment")), "unknown tool"),
        (draft(step("OCR", image="other.png")), "invalid arguments"),
        (draft(step("GoogleSearch", q="gout")), "invalid arguments"),
        (draft(region("(0, 0, 65, 48)")), "off the image"),
        (draft(LOOK), "repeats"),
        (draft(step("Calculator", expression="1 / 0")), "does not execute"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_draft_that_stays_wrong_is_left_out_after_two_repairs(tmp_path, source, backends, server, reply, rule):
    drafting(server, reply)
    with pytest.raises(InputError, match=rule):
        overread.author(source, out=tmp_path / "drafts", model=server.model(), limit=1, **backends)
    assert sum("Source question" in request.text for request in server.requests) == 3


def test_the_command_stops_at_a_rejected_request_and_carries_on(tmp_path, source, backends, server, cli):
    flags = [part for name, value in backends.items() for part in (f"--{name.replace('_', '-')}", value)]
    command = ["author", source, "--out", tmp_path / "drafts", *flags, "--json"]
    server.script = lambda request: Fails(401) if "region" in request.text else "A blur."
    assert cli(*command).exit_code == 2
    server.script = lambda request: "Another blur."
    assert json.loads(cli(*command).stdout)["left_out"] == {"the query hints at a tool": ["q3"]}
    assert "A blur." in (tmp_path / "drafts/private/review.csv").read_text()


def reviewed(drafts, out="reviewed", **cells_by_source_id):
    with (drafts / "private/review.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | cells_by_source_id.get(row["source_id"], {}) for row in csv.DictReader(file)]
    with (drafts.parent / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return overread.import_benchmark("reviewed", drafts, labels=drafts.parent / "sheet.csv", out=drafts.parent / out)


TECHNICAL = {"technical_reviewer": "T1", "technical_verdict": "Approve"}
CLINICAL = {"clinical_reviewer": "C1", "clinical_verdict": "approved"}


def test_only_both_approvals_end_a_draft_and_one_rejection_removes_it(tmp_path, drafts):
    made = reviewed(drafts, q0=TECHNICAL | CLINICAL, q1=TECHNICAL, q2=TECHNICAL | {"clinical_verdict": "reject"})
    assert made.left_out == {"rejected in clinical review": ["q2"]}
    found = {name: item.reference for name, item in items_of(tmp_path / "reviewed").items()}
    assert {name: (r.technical_review, r.clinical_review, r.is_draft) for name, r in found.items()} == {
        "q0": ("T1", "C1", False),
        "q1": ("T1", None, True),
    }
    assert Benchmark(tmp_path / "reviewed").manifest.settings["drafts"] == 1


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"technical_verdict": "approve"}, "names no reviewer"),
        ({"clinical_verdict": "maybe"}, "not a verdict"),
        (CLINICAL | {"answer": "no"}, "answer differs"),
        (CLINICAL | {"id": "c0"}, "no draft"),
    ],
)
def test_a_faulty_row_is_refused_by_its_place(drafts, cells, cause):
    with pytest.raises(InputError, match=rf"sheet.csv, row \d.*{cause}"):
        reviewed(drafts, q0=cells)


def test_an_approval_does_not_pass_to_a_changed_draft(tmp_path, source, backends, server, drafts):
    reviewed(drafts, q0=CLINICAL)
    server.script = lambda request: "Something else."
    overread.author(source, out=tmp_path / "again", **backends)
    with pytest.raises(InputError, match="has changed since"):
        overread.import_benchmark("reviewed", tmp_path / "again", labels=tmp_path / "sheet.csv", out=tmp_path / "new")


def test_authoring_again_keeps_the_verdicts(source, backends, drafts):
    (drafts / "private/review.csv").write_text("filled in")
    overread.author(source, out=drafts, **backends)
    assert (drafts / "private/review.csv").read_text() == "filled in"
