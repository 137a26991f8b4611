"""Which replies count, through Inspect's real providers. Bodies follow each provider's documented format."""

import asyncio

import pytest

from overread import InputError, Pace
from overread.agents.models import blocking_model, open_model
from overread.core.model import Message
from overread.errors import Unavailable
from tests.support.server import KEY, MODEL, Fails, Says

QUESTION = [Message("user", "Is it normal?")]


@pytest.fixture
def outcome(server, monkeypatch):
    """How a response is taken: the reply's stop, or the reason for which it does not count."""
    for provider in ("OPENAI", "ANTHROPIC", "GOOGLE", "OPENROUTER"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)

    def taken(said, name=MODEL, retries=0, **settings):
        async def ask():
            async with open_model(server.model(name=name, **settings), Pace(retries=retries)) as model:
                return (await model.reply(QUESTION)).stop

        server.script = lambda request: said
        try:
            return asyncio.run(ask())
        except Unavailable as fault:
            return fault.reason

    return taken


def chat(**choice):
    message = {"role": "assistant", "content": "Yes"}
    return 200, {"id": "1", "model": "m", "choices": [{"index": 0, "message": message, **choice}]}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        *((Says("Yes", finish), "complete") for finish in ("eos", "eos_token", "stop_sequence", "STOP")),
        *((Says("Yes", finish), "unfinished_reply") for finish in ("error", "abort", None, "", "preempted")),
        (chat(), "unfinished_reply"),
        (chat(finish_reason="stop", error={"code": 502}), "unfinished_reply"),
        (chat(finish_reason="stop", native_finish_reason="MALFORMED_FUNCTION_CALL"), "malformed_tool_call"),
        (Fails(400, code="context_length_exceeded"), "context_too_small"),
        (Fails(400, "the request exceeds the available context size, try increasing it"), "context_too_small"),
        (Fails(413, "Request Entity Too Large"), "request_too_large"),
        (Fails(402, "Insufficient Balance"), "no_credit"),
        (Fails(429, "You exceeded your current quota, please check your plan and billing details."), "rate_limit"),
        ((403, {"error": {"message": "Your IP is blocked.", "type": "invalid_request_error"}}), "request_rejected"),
        (
            (
                400,
                {"error": {"message": "Blocked by firewall policy, request blocked", "type": "invalid_request_error"}},
            ),
            "request_rejected",
        ),
        (Fails(400, "Your prompt was flagged as violating our usage policy.", "invalid_prompt"), "refusal"),
    ],
)
def test_only_a_normal_ending_counts(outcome, said, expected):
    assert outcome(said) == expected


@pytest.mark.parametrize("name", ["openai/served", "vllm/served", "ollama/served", "openrouter/maker/served"])
def test_every_chat_provider_tells_an_abort_from_an_end_of_sequence(outcome, name):
    assert [outcome(Says("Yes", finish), name) for finish in ("abort", "eos_token")] == ["unfinished_reply", "complete"]


@pytest.mark.parametrize(
    ("limit", "tokens", "expected"),
    [
        (64, (4000, 64), "truncated"),
        (512, (4000, 96), "reply_cut_short"),
        (512, (0, 0), "reply_cut_short"),
        (4, (0, 0), "truncated"),
        (None, (4000, 96), "reply_cut_short"),
        (None, (300, 3796), "truncated"),
        (None, (100, 0), "reply_cut_short"),
    ],
)
def test_a_reply_is_truncated_only_at_a_limit_that_it_used_up(outcome, limit, tokens, expected):
    assert outcome(Says("Yes, because", "length", tokens=tokens), max_output_tokens=limit) == expected


def test_an_empty_balance_is_not_retried(outcome, server):
    said = Fails(429, "You exceeded your current quota.", "insufficient_quota")
    assert (outcome(said, retries=4), len(server.requests)) == ("no_credit", 1)


