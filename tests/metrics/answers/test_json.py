import json
import time

import pytest

from overread.metrics.answers import json_at, json_objects, json_source


@pytest.mark.parametrize("token", ["-Infinity", "false", "-12.5e-3", r'"\ud83d\ude00 \\"', '{"b": [null]}', "tru", '"'])
def test_a_value_is_read_as_the_standard_decoder_reads_it_at_any_length(token):
    for padding in range(990, 1030):
        text = f'Sure: {{"a":{" " * padding}{token}}} and so on {"." * 5000}'
        try:
            value, end = json.JSONDecoder().raw_decode(text, 6)
        except ValueError:
            assert json_at(text, 6) is None
        else:
            assert json_at(text, 6) == (value, 6, end)


def test_a_raw_line_break_in_a_string_is_read_unless_strict():
    assert json_at('"a\nb"').value == "a\nb"
    assert json_at('"a\nb"', strict=True) is None


def test_only_outermost_objects_are_found():
    text = 'A set {1, 2}, then {"a": {"b": 1}} and {"c": "}"}, cut off: {"d":'
    assert [found.value for found in json_objects(text)] == [{"a": {"b": 1}}, {"c": "}"}]


def test_an_object_that_must_stand_alone_is_not_taken_from_prose():
    assert json_source('It said {"a": 1}.') == '{"a": 1}'
    assert json_source('It said {"a": 1}.', alone=True) == 'It said {"a": 1}.'
    assert json_source('```json\n{"a": 1}\n```', alone=True) == '\n{"a": 1}\n'


def test_a_looping_reply_is_read_quickly():
    line = '<tool_call>{"name": oops\n'
    text = line * 80_000
    began = time.process_time()
    assert not any(json_at(text, start) for start in range(line.index("{"), len(text), len(line)))
    assert not list(json_objects('{"a": ' * 200_000))
    assert time.process_time() - began < 10
