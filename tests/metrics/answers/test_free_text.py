import csv
import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from overread.metrics.answers import extract_prose, extract_text, extract_yes_no, strip_reasoning
from overread.metrics.grading import same_answer, token_f1


@pytest.mark.parametrize(
    ("reply", "value", "rule"),
    [
        ("**Left lung**", "Left lung", "whole_reply"),
        ("- 2.5 cm", "2.5 cm", "whole_reply"),
        ("-5 HU", "-5 HU", "whole_reply"),
        ("> 5 mm", "> 5 mm", "whole_reply"),
        ("<think>right?</think>left", "left", "whole_reply"),
        ("It is bright.\n**Answer:** CSF\n\nIt fills the ventricles.", "CSF", "answer_label"),
        ("Answer: liver\nExplanation: it is large", "liver", "answer_label"),
        ("The answer is the liver.", "the liver.", "answer_phrase"),
        ("Answer: left. The final answer is right", "right", "final_answer"),
        (r"\boxed{2.5 \text{ cm}}", "2.5 cm", "boxed"),
        ('{"answer": "\\u80ba", "why": "air"}', "肺", "json"),
        ("Answer: liver\nThe organ is large and solid.", "liver", "answer_label"),
        ("Answer:\n- liver\n\n- spleen", "liver\n\nspleen", "answer_label"),
        ("Answer: liver\n\nThe answer is based on its size.", "liver", "answer_label"),
        ("**T2***", "T2*", "whole_reply"),
        ("*T2*", "T2", "whole_reply"),
        ("I can't be sure, but probably the liver", "I can't be sure, but probably the liver", "whole_reply"),
    ],
)
def test_a_short_answer_is_the_explicit_one_or_else_the_whole_reply(reply, value, rule):
    found = extract_text(reply)
    assert (found.value, found.rule, found.failure) == (value, rule, None)


def test_two_different_explicit_answers_are_ambiguous():
    assert extract_text("<answer>left</answer><answer>right</answer>").failure == "ambiguous"


@pytest.mark.parametrize(
    "reply", ["I'm sorry, but I can't assist with that. Please consult a doctor.", "Cannot be determined."]
)
def test_a_refusal_keeps_its_words(reply):
    found = extract_text(reply)
    assert (found.value, found.failure) == (reply, "refusal")


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        ("**Findings:** clear.\n\nAnswer: normal, at 30°.", None),
        ("Heart size cannot be determined.", None),
        ("I cannot provide a diagnosis. The lungs are clear.", None),
        ("I'm unable to interpret medical images. Please consult a radiologist.", "refusal"),
    ],
)
def test_prose_loses_only_its_reasoning(reply, failure):
    found = extract_prose(f"<think>hm</think>{reply}")
    assert (found.value, found.failure) == (reply, failure)


@pytest.mark.parametrize("extract", [extract_text, extract_prose])
@pytest.mark.parametrize(("reply", "rule"), [(" ", "blank"), ("<think>the liver", "only_reasoning")])
def test_a_reply_that_says_nothing_is_empty(extract, reply, rule):
    found = extract(reply)
    assert (found.value, found.rule, found.failure) == (None, rule, "empty")


def matches_itself(reference):
    value = extract_text(reference).value
    return same_answer(value, reference) and token_f1(value, reference) == 1


@pytest.mark.parametrize(
    "reference",
    ["Not seen here", "cannot be determined", "None", "?", "*", "the", "Air?", "T2*", "Answer: lung"],
)
def test_an_awkward_reference_matches_itself(reference):
    assert matches_itself(reference)


PIECES = ["Answer:", "the answer is", "I don't know", "**", "- ", "a", "\n", "5", ".", r"\boxed{", "}", " "]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_reference_matches_itself(reference):
    assume(strip_reasoning(reference))
    assert matches_itself(reference)


def test_every_vqa_rad_answer_matches_itself(data):
    rows = json.loads((data / "vqa-rad" / "VQA_RAD Dataset Public.json").read_text(encoding="utf-8"))
    answers = [str(row["answer"]) for row in rows]
    assert len(answers) == 2248
    assert [answer for answer in answers if not matches_itself(answer)] == []
    for answer in answers:
        assert extract_yes_no(answer).value == {"yes": True, "no": False}.get(answer.strip().lower())


def test_no_real_report_reads_as_a_refusal(data):
    with (data / "iu-xray" / "indiana_reports.csv").open(encoding="utf-8") as file:
        reports = [row["impression"] for row in csv.DictReader(file) if row["impression"].strip()]
    assert [report for report in reports if extract_prose(report).failure] == []
