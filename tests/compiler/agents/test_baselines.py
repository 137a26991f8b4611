import json

import pytest

from overread.compiler.agents import baseline
from overread.compiler.specification import catalogue
from overread.errors import Unavailable
from tests.support.scripted import with_model
from tests.support.server import Fails


def planned(server, annotations, prior=False):
    return with_model(server, lambda model: baseline(annotations, "Ultrasound", model, name="test", prior=prior))


@pytest.mark.parametrize(("prior", "planner"), [(False, "direct"), (True, "prior-guided")])
def test_one_request_gives_unverified_tasks_and_only_the_prior_describes_types(server, annotations, prior, planner):
    real = [(field, "diagnosis") for field in ("Sex", "Sex", "K7", "Patient", "Jotting")] + [("Shape", "detection")]
    named = [*real, ("Margin", "diagnosis"), ("Halo", "prognosis")]
    tasks = [{"field": field, "type": kind, "subject": "it", "reason": "Why not."} for field, kind in named]
    server.script = lambda request: json.dumps({"tasks": tasks})
    spec = planned(server, annotations, prior)
    assert spec.planner == planner
    assert [(task.evidence.answer_field, task.type) for task in spec.tasks] == real
    assert len({task.id for task in spec.tasks}) == len(real)
    assert [one.field for one in spec.rejected] == ["Margin", "Halo"]
    (request,) = server.requests
    assert {entry.needs in request.text for entry in catalogue().values()} == {prior}
    assert not any(private in request.text for private in ("MRN", "scans/", "Quill"))


def test_a_useless_reply_counts_against_the_model_and_a_failed_server_does_not(server, annotations, caplog):
    server.script = lambda request: "Shape, I think."
    assert planned(server, annotations).tasks == ()
    assert len(server.requests) == 1
    assert "is no plan" in caplog.text
    server.script = lambda request: Fails(500)
    with pytest.raises(Unavailable):
        planned(server, annotations)


def test_a_slip_outside_field_and_type_does_not_void_the_plan(server, annotations):
    tasks = [
        {"field": "Shape", "type": "finding_attribute", "confidence": 0.9},
        {"field": "Sex", "type": "diagnosis", "subject": "{}", "reason": "Long. " * 100},
    ]
    server.script = lambda request: json.dumps({"tasks": tasks})
    assert [task.evidence.answer_field for task in planned(server, annotations).tasks] == ["Shape", "Sex"]
