import csv
import json
import tomllib
from pathlib import Path

import pytest

import overread
from overread.suites.study.answers import findings_form, read_submission
from overread.suites.study.types import FindingsRules, StudyQuestion, StudySettings
from tests.support.benchmarks import write_lines
from tests.support.studies import IN_LARGE, IN_SMALL, SMALL, findings_benchmark

REPLIES = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))["reply"]
MARKS = [{"point_ras_mm": [7, 7, 7]}]


def read(submission, kind="volumes", marks=()):
    """The label, each finding as its point, size (-1 for none) and confidence, and what was not read."""
    question = StudyQuestion(key="label", text="?", options=("cyst", "normal", "tumour"))
    rules = FindingsRules(min_diameter_mm=3, max_marks=50)
    settings = StudySettings(kind=kind, questions=[question], negative=("normal",), findings=rules)
    found = read_submission(submission, settings, marks)
    rows = [[*each.point, each.diameter_mm or -1, each.confidence] for each in found.findings]
    return found.answers.get("label", ""), rows, sorted(found.unread)


@pytest.mark.parametrize("reply", REPLIES, ids=range(1, len(REPLIES) + 1))
def test_replies_in_many_styles(reply):
    expected = reply.get("answer", "tumour"), reply.get("findings", []), reply.get("unread", [])
    assert read({"answer": reply["text"]}, reply.get("kind", "volumes")) == expected


@pytest.mark.parametrize(
    ("submission", "points"),
    [
        ({"answer": "tumour"}, [[7, 7, 7]]),
        ({"answer": "tumour", "findings": None}, [[7, 7, 7]]),
        ({"answer": '{"answer": "tumour", "findings": "as marked"}'}, [[7, 7, 7]]),
        ({"answer": "The largest lesions:\n1. RAS (1, 2, 3)\n\nAnswer: tumour"}, [[7, 7, 7]]),
        ({"answer": "tumour", "findings": []}, []),
        ({"answer": '{"answer": "tumour", "findings": []}'}, []),
        ({"answer": "tumour", "findings": [[1, 2, 3]]}, [[1, 2, 3]]),
        ({"answer": '{"answer": "tumour", "findings": [[4, 5, 6]]}', "findings": [[1, 2, 3]]}, [[1, 2, 3]]),
    ],
)
def test_a_list_replaces_the_marks_and_nothing_else_does(submission, points):
    label, rows, unread = read(submission, marks=MARKS)
    assert (label, [row[:3] for row in rows], unread) == ("tumour", points, [])


@pytest.mark.parametrize(
    ("text", "points", "unread"),
    [
        ("Findings: [[1, 2, 3]]\nFindings: [[4, 5, 6]]\nAnswer: tumour", [], ["findings"]),
        ("Findings: [[1, 2, 3]]\nCorrection:\nFindings: [[4, 5, 6]]\nAnswer: tumour", [[4, 5, 6]], []),
        ('{"answer": "tumour", "findings": [[1, 2, 3]]}\nCorrection: findings: [[4, 5, 6]]', [[4, 5, 6]], []),
        ('{"answer": "tumour", "findings": [[1, 2, 3]]}\n' * 2, [[1, 2, 3]], []),
        ("My findings:\n- RAS (1, 2, 3)\n- Answer: tumour", [[1, 2, 3]], []),
        ("Answer: tumour\nLesions that I excluded:\n1. RAS (1, 2, 3)", [], ["findings"]),
        ("Answer: tumour\nLesions:\n1. RAS (1, 2, 3) or (4, 5, 6)\n2. (1, 2, 3, 4)", [], ["finding 1", "finding 2"]),
        ('{"answer": "tumour", "findings": "\ue0009\ue001"}', [], []),
    ],
)
def test_of_rival_lists_only_a_correction_is_read(text, points, unread):
    label, rows, left = read({"answer": text})
    assert (label, [row[:3] for row in rows], left) == ("tumour", points, unread)


def test_the_label_is_read_beside_a_list_that_is_longer_than_any_other_reply_may_be():
    findings = [{"point_ras_mm": [n, 2, 3], "note": "no cyst " * 130} for n in range(1000)]
    label, rows, unread = read({"answer": json.dumps({"findings": findings, "answer": "C"})})
    assert (label, len(rows), unread) == ("tumour", 1000, [])


def test_submit_keeps_a_good_point_beside_a_bad_size():
    given = {"answer": "tumour", "findings": [{"point_px": [1, 2], "diameter_mm": "big", "confidence": "80%"}]}
    submitted = findings_form("slides").model_validate(given).model_dump(mode="json", exclude_none=True)
    assert read(submitted, "slides") == ("tumour", [[1, 2, -1, 0.8]], [])


def test_score_reads_findings_from_jsonl_and_from_a_csv_cell_and_warns_if_there_are_none(tmp_path, caplog):
    bench = findings_benchmark(tmp_path, {"t": (SMALL,), "n": ()})
    rows = [
        {
            "id": "t",
            "answer": "tumour",
            "findings": [{"point_ras_mm": IN_SMALL}, {"point_ras_mm": IN_LARGE}],
            "n_findings": 2,
        },
        {"id": "n", "answer": "normal", "findings": [], "n_findings": 0},
    ]
    with (tmp_path / "answers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"findings": json.dumps(row["findings"])} for row in rows[1:])
        writer.writerow(rows[0] | {"findings": json.dumps(rows[0]["findings"]) + " " * 200_000})
    for path in (write_lines(tmp_path / "answers.jsonl", rows), tmp_path / "answers.csv"):
        metrics = overread.score(bench, path, out=tmp_path / path.suffix[1:]).metrics
        assert [metrics[key].value for key in ("task", "lesion_recall", "false_marks")] == [1, 1, 0.5]
    assert "can be read" not in caplog.text
    rows[0]["findings"] = [{"point_px": IN_SMALL[:2]}] * 2
    overread.score(bench, write_lines(tmp_path / "pixels.jsonl", rows), out=tmp_path / "pixels")
    assert "no row has findings that can be read" in caplog.text


def test_the_briefs_own_fields_outrank_others_beside_them():
    finding = {"point_ras_mm": [1, 2, 3], "diameter_mm": 12, "size_mm": 8, "confidence": 0.9, "score": 0.1}
    assert read({"answer": "tumour", "findings": [finding]}) == ("tumour", [[1, 2, 3, 12, 0.9]], [])


def test_a_row_for_each_finding_is_warned_of_with_the_cure(tmp_path, caplog):
    bench = findings_benchmark(tmp_path, {"s": (SMALL,)})
    rows = [{"id": "s", "answer": "tumour", "findings": [{"point_ras_mm": point}]} for point in (IN_LARGE, IN_SMALL)]
    overread.score(bench, write_lines(tmp_path / "answers.jsonl", rows), out=tmp_path / "run")
    assert "Give each case one row" in caplog.text
