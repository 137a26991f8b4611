"""The whole specification that `plan` writes for each known table, so that no change to the planner passes unseen.

A golden plan records what the planner does, not what is right. After a change that is meant to alter plans,
`UPDATE_GOLDEN=1 pytest tests/compiler/planning/test_golden_plans.py` rewrites them: read the difference.
"""

import json
import os
from pathlib import Path

import pytest
import yaml

import overread
from benchmarks.task_space.__main__ import HERE as RECIPES
from benchmarks.task_space.tables import write_table

GOLDEN = Path(__file__).with_name("golden")
BROAD = "Test everything that these annotations support"
BREAST = "data/breast-lesions-usg"
# The table below the shared folder, the goal, and the folder of images.
SHARED = {
    "breast": (f"{BREAST}/*.xlsx", "Read breast ultrasound", BREAST),
    "breast-without-images": (f"{BREAST}/*.xlsx", BROAD, None),
    "bccd": ("data/bccd/BCCD", "Recognise and locate blood cells", None),
    "bus-bra": ("data/tables/bus_data.csv", BROAD, None),
    "bus-bra-locate": ("data/tables/bus_data.csv", "Locate lesions", None),
    "nsclc": ("data/tables/NSCLC*.csv", "Read lung cancer on CT", None),
    "ucsf-pdgm": ("data/tables/UCSF-PDGM-metadata_v2.csv", BROAD, None),
    "lumiere": ("data/tables/LUMIERE-ExpertRating.csv", BROAD, None),
    "camelyon17": ("data/tables/stage_labels.csv", BROAD, None),
    "gleason": ("cases/tables/gleason.csv", "Evaluate prostate biopsy histopathology reading", None),
    "list-codes": ("cases/tables/list_codes.csv", "Evaluate fundus photograph reading", None),
    "location": ("cases/tables/location.csv", "Evaluate chest X-ray reading", None),
    "mh": ("cases/tables/mh.csv", "Evaluate fundus photograph reading", None),
    "partition": ("cases/tables/partition.csv", "Evaluate reading of clinical skin photographs", None),
    "two-images": ("cases/tables/two_images.csv", "Evaluate dermoscopy reading", None),
    "yes-no-suffix": ("cases/tables/yes_no_suffix.csv", "Evaluate head CT reading", None),
}


def lines_of(specification):
    """A line for each setting and for each entry of a list, less the paths, which depend on the machine."""
    content = yaml.safe_load(specification.read_text(encoding="utf-8"))
    for key in ("table", "images", "dictionary"):
        content["sources"].pop(key, None)
    for join in content["sources"].get("joins", ()):
        join.pop("table", None)
    return [
        json.dumps({key: entry}, ensure_ascii=False)
        for key, value in content.items()
        for entry in (value if isinstance(value, list) else [value])
    ]


def assert_as_stored(name, specification):
    stored, lines = GOLDEN / f"{name}.jsonl", lines_of(specification)
    if os.environ.get("UPDATE_GOLDEN"):
        stored.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    assert lines == stored.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_synthetic_table_gives_its_golden_plan(recipe, tmp_path):
    goal = yaml.safe_load(recipe.read_text(encoding="utf-8"))["goal"]
    overread.plan(write_table(recipe, tmp_path), goal=goal, out=tmp_path / "spec.yaml")
    assert_as_stored(f"synthetic-{recipe.parent.name}-{recipe.stem}", tmp_path / "spec.yaml")


@pytest.mark.parametrize("name", SHARED)
def test_a_shared_table_gives_its_golden_plan(name, data, tmp_path):
    pattern, goal, images = SHARED[name]
    (table,) = data.parent.glob(pattern)
    overread.plan(table, goal=goal, images=images and data.parent / images, out=tmp_path / "spec.yaml")
    assert_as_stored(name, tmp_path / "spec.yaml")
