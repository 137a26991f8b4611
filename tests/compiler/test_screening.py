import json

import pytest

from overread.compiler.screening import ScreeningFlag, screen
from overread.core.benchmark import Item
from overread.suites.qa.types import QACase, QAReference
from tests.support.scripted import material, with_model
from tests.support.server import Fails, Says


def item(name, task, question="What is the shape?", answer="oval", type="choice"):
    case = QACase(id=name, type=type, question=question, images=(), options=("oval", "round") * (type == "choice"))
    return Item(case, QAReference(id=name, source_id=f"source-{name}", group="patient-7", task=task, answer=answer))


def screened(server, items, **more):
    return with_model(server, lambda model: screen(items, model, **more))


def test_a_flag_names_the_item_that_the_model_meant(server):
    def script(request):
        leaks = [shown for shown in material(request)["items"] if shown["answer"] in shown["question"]]
        flags = [{"number": shown["number"], "kind": "leakage", "reason": "It says oval."} for shown in leaks]
        return f"```json\n{json.dumps({'flags': flags * 2})}\n```"

    server.script = script
    items = [item("a", "shape"), item("b", "shape", "What shape has this oval mass?"), item("c", "shape")]
    report = item("d", "report", "Write the report.", "Mrs Doe has a mass.", "text")
    assert screened(server, [*items, report]) == [
        ScreeningFlag(item="b", task="shape", kind="leakage", reason="It says oval.")
    ]
    sent = " ".join(request.text for request in server.requests)
    assert not any(private in sent for private in ("Mrs Doe", "patient-7", "source-"))


def test_ten_items_of_a_task_are_drawn_by_the_seed_and_not_by_their_order(server):
    server.script = lambda request: '{"flags": []}'
    items = [item(f"i{n}", "shape", f"Question {n}?") for n in range(40)]
    assert screened(server, items) == screened(server, items[::-1]) == screened(server, items, seed=1) == []
    first, backwards, reseeded = (material(request)["items"] for request in server.requests)
    assert len(first) == 10
    assert first == backwards != reseeded


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (Fails(500), 1),
        (Fails(401), 1),
        ("All fine!", 3),
        ('{"flags": [{"number": 0, "kind": "drift", "reason": "No such item."}]}', 3),
    ],
)
def test_a_failed_call_is_reported_and_spares_the_other_tasks(server, reply, requests, caplog):
    server.script = lambda request: reply if material(request)["task"] == "margin" else '{"flags": []}'
    flags = screened(server, [item("a", "shape"), item("b", "margin")])
    assert [(flag.item, flag.kind) for flag in flags] == [("b", "not_screened")]
    assert flags[0].reason in caplog.text
    assert len(server.requests) == 1 + requests


def test_a_reply_that_was_cut_off_is_told_from_a_malformed_one(server):
    server.script = lambda request: Says('{"flags": [', finish="length")
    assert "limit on output tokens" in screened(server, [item("a", "shape")])[0].reason


def test_a_reply_in_prose_is_said_to_hold_no_json(server):
    server.script = lambda request: "All are fine."
    assert "holds no JSON object" in screened(server, [item("a", "shape")])[0].reason
