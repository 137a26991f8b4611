from typing import get_args

import pytest

from overread.compiler.specification import TaskType
from overread.core.titles import case_name, task_title


@pytest.mark.parametrize(
    ("task", "title"),
    [
        ("finding_attribute.shape", "Finding appearance: shape"),
        ("finding_presence.pleural_effusion", "Presence of a finding: pleural effusion"),
        ("pathology_status", "Benign or malignant"),
        ("diagnosis_2", "Diagnosis 2"),
        ("pT_stage", "pT stage"),
        ("v1.2", "v1.2"),
        ("", ""),
    ],
)
def test_a_title_follows_from_the_id(task: str, title: str) -> None:
    assert task_title(task) == title


def test_every_task_type_has_a_title_of_its_own() -> None:
    titles = {task_title(kind) for kind in get_args(TaskType)}
    assert len(titles) == len(get_args(TaskType))
    assert all(title[0].isupper() for title in titles)


def test_a_case_is_named_without_the_id_of_its_task() -> None:
    assert case_name("finding_attribute.shape/case073.png", "finding_attribute.shape") == "case073.png"
    assert case_name("site_a/case073.png", "closed") == "site_a/case073.png"