def test_openrouters_error_inside_a_200_keeps_its_status(outcome):
    assert outcome((200, {"error": {"code": 402, "message": "Top up."}}), "openrouter/maker/served") == "no_credit"


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        ("completed", None, "complete"),
        ("incomplete", "max_output_tokens", "truncated"),
        ("incomplete", None, "unfinished_reply"),
        ("cancelled", None, "unfinished_reply"),
    ],
)
def test_the_responses_api_must_say_completed(outcome, status, reason, expected):
    text = {"type": "output_text", "text": "Yes", "annotations": []}
    usage = {"input_tokens": 9, "output_tokens": 16, "total_tokens": 25}
    body = {
        "id": "r",
        "model": "gpt-5",
        "status": status,
        "incomplete_details": reason and {"reason": reason},
        "output": [{"type": "message", "id": "m", "role": "assistant", "status": status, "content": [text]}],
        "tools": [],
        "usage": usage | {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {}},
    }
    settings = {"max_output_tokens": 16, "arguments": {"responses_api": True}}
    assert outcome((200, body), "openai/gpt-5", **settings) == expected


def claude(stop):
    content, usage = [{"type": "text", "text": "Yes"}], {"input_tokens": 9, "output_tokens": 16}
    return 200, {"id": "m", "role": "assistant", "model": "c", "content": content, "stop_reason": stop, "usage": usage}


def claude_error(status, message):
    return status, {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (claude("end_turn"), "complete"),
        (claude("max_tokens"), "truncated"),
        (claude("refusal"), "refusal"),
        (claude(None), "unfinished_reply"),
        (claude("model_context_window_exceeded"), "context_too_small"),
        (claude_error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context_too_small"),
        (claude_error(400, "Output blocked by content filtering policy"), "refusal"),
        (claude_error(400, "Your credit balance is too low to access the Anthropic API."), "no_credit"),
        (claude_error(413, "Request exceeds the maximum allowed number of bytes."), "request_too_large"),
    ],
)
def test_anthropics_endings(outcome, said, expected):
    assert (
        outcome(said, "anthropic/claude-sonnet-4-5", max_output_tokens=16, arguments={"streaming": False}) == expected
    )


def gemini(finish):
    candidate = {"content": {"role": "model", "parts": [{"text": "Yes"}]}, "finishReason": finish}
    return 200, {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 10}}


def gemini_error(message):
    return 400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (gemini("STOP"), "complete"),
        (gemini("SAFETY"), "refusal"),
        (gemini("MALFORMED_FUNCTION_CALL"), "malformed_tool_call"),
        (gemini("OTHER"), "unfinished_reply"),
        (gemini(None), "unfinished_reply"),
        ((200, {"usageMetadata": {"promptTokenCount": 9}}), "unfinished_reply"),
        ((200, {}), "unfinished_reply"),
        ((200, {"promptFeedback": {"blockReason": "SAFETY"}}), "refusal"),
        ((200, {"promptFeedback": {"safetyRatings": []}}), "server_error"),
        (gemini_error("Request payload size exceeds the limit: 20971520 bytes."), "request_too_large"),
        (gemini_error("The input token count exceeds the maximum number of tokens allowed."), "context_too_small"),
    ],
)
def test_geminis_endings(outcome, said, expected):
    assert outcome(said, "google/gemini-2.5-flash") == expected


@pytest.mark.parametrize("name", [MODEL, "google/gemini-2.5-flash"])
def test_a_bad_key_may_be_a_400(outcome, name):
    with pytest.raises(InputError, match="refuses the key"):
        outcome(gemini_error("API key not valid. Please pass a valid API key."), name)


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (Fails(400, "The maximum context length is 512 tokens."), "context_too_small"),
        (Fails(400, "Not allowed.", "content_policy_violation"), "refused"),
        (Says("A chest", "abort"), "unfinished_reply"),
    ],
)
def test_a_servers_notice_is_never_a_tool_models_text(server, said, reason):
    server.script = lambda request: said
    with pytest.raises(Unavailable) as caught:
        blocking_model(server.model())(QUESTION)
    assert caught.value.reason == reason
