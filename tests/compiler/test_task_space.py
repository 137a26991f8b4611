import json

import pytest
import yaml

from overread.compiler.specification import Specification
from overread.compiler.task_space import ReferenceTask, read_reference, task_space
from overread.errors import InputError


def planned(*tasks):
    """A specification of (type, answer field, *other fields that it reads)."""
    return Specification(
        name="made up",
        requirement={"goal": "anything"},
        sources={"table": "table.csv"},
        tasks=[
            {
                "id": f"{kind}.{n}",
                "type": kind,
                "definition": {"category": "any", "description": "any"},
                "evidence": {"answer_field": field, "supporting_fields": [field, *others]},
                "protocol": {"response": "choice", "metrics": []},
                "items": {"templates": ["Which?"]},
            }
            for n, (kind, field, *others) in enumerate(tasks)
        ],
    )


def wanted(*tasks):
    return [ReferenceTask(type=kind, answer_field=field, supporting_fields=others) for kind, field, *others in tasks]


@pytest.mark.parametrize(
    ("counts", "published"),
    [
        ((19, 8, 2), (70.4, 90.5, 79.2)),
        ((20, 9, 1), (69.0, 95.2, 80.0)),
        ((20, 6, 1), (76.9, 95.2, 85.1)),
        ((20, 3, 1), (87.0, 95.2, 90.9)),
    ],
)
def test_the_papers_counts_give_the_papers_figures(counts, published):
    both, extra, missed = ([("diagnosis", f"{k}.{n}") for n in range(count)] for k, count in enumerate(counts))
    found = task_space(planned(*both, *extra), wanted(*missed, *both))
    assert (found.tp, found.fp, found.fn) == counts
    assert tuple(round(100 * value, 1) for value in (found.precision, found.recall, found.f1)) == published
    assert [task.answer_field for task in (*found.extra, *found.missed)] == [field for _, field in extra + missed]


@pytest.mark.parametrize(
    ("field", "named", "tp"),
    [
        ("Skin_thickening", "skin thickening", 1),
        ("xmin, ymin, xmax, ymax", "YMAX", 1),
        ("MEL, NV", "NV, MEL", 1),
        ("Shape", "Shape 2", 0),
        ("Halo (0=no, 1=yes)", "Rim (0=no, 1=yes)", 0),
        ("Margin, left", "Margin, right", 0),
    ],
)
def test_a_field_matches_by_its_folded_name_or_by_any_of_its_columns(field, named, tp):
    assert task_space(planned(("diagnosis", field)), wanted(("diagnosis", named))).tp == tp


def test_each_task_matches_once_and_no_first_fit_blocks_another():
    reference = wanted(("diagnosis", "a"), ("diagnosis", "b"))
    assert task_space(planned(("diagnosis", "a, b")), reference).tp == 1
    assert task_space(planned(("diagnosis", "a, b"), ("diagnosis", "a")), reference).tp == 2


def test_another_type_on_the_same_field_counts_for_field_f1_alone():
    found = task_space(planned(("finding_type", "a")), wanted(("diagnosis", "a")))
    assert (found.f1, found.field_f1, found.evidence_agreement) == (0, 1, None)


def test_an_empty_plan_scores_zero():
    found = task_space(planned(), wanted(("diagnosis", "a")))
    assert (found.precision, found.recall, found.f1, found.fn) == (0, 0, 0, 1)


def test_evidence_is_compared_where_the_reference_names_it():
    spec = planned(("visual_grounding", "x, y", "Name"), ("diagnosis", "a", "age"), ("finding_type", "b", "c"))
    reference = wanted(("visual_grounding", "x", "name"), ("diagnosis", "a", "a"), ("finding_type", "b"))
    assert task_space(spec, reference).evidence_agreement == 0.5


SHAPE = {"type": "finding_attribute.shape", "answer_field": "Shape", "supporting_fields": ["Shape", "Box"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.json", json.dumps([SHAPE])),
        ("recipe.yaml", yaml.safe_dump({"goal": "any", "reference": [SHAPE]})),
        ("spec.yml", yaml.safe_dump(planned(("finding_attribute", "Shape", "Box")).model_dump(mode="json"))),
        ("table.csv", "Type,Answer field,Supporting fields\nFinding attribute,Shape,Shape; Box\n"),
    ],
)
def test_every_form_of_a_reference_reads_the_same(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_reference(tmp_path / name) == wanted(("finding_attribute", "Shape", "Shape", "Box"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "goal: any", "no list of tasks"),
        ("a.yaml", "[]", "lists no tasks"),
        ("a.yaml", "[diagnosis]", "task 1.*no type"),
        ("a.yaml", "[{type: diagnosis}]", "task 1.*no answer_field"),
        ("a.csv", "type,answer_field\nguess,a\n", 'row 2.*"guess" is not in the catalogue'),
        ("a.csv", "type,answer_field\ndiagnosis,a\ndiagnosis,A\n", "row 3.*repeats row 2"),
        ("a.csv", "type,column\ndiagnosis,a\n", "answer_field"),
    ],
)
def test_a_bad_reference_is_refused_with_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_reference(tmp_path / name)
