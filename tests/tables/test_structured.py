import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from overread import InputError
from overread.tables import limits, read_json, read_xml, read_yaml


def test_json_is_read_in_any_supported_encoding(write):
    assert read_json(write('{"a": ["é", null]}'.encode("utf-16"))) == {"a": ["é", None]}


def test_nesting_up_to_the_limit_is_read(write):
    assert read_json(write("[[], " + "[" * (limits.MAX_NESTING - 1) + "]" * limits.MAX_NESTING))


@pytest.mark.parametrize("depth", [limits.MAX_NESTING + 1, 1_000_000])
def test_deeper_nesting_is_refused(write, refusal, depth):
    assert "nested more than" in refusal(write("[" * depth + "]" * depth), read_json)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "empty"),
        ('{"a": {"b": "}", "c": {"b": 1},\n"\\u0062": 2}}', 'line 2: the key "b" appears twice'),
        ('{"a": [1, 2', "ends too early"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": None}', "true, false or null"),
        ('{"a": "scans\\a.png"}', "backslash"),
        ("9" * 5000, "digits"),
    ],
)
def test_faults_are_explained(write, refusal, content, message):
    assert message in refusal(write(content), read_json)


LAUGHS = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(VALUES)
def test_what_pyyaml_writes_is_read_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.yaml"
    path.write_text(yaml.safe_dump(value))
    assert read_yaml(path) == value


def test_labels_ids_and_dates_stay_as_typed(write):
    assert read_yaml(write("[yes, no, off, 010, 1_2, 1:30, 2024-02-30, None, true, 10, 1_000, 0.5, null]")) == [
        *("yes", "no", "off", "010", "1_2", "1:30", "2024-02-30", "None"),
        *(True, 10, 1000, 0.5, None),
    ]


def test_a_merged_key_can_be_overridden(write):
    document = read_yaml(write("a: &a {x: 1, y: 2}\nb: {c: &c {<<: *a, x: 3}}\nd: {<<: *c}"))
    assert document["b"]["c"] == document["d"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "empty"),
        ("a:\n  b: 1\n  b: 2\n", 'line 3: the key "b" appears twice'),
        ("a:\n\tb: 1\n", "line 2: this is not valid YAML"),
        ("a: !!python/name:builtins.len\n", "not valid YAML"),
        ("a: !!int x\n", "not valid YAML"),
        ("a: 1\n---\nb: 2\n", "single document"),
        ("a: &a [*a]\n", "refers to the value that holds it"),
        pytest.param(LAUGHS, "aliases expand", id="doubling aliases"),
        pytest.param(CHAIN, "nested more than", id="chained aliases"),
        pytest.param("- " * 200_000, "nested more than", id="deep lists"),
        pytest.param("[" * 200_000, "nest", id="open brackets"),
    ],
)
def test_faults_are_refused(write, refusal, content, message):
    assert message in refusal(write(content), read_yaml)


@pytest.mark.parametrize(
    ("declared", "saved", "name"),
    [
        ("UTF-8", "utf-8-sig", "Läsion"),
        ("UTF-8", "utf-16", "结节"),
        ("UTF-16", "utf-8", "结节"),
        ("UTF-8", "cp1252", "Läsion"),
        ("GBK", "gbk", "肺结节"),
        ("GBK", "utf-8", "肺结节"),
        ("windows-1251", "cp1251", "опухоль"),
        ("ANSI", "cp1252", "Läsion"),
    ],
)
def test_a_name_survives_however_the_file_was_saved(tmp_path, declared, saved, name):
    text = f'\r\n<?xml version="1.0" encoding="{declared}"?>\r\n<a><name>{name}</name></a>'
    (tmp_path / "a.xml").write_bytes(text.encode(saved))
    assert read_xml(tmp_path / "a.xml").findtext("name") == name


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n\n<a>\n<b></a>", "line 4: this is not valid XML"), (" ", "is empty"), ("<a>" * 101 + "</a>" * 101, "nested")],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match=f"a.xml.*{message}"):
        read_xml(tmp_path / "a.xml")


def test_the_deepest_allowed_tree_is_read(tmp_path):
    (tmp_path / "a.xml").write_text("<a>" * 99 + "<b/>" * 200 + "</a>" * 99)
    assert len(read_xml(tmp_path / "a.xml").findall(".//b")) == 200
