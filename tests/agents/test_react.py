import pytest
from hypothesis import given
from hypothesis import strategies as st

from overread.agents.loop import read_turn


@pytest.mark.parametrize(
    ("reply", "tool", "arguments"),
    [
        ('Thought: look\nAction: zoom\nAction Input: {"factor": 2}', "zoom", {"factor": 2}),
        ('Action: zoom\nAction Input: {"factor": 2} and then I will pan', "zoom", {"factor": 2}),
        ('```\nAction: zoom\nAction Input:\n```json\n{"factor": 2}\n```', "zoom", {"factor": 2}),
        ("**Action:** `zoom`\n**Action Input:** {'factor': 2, 'x': None}", "zoom", {"factor": 2, "x": None}),
        ('Action: zoom({"factor": 2})', "zoom", {"factor": 2}),
        (
            'Thought: look. Action: zoom\nAction Input: {"factor": 2}\nResponse: x\nFinal Answer: x',
            "zoom",
            {"factor": 2},
        ),
        ('Action: zoom Action Input: {"factor": 2}', "zoom", {"factor": 2}),
        ("Action: overview", "overview", {}),
        ('Action: note\nAction Input: {"text": "a\nFinal Answer: b"}', "note", {"text": "a\nFinal Answer: b"}),
        (
            '<think>\nAction: pan\n</think>\nAction: zoom\nAction Input: {}\nAction: pan\nAction Input: {"x": 1}',
            "zoom",
            {},
        ),
    ],
)
def test_the_first_complete_action_is_taken(reply, tool, arguments):
    [call] = read_turn(reply).calls
    assert (call.tool, call.arguments, call.problem) == (tool, arguments, None)


def test_an_invented_observation_and_the_answer_built_on_it_are_dropped():
    assert read_turn("Action: ocr\nAction Input: {}\nObservation: 14 mm\nFinal Answer: 14 mm").text.endswith("{}")


@pytest.mark.parametrize(
    "reply",
    [
        "Final Answer: refer.\nAction: biopsy",
        "Action: None\nFinal Answer: B",
        "Its mode of action: unknown",
        "Action: Final Answer\nAction Input: liver",
        "B",
    ],
)
def test_an_answer_may_mention_an_action(reply):
    assert (read_turn(reply).calls, read_turn(reply).text) == ((), reply)


def test_arguments_that_are_no_object_go_back_as_a_problem():
    assert "one JSON object" in read_turn("Action: zoom\nAction Input: __import__('os')").calls[0].problem


@given(
    st.lists(
        st.sampled_from(
            ["Action:", "Action Input:", "Final Answer:", "\n", "{", "}", '"a":', "'", "```", "[", " x", "1", "("]
        )
    )
)
def test_any_reply_is_one_call_or_an_answer(pieces):
    message = read_turn("".join(pieces))
    assert len(message.calls) == 1 or message.text == "".join(pieces)
