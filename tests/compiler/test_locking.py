import json

import pytest

import overread
from overread import InputError
from tests.support.specifications import noise, planned, write_lesions


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def spec(tmp_path):
    path = planned(tmp_path, rows=24)
    overread.lock(path)
    return path


def test_an_unlocked_specification_is_refused(tmp_path, cli):
    path = planned(tmp_path, rows=24)
    assert cli("lock", path, "--check").exit_code == 1
    result = cli("build", path, "--out", tmp_path / "bench")
    assert (result.exit_code, "is not locked" in result.stderr) == (2, True)


def test_comments_and_layout_do_not_count(spec, cli):
    replace_in(spec, "name: lesions", "# Read on Monday.\nname:    'lesions'")
    assert cli("lock", spec, "--check").exit_code == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: replace_in(at / "spec.yaml", "Name the", "Give the"), r"1 changed \(task finding_attribute.shape"),
        (lambda at: replace_in(at / "table.csv", "oval", "round"), r"Rows: 1 changed \(scan000"),
        (lambda at: noise(99).save(at / "images/scan003.png"), r"Images: 1 changed \(scan003"),
        (lambda at: (at / "images/scan003.png").unlink(), r"Images: 1 removed \(scan003"),
        (lambda at: noise(99).save(at / "images/scan004_mask.png"), r"Masks: 1 changed \(scan004"),
    ],
)
def test_build_refuses_any_change_and_names_it(spec, change, message):
    change(spec.parent)
    with pytest.raises(InputError, match=message):
        overread.build(spec, out=spec.parent / "bench")
    assert not (spec.parent / "bench").exists()


def test_a_check_shows_what_growth_would_change_and_writes_nothing(spec, cli):
    before = (spec.parent / "spec.yaml.lock").read_bytes()
    write_lesions(spec.parent, range(27))
    replace_in(spec.parent / "table.csv", "p13,44,oval", "p13,44,lobulated")
    result = cli("lock", spec, "--check", "--json")
    changes = json.loads(result.stdout)["changes"]
    assert result.exit_code == 1
    assert len(changes["rows"]["added"]) == len(changes["images"]["added"]) == 3
    assert changes["eligible"]["finding_attribute.shape"] == [24, 26]
    assert changes["unmapped"] == {"finding_attribute.shape": ["lobulated"]}
    assert (spec.parent / "spec.yaml.lock").read_bytes() == before


def test_a_hand_edit_must_pass_the_verifier(spec):
    replace_in(spec, "answer_field: Shape", "answer_field: Age")
    with pytest.raises(InputError, match=r'task "finding_attribute\.shape"'):
        overread.lock(spec)


def test_a_foreign_file_is_not_taken_for_the_lock(spec):
    (spec.parent / "spec.yaml.lock").write_text("mine")
    with pytest.raises(InputError, match="is not a readable lock"):
        overread.lock(spec)
    assert (spec.parent / "spec.yaml.lock").read_text() == "mine"
