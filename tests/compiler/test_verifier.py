"""Tasks as a model or an editor might get them wrong, one for each published rule."""

import pytest

from overread.compiler.planning.design import Proposal, design
from overread.compiler.verifier import Verifier
from tests.support.annotations import planned, write_table


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    table = write_table(
        tmp_path_factory.mktemp("table"),
        shape=["oval", "irregular", "not available"],
        margin=["circumscribed", "not circumscribed"],
        BIRADS=["2", "3", "4a", "4b", "5"],
        pathology=["benign", "malignant"],
        outcome_code=lambda row: {"benign": "harmless", "malignant": "harmful"}[row["pathology"]],
        halo=["yes", "no", ""],
        sex=["female", "male"],
    )
    spec, annotations = planned(table, "Read breast ultrasound")

    def rules(field, kind, *, beside=False, waived=None, **proposed):
        task = design(Proposal(field=field, type=kind, **proposed), annotations, spec.requirement)
        task = task.model_copy(update={"id": "new", "waived": waived or {}})
        others = spec.tasks if beside else ()
        return {each.rule for each in Verifier(annotations, spec.requirement).verify(task, others)}

    return rules


SHAPE, BIRADS = ("shape", "finding_attribute"), ("BIRADS", "assessment_category")


@pytest.mark.parametrize(
    ("task", "proposed", "rule"),
    [
        (SHAPE, {"values": {"oval": "oval"}}, "constant"),
        (("sex", "anatomy_attribute"), {}, "not_visible"),
        (SHAPE, {"templates": ["What shape is this oval lesion?"]}, "leaking"),
        (SHAPE, {"templates": ["The lesion is {pathology}. What is its shape?"]}, "leaking"),
        (("halo", "finding_attribute"), {"templates": ["Is there a halo? The answer is yes."]}, "leaking"),
        (("halo", "finding_attribute"), {"values": {"yes": "yes", "": "no"}}, "missing_as_negative"),
        (SHAPE, {"values": {"oval": "oval", "not available": "irregular"}}, "missing_as_negative"),
        (SHAPE, {"templates": ["Give the lesion's shape and its width in mm."]}, "uncalibrated"),
        (BIRADS, {"values": {"2": "low risk", "3": "low risk", "5": "high risk"}}, "invented_derivation"),
        (("BIRADS", "pathology_status"), {"values": {"2": "benign", "5": "malignant"}}, "invented_derivation"),
        (("shape", "diagnosis"), {}, "invented_derivation"),
        (SHAPE, {"values": {"oval": "irregular", "irregular": "oval"}}, "invented_derivation"),
        (("halo", "finding_attribute"), {"values": {"yes": "no", "no": "yes"}}, "invented_derivation"),
        (("margin", "finding_attribute"), {"values": {"not circumscribed": "circumscribed"}}, "invented_derivation"),
        (BIRADS, {"templates": ["Which management do you recommend?"]}, "invented_derivation"),
        (("shape", "finding_description"), {}, "wrong_kind"),
        (("shape", "detection"), {}, "wrong_kind"),
        (("image_id", "diagnosis"), {}, "wrong_kind"),
        (("no such column", "diagnosis"), {}, "wrong_kind"),
        (SHAPE, {"region_field": "margin"}, "wrong_scope"),
        (SHAPE, {"beside": True}, "duplicate"),
        (("outcome_code", "pathology_status"), {"beside": True, "templates": ["Which is it?"]}, "duplicate"),
        (SHAPE, {"templates": ["What is the shape?", "Describe the margin."]}, "duplicate"),
    ],
)
def test_a_faulty_task_breaks_its_rule(check, task, proposed, rule):
    assert rule in check(*task, **proposed)


@pytest.mark.parametrize(
    ("task", "proposed"),
    [
        (SHAPE, {}),
        (SHAPE, {"templates": ["Is the lesion oval or irregular?"]}),
        (BIRADS, {"values": {"3": "BI-RADS 3", "4a": "BI-RADS 4", "4b": "BI-RADS 4", "5": "BI-RADS 5"}}),
        (("halo", "finding_attribute"), {"templates": ["Is there a halo? Answer yes or no."]}),
    ],
)
def test_a_sound_task_passes(check, task, proposed):
    assert check(*task, **proposed) == set()


def test_a_user_may_overrule_a_judgement_with_a_reason(check):
    assert check("sex", "anatomy_attribute", waived={"not_visible": "We study hidden signals."}) == set()


def test_a_patients_label_is_not_asked_of_each_image(tmp_path):
    def patient(row):
        return f"P{int(row['image_id'][3:6]) // 3}"

    def diagnosis(row):
        return ["melanoma", "nevus"][int(row["patient_id"][1:]) % 2]

    spec, _ = planned(write_table(tmp_path, patient_id=patient, patient_diagnosis=diagnosis))
    assert {each.field: each.rule for each in spec.rejected}["patient_diagnosis"] == "wrong_scope"
